#include "server/store/disposer.h"

#include <algorithm>

namespace stele::server {
namespace {

// Freeing this many takes a microsecond or two.
constexpr size_t kBlocksFreedAtOnce = 64;

}  // namespace

void Disposer::add(std::unique_ptr<Object> object, size_t kept_bytes) {
  if (object->shed(kBlocksFreedAtOnce) < kBlocksFreedAtOnce) return;
  const size_t bytes = object->memory_bytes();
  enqueue(std::move(object));
  stay_bounded(kept_bytes + bytes);
}

void Disposer::add(std::unique_ptr<Database> database, size_t kept_bytes) {
  assert(!database->described && !database->index.empty());
  const size_t keys = database->index.size();
  const size_t bytes = database->entry_bytes + database->index.memory_bytes();
  entry_bytes_ += database->entry_bytes;
  other_bytes_ += database->index.memory_bytes();
  pending_objects_ += keys;
  // At the front, so that a small one is gone at once whatever else waits.
  databases_.push_front(std::move(database));
  shed_database(kBlocksFreedAtOnce);
  stay_bounded(kept_bytes + bytes);
}

void Disposer::hold(std::unique_ptr<Database> database) {
  held_bytes_ += database->entry_bytes;
  held_.push_back(std::move(database));
}

void Disposer::release(const Database& database) {
  const auto held = std::ranges::find(held_, &database, &std::unique_ptr<Database>::get);
  if (held == held_.end()) return;
  const size_t kept_bytes = records_.live_bytes() - entry_bytes();
  held_bytes_ -= database.entry_bytes;
  add(std::move(*held), kept_bytes);
  held_.erase(held);
}

void Disposer::step(size_t blocks) {
  while (blocks > 0 && has_work()) {
    // Databases first, since their records hold slabs.
    const size_t freed = databases_.empty() ? shed_object(blocks) : shed_database(blocks);
    blocks -= std::min(blocks, freed + 1);
  }
  if (has_work()) return;
  assert(objects_.empty() && databases_.empty() && pending_bytes() == 0);
  max_pending_bytes_ = 0;
}

void Disposer::enqueue(std::unique_ptr<Object> object) {
  other_bytes_ += object->memory_bytes();
  ++pending_objects_;
  objects_.push_back(std::move(object));
}

void Disposer::stay_bounded(size_t store_bytes) {
  max_pending_bytes_ = has_work() ? std::max(max_pending_bytes_, store_bytes) : 0;
  while (pending_bytes() > max_pending_bytes_) step(kBlocksFreedAtOnce);
}

size_t Disposer::shed_object(size_t blocks) {
  Object& object = *objects_.front();
  other_bytes_ -= object.memory_bytes();
  const size_t freed = object.shed(blocks);
  if (freed >= blocks) {
    other_bytes_ += object.memory_bytes();
  } else {
    objects_.pop_front();
    --pending_objects_;
    ++freed_objects_;
  }
  return freed;
}

size_t Disposer::shed_database(size_t blocks) {
  Database& database = *databases_.front();
  size_t freed = 0;
  const auto dispose = [&](Entry& entry) {
    const size_t bytes = Records::memory_bytes(entry);
    database.entry_bytes -= bytes;
    entry_bytes_ -= bytes;
    --pending_objects_;
    ++freed;
    if (std::unique_ptr<Object> object = records_.destroy(entry)) {
      const size_t shed = object->shed(kBlocksFreedAtOnce);
      freed += shed;
      if (shed >= kBlocksFreedAtOnce) return enqueue(std::move(object));
    }
    ++freed_objects_;
  };
  other_bytes_ -= database.index.memory_bytes();
  // A bucket at a time, because a key may count for many blocks.
  while (freed < blocks && !database.index.empty()) database.index.drain_bucket(dispose);
  if (database.index.empty()) {
    assert(database.entry_bytes == 0);
    databases_.pop_front();
  } else {
    other_bytes_ += database.index.memory_bytes();
  }
  return freed;
}

}  // namespace stele::server
