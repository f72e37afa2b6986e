// The compiled scripts, by SHA-1, within a bound.
//
// Redis keeps every script for ever. Here the least recently used ones make room: first those that
// only EVAL has seen, since an application that generates scripts never asks for them again. Client
// libraries answer NOSCRIPT by sending the script once more.
#pragma once

#include <list>
#include <optional>
#include <unordered_map>

#include "common/base/string_map.h"
#include "server/scripting/script.h"

namespace stele::server {

class ScriptCache {
 public:
  static constexpr size_t kMaxScripts = 10'000;

  // `wanted` says that a client relies on the script's being here: it loaded it or asked by SHA-1.
  // A script stays where it is until evict() returns it.
  const Script* find(std::string_view sha, bool wanted);
  const Script& add(Script script, size_t bytes, bool wanted);
  // As find(), but it does not count as a use.
  const Script* peek(std::string_view sha) const;

  // Removes a script if there are too many or they are too large. It spares `in_use`, which is the
  // one last found or added, or is not in the cache.
  std::optional<Script> evict(size_t max_bytes, const Script* in_use);

  size_t size() const { return by_sha_.size(); }

 private:
  struct Cached {
    Script script;
    size_t bytes;
    bool wanted;
  };
  using Queue = std::list<Cached>;  // least recently used first

  Queue& queue(bool wanted) { return wanted ? wanted_ : passing_; }

  Queue passing_;
  Queue wanted_;
  std::unordered_map<std::string_view, Queue::iterator, StringHash> by_sha_;
  size_t bytes_ = 0;
};

}  // namespace stele::server
