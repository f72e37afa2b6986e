// A stream: entries in the order of their ids, in a search tree of blocks, and its consumer groups.
// Finding an id takes logarithmic time and a walk through one block.
//
// A block is filed under the id that it began with, which is above those of all entries before it.
// Only the first block can be without entries, after an exact trim. No entry's id is above
// `last_id`. Any change to the entries invalidates cursors.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/records/object.h"
#include "server/types/counted_heap.h"
#include "server/types/stream_block.h"
#include "server/types/stream_group.h"

namespace stele::server {

// Which of the oldest entries are to go.
struct StreamTrim {
  size_t max_size = SIZE_MAX;
  StreamId min_id;
  bool whole_blocks = false;
  size_t max_removed = SIZE_MAX;  // with whole_blocks
};

class Stream final : public Object {
 public:
  static constexpr Type kType = Type::kStream;

  using Blocks = std::pmr::map<StreamId, StreamBlock>;
  using Groups = std::pmr::map<std::pmr::string, StreamGroup, std::less<>>;

  // Points to an entry, or is false once it has left the stream at either end:
  //   for (Stream::Cursor entry = stream.first_from({}); entry; entry.next()) use(entry->id());
  class Cursor {
   public:
    explicit operator bool() const { return block_ != blocks_->end(); }
    const StreamBlock::Item& operator*() const { return item_; }
    const StreamBlock::Item* operator->() const { return &item_; }

    void next() { settle_forwards(item_.next_position()); }
    void previous() { settle_backwards(item_.position()); }

   private:
    friend class Stream;

    Cursor(const Blocks& blocks, Blocks::const_iterator block) : blocks_(&blocks), block_(block) {}

    // On the first entry from `position` on, and on the last before it.
    void settle_forwards(size_t position);
    void settle_backwards(size_t position);

    const Blocks* blocks_;
    Blocks::const_iterator block_;
    StreamBlock::Item item_;
  };

  size_t memory_bytes() const override;
  // A stream keeps its key without entries.
  bool empty() const override { return false; }
  std::unique_ptr<Object> clone() const override;
  std::string_view encoding() const override { return "stream"; }
  size_t shed(size_t blocks) override;

  size_t size() const { return size_; }
  const Blocks& blocks() const { return blocks_; }
  // The first entry's, or 0-0.
  StreamId first_id() const;
  // The first entry whose id is at least `id`, the last whose id is at most that, and the one with
  // that id.
  Cursor first_from(StreamId id) const;
  Cursor last_up_to(StreamId id) const;
  Cursor find(StreamId id) const;

  // `id` is above every entry's. It becomes `last_id`, and `entries_added` counts it. The fields
  // have at most StreamBlock::kMaxTextBytes.
  void append(StreamId id, StreamFields fields, StreamBlockLimits limits);
  // Returns whether there was such an entry. `max_deleted_id` follows.
  bool erase(StreamId id);
  // Returns how many entries went.
  size_t trim(const StreamTrim& trim);

  // In the order of their names' bytes. A group stays where it is until it is removed.
  const Groups& groups() const { return groups_; }
  const StreamGroup* find_group(std::string_view name) const;
  StreamGroup* find_group(std::string_view name);
  // Null if the name is taken.
  StreamGroup* add_group(std::string_view name);
  bool remove_group(std::string_view name);

  // Moves a group on to the next entry, which has this id.
  void advance(StreamGroup& group, StreamId id) const;
  // How many entries were added after a group's place, if that can be told.
  std::optional<int64_t> lag(const StreamGroup& group) const;
  // How many entries had ever been added up to `id`, or StreamGroup::kUnknown.
  int64_t entries_up_to(StreamId id) const;

  // To restore a stream, set these after appending its entries.
  StreamId last_id;
  StreamId max_deleted_id;  // trimming does not count
  uint64_t entries_added = 0;

 private:
  bool has_gap_from(StreamId id) const;

  CountedHeap heap_;
  Blocks blocks_{&heap_};
  Groups groups_{&heap_};
  size_t size_ = 0;
};

}  // namespace stele::server
