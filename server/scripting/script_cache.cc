#include "server/scripting/script_cache.h"

namespace stele::server {

const Script* ScriptCache::find(std::string_view sha, bool wanted) {
  const auto found = by_sha_.find(sha);
  if (found == by_sha_.end()) return nullptr;
  Cached& cached = *found->second;
  Queue& from = queue(cached.wanted);
  cached.wanted |= wanted;
  Queue& to = queue(cached.wanted);
  to.splice(to.end(), from, found->second);
  return &cached.script;
}

const Script* ScriptCache::peek(std::string_view sha) const {
  const auto found = by_sha_.find(sha);
  return found != by_sha_.end() ? &found->second->script : nullptr;
}

const Script& ScriptCache::add(Script script, size_t bytes, bool wanted) {
  Queue& to = queue(wanted);
  const auto cached = to.insert(to.end(), {std::move(script), bytes, wanted});
  by_sha_.emplace(cached->script.name, cached);
  bytes_ += bytes;
  return cached->script;
}

std::optional<Script> ScriptCache::evict(size_t max_bytes, const Script* in_use) {
  if (size() <= kMaxScripts && bytes_ <= max_bytes) return std::nullopt;
  const auto can_give = [in_use](const Queue& from) {
    return !from.empty() && &from.front().script != in_use;
  };
  Queue& from = can_give(passing_) ? passing_ : wanted_;
  if (!can_give(from)) return std::nullopt;
  by_sha_.erase(from.front().script.name);
  bytes_ -= from.front().bytes;
  Script script = std::move(from.front().script);
  from.pop_front();
  return script;
}

}  // namespace stele::server
