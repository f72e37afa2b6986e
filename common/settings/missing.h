// Features of Redis that Stele lacks, and whose absence a redis.conf's author must hear about.
#pragma once

#include <optional>
#include <string_view>

namespace stele::settings {

struct MissingFeature {
  std::string_view directive;
  std::optional<std::string_view> harmless_value;  // one that does not ask for the feature
  bool fatal = false;                              // going on would lose data or protection
  std::string_view reason;
};

// Null for a directive that can be ignored with no more than a mention.
const MissingFeature* find_missing_feature(std::string_view directive);

}  // namespace stele::settings
