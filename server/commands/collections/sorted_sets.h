// What ZADD shares with GEOADD.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "server/engine/call.h"
#include "server/types/rank_tree.h"

namespace stele::server {

struct ZaddOptions {
  bool only_new = false;       // NX
  bool only_existing = false;  // XX
  bool only_higher = false;    // GT
  bool only_lower = false;     // LT
  bool count_changes = false;  // CH
  bool increment = false;      // INCR

  bool take(std::string_view word) {
    bool* flag = resp::is_word(word, "nx")     ? &only_new
                 : resp::is_word(word, "xx")   ? &only_existing
                 : resp::is_word(word, "gt")   ? &only_higher
                 : resp::is_word(word, "lt")   ? &only_lower
                 : resp::is_word(word, "ch")   ? &count_changes
                 : resp::is_word(word, "incr") ? &increment
                                               : nullptr;
    if (flag != nullptr) *flag = true;
    return flag != nullptr;
  }

  bool allow(std::optional<double> old, double score) const {
    if (!old) return !only_existing;
    return !only_new && (!only_higher || score > *old) && (!only_lower || score < *old);
  }
};

// Does the work of a ZADD at the first key, and answers as it does.
void add_scored_members(Call& call, const ZaddOptions& options, std::span<const Scored> members);

}  // namespace stele::server
