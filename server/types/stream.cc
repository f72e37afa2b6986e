#include "server/types/stream.h"

#include <algorithm>
#include <cassert>
#include <iterator>
#include <utility>

#include "server/types/allocation.h"

namespace stele::server {

void Stream::Cursor::settle_forwards(size_t position) {
  for (; block_ != blocks_->end(); ++block_, position = 0) {
    const StreamBlock& block = block_->second;
    for (position = std::max(position, block.front()); position < block.end();
         position = item_.next_position()) {
      item_ = block.at(position);
      if (!item_.deleted()) return;
    }
  }
}

void Stream::Cursor::settle_backwards(size_t position) {
  for (;; position = (--block_)->second.end()) {
    const StreamBlock& block = block_->second;
    while (position > block.front()) {
      position = block.previous(position);
      item_ = block.at(position);
      if (!item_.deleted()) return;
    }
    if (block_ == blocks_->begin()) break;
  }
  block_ = blocks_->end();
}

size_t Stream::memory_bytes() const { return allocation_bytes(sizeof(Stream)) + heap_.bytes(); }

std::unique_ptr<Object> Stream::clone() const {
  auto twin = std::make_unique<Stream>();
  for (const auto& [id, block] : blocks_) {
    twin->blocks_.try_emplace(twin->blocks_.end(), id, twin->heap_, block);
  }
  for (const auto& [name, group] : groups_) twin->add_group(name)->copy_from(group);
  twin->size_ = size_;
  twin->last_id = last_id;
  twin->max_deleted_id = max_deleted_id;
  twin->entries_added = entries_added;
  return twin;
}

size_t Stream::shed(size_t blocks) {
  size_t freed = 0;
  for (; freed < blocks && !blocks_.empty(); ++freed) blocks_.erase(blocks_.begin());
  while (freed < blocks && !groups_.empty()) {
    freed += groups_.begin()->second.shed(blocks - freed);
    if (freed == blocks) break;
    groups_.erase(groups_.begin());
    ++freed;
  }
  return freed;
}

StreamId Stream::first_id() const { return size_ > 0 ? first_from({})->id() : StreamId{}; }

Stream::Cursor Stream::first_from(StreamId id) const {
  if (size_ == 0 || id > last_id) return {blocks_, blocks_.end()};
  auto block = blocks_.begin();
  if (id > block->first) block = std::prev(blocks_.upper_bound(id));
  Cursor cursor(blocks_, block);
  cursor.settle_forwards(block->second.seek(id));
  return cursor;
}

Stream::Cursor Stream::last_up_to(StreamId id) const {
  const auto after = blocks_.upper_bound(id);
  if (after == blocks_.begin()) return {blocks_, blocks_.end()};
  Cursor cursor(blocks_, std::prev(after));
  cursor.settle_backwards(cursor.block_->second.end());
  while (cursor && cursor->id() > id) cursor.previous();
  return cursor;
}

Stream::Cursor Stream::find(StreamId id) const {
  const Cursor cursor = first_from(id);
  return cursor && cursor->id() == id ? cursor : Cursor(blocks_, blocks_.end());
}

void Stream::append(StreamId id, StreamFields fields, StreamBlockLimits limits) {
  assert(size_ == 0 || last_up_to(StreamId::max())->id() < id);
  // XSETID can take an emptied stream back to before the block that it has left.
  if (size_ == 0 && !blocks_.empty() && id <= blocks_.begin()->first) blocks_.clear();
  if (blocks_.empty()) {
    blocks_.try_emplace(id, heap_, id, fields, 0);
  } else if (StreamBlock& last = blocks_.rbegin()->second; last.has_room(fields, limits)) {
    last.append(id, fields);
  } else {
    // Blocks tend to be alike, so most are allocated once and never moved.
    constexpr size_t kMaxExpectedBytes = 4096;
    last.shrink_to_fit();
    blocks_.try_emplace(blocks_.end(), id, heap_, id, fields,
                        std::min(last.end(), kMaxExpectedBytes));
  }
  ++size_;
  ++entries_added;
  last_id = id;
}

bool Stream::erase(StreamId id) {
  const Cursor entry = find(id);
  if (!entry) return false;
  // Erasing nothing is how a map turns a const_iterator into an iterator.
  const auto block = blocks_.erase(entry.block_, entry.block_);
  block->second.erase(*entry);
  if (block->second.size() == 0) blocks_.erase(block);
  --size_;
  max_deleted_id = std::max(max_deleted_id, id);
  return true;
}

size_t Stream::trim(const StreamTrim& trim) {
  const size_t size_before = size_;
  const auto is_surplus = [&](const StreamBlock& block) {
    return (size_ > trim.max_size && size_ - block.size() >= trim.max_size) ||
           (trim.min_id != StreamId{} && block.last_id() < trim.min_id);
  };
  while (!blocks_.empty() && is_surplus(blocks_.begin()->second)) {
    const size_t remaining = size_ - blocks_.begin()->second.size();
    if (size_before - remaining > trim.max_removed) break;
    size_ = remaining;
    blocks_.erase(blocks_.begin());
  }
  if (!trim.whole_blocks && !blocks_.empty()) {
    for (StreamBlock& block = blocks_.begin()->second; block.size() > 0; --size_) {
      const StreamBlock::Item oldest = block.at(block.front());
      if (size_ <= trim.max_size && oldest.id() >= trim.min_id) break;
      block.erase(oldest);
    }
  }
  return size_before - size_;
}

const StreamGroup* Stream::find_group(std::string_view name) const {
  const auto found = groups_.find(name);
  return found != groups_.end() ? &found->second : nullptr;
}

StreamGroup* Stream::find_group(std::string_view name) {
  return const_cast<StreamGroup*>(std::as_const(*this).find_group(name));
}

StreamGroup* Stream::add_group(std::string_view name) {
  const auto [group, is_new] = groups_.emplace(name, heap_);
  return is_new ? &group->second : nullptr;
}

bool Stream::remove_group(std::string_view name) {
  const auto found = groups_.find(name);
  if (found == groups_.end()) return false;
  groups_.erase(found);
  return true;
}

// Counts are unsigned in here, since a client can set them to anything.
void Stream::advance(StreamGroup& group, StreamId id) const {
  assert(id > group.last_delivered_id);
  if (group.entries_read != StreamGroup::kUnknown && !has_gap_from(id)) {
    group.entries_read = static_cast<int64_t>(static_cast<uint64_t>(group.entries_read) + 1);
  } else if (entries_added > 0) {
    group.entries_read = entries_up_to(id);
  }
  group.last_delivered_id = id;
}

std::optional<int64_t> Stream::lag(const StreamGroup& group) const {
  int64_t read = group.entries_read;
  if (entries_added == 0 || read == StreamGroup::kUnknown ||
      has_gap_from(group.last_delivered_id)) {
    read = entries_up_to(group.last_delivered_id);
  }
  if (read == StreamGroup::kUnknown) return std::nullopt;
  return static_cast<int64_t>(entries_added - static_cast<uint64_t>(read));
}

int64_t Stream::entries_up_to(StreamId id) const {
  if (entries_added == 0 || id == last_id || (size_ == 0 && id < last_id)) {
    return static_cast<int64_t>(entries_added);
  }
  // Otherwise only the start is known, and only while nothing behind it was deleted.
  const StreamId first = first_id();
  if (id > first || has_gap_from(first)) return StreamGroup::kUnknown;
  return static_cast<int64_t>(entries_added - size_ + (id == first ? 1 : 0));
}

// Whether an entry was deleted at or after both `id` and the first that is left.
bool Stream::has_gap_from(StreamId id) const {
  return size_ > 0 && max_deleted_id != StreamId{} && max_deleted_id >= id &&
         max_deleted_id >= first_id();
}

}  // namespace stele::server
