// Writing a stream's ids and entries.
#pragma once

#include "common/resp/writer.h"
#include "server/types/stream.h"

namespace stele::server {

void write_stream_id(resp::Writer reply, StreamId id);
// Its id, and its names and values.
void write_stream_entry(resp::Writer reply, const StreamBlock::Item& entry);

// The entries from a cursor on, as far as `last`. It lasts as long as the cursor does.
class StreamRange {
 public:
  enum class Direction : uint8_t { kForwards, kBackwards };

  StreamRange(Stream::Cursor first, size_t max_size, StreamId last = StreamId::max(),
              Direction direction = Direction::kForwards);

  // Writes them as an array, and calls `written(StreamId)` for each.
  template <typename Written>
  void write(resp::Writer reply, Written&& written) const {
    reply.array(size_);
    Stream::Cursor entry = first_;
    for (size_t i = 0; i < size_; ++i) {
      if (i > 0) step(entry);
      write_stream_entry(reply, *entry);
      written(entry->id());
    }
  }
  void write(resp::Writer reply) const {
    write(reply, [](StreamId) {});
  }

 private:
  void step(Stream::Cursor& entry) const { forwards_ ? entry.next() : entry.previous(); }

  Stream::Cursor first_;
  bool forwards_;
  size_t size_ = 0;
};

// Writes an array of a list's items from `first` on, each with `write(const Item&)`. `max_size` is
// not zero.
template <typename Item, typename Write>
void write_id_list(resp::Writer reply, const StreamIdList<Item>& list, StreamId first,
                   size_t max_size, Write&& write) {
  size_t size = 0;
  list.walk(first, [&](const Item&) { return ++size < max_size; });
  reply.array(size);
  list.walk(first, [&](const Item& item) {
    write(item);
    return --size > 0;
  });
}

}  // namespace stele::server
