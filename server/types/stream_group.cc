#include "server/types/stream_group.h"

#include <cassert>

namespace stele::server {

const StreamConsumer* StreamGroup::find_consumer(std::string_view name) const {
  const auto found = consumers_.find(name);
  return found != consumers_.end() ? &found->second : nullptr;
}

StreamConsumer& StreamGroup::consumer(std::string_view name) {
  auto place = consumers_.lower_bound(name);
  if (place == consumers_.end() || place->first != name) {
    place = consumers_.emplace_hint(place, name, *consumers_.get_allocator().resource());
    place->second.name_ = place->first;
  }
  return place->second;
}

void StreamGroup::remove_consumer(std::string_view name) {
  const auto found = consumers_.find(name);
  assert(found != consumers_.end());
  found->second.pending_.walk({}, [this](const StreamConsumer::Held& held) {
    pending_.erase(held.id);
    return true;
  });
  consumers_.erase(found);
}

void StreamGroup::set_pending(const PendingEntry& entry) {
  assert(find_consumer(entry.consumer->name()) == entry.consumer);
  const auto [listed, is_new] = pending_.insert(entry);
  if (is_new || listed->consumer != entry.consumer) {
    if (!is_new) listed->consumer->pending_.erase(entry.id);
    entry.consumer->pending_.insert({entry.id});
  }
  *listed = entry;
}

bool StreamGroup::remove_pending(StreamId id) {
  const PendingEntry* entry = pending_.find(id);
  if (entry == nullptr) return false;
  entry->consumer->pending_.erase(id);
  pending_.erase(id);
  return true;
}

void StreamGroup::copy_from(const StreamGroup& other) {
  assert(consumers_.empty());
  last_delivered_id = other.last_delivered_id;
  entries_read = other.entries_read;
  for (const auto& [name, original] : other.consumers_) {
    consumer(name).seen_at_ms = original.seen_at_ms;
  }
  other.pending_.walk({}, [this](PendingEntry entry) {
    entry.consumer = &consumer(entry.consumer->name());
    set_pending(entry);
    return true;
  });
}

size_t StreamGroup::shed(size_t blocks) {
  size_t freed = pending_.shed(blocks);
  while (freed < blocks && !consumers_.empty()) {
    freed += consumers_.begin()->second.pending_.shed(blocks - freed);
    if (freed == blocks) break;
    consumers_.erase(consumers_.begin());
    ++freed;
  }
  return freed;
}

}  // namespace stele::server
