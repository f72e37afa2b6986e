#include "server/commands/streams/replies.h"

#include <charconv>

#include "server/types/digits.h"

namespace stele::server {

void write_stream_id(resp::Writer reply, StreamId id) {
  char text[2 * Digits::kMaxBytes + 1];
  char* end = std::to_chars(text, text + Digits::kMaxBytes, id.ms).ptr;
  *end++ = '-';
  reply.bulk({text, std::to_chars(end, end + Digits::kMaxBytes, id.sequence).ptr});
}

void write_stream_entry(resp::Writer reply, const StreamBlock::Item& entry) {
  reply.array(2);
  write_stream_id(reply, entry.id());
  reply.array(2 * entry.field_count());
  entry.for_each_text([&](std::string_view text) { reply.bulk(text); });
}

StreamRange::StreamRange(Stream::Cursor first, size_t max_size, StreamId last, Direction direction)
    : first_(first), forwards_(direction == Direction::kForwards) {
  for (Stream::Cursor entry = first; entry && size_ < max_size; step(entry), ++size_) {
    if (forwards_ ? entry->id() > last : entry->id() < last) break;
  }
}

}  // namespace stele::server
