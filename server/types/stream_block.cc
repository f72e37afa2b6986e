#include "server/types/stream_block.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <optional>

#include "common/resp/text.h"
#include "server/types/allocation.h"

namespace stele::server {
namespace {

size_t varint_bytes(uint64_t number) {
  return number < 0x80 ? 1 : (std::bit_width(number) + 6) / 7;
}

char* put_varint(char* at, uint64_t number) {
  for (; number >= 0x80; number >>= 7) *at++ = static_cast<char>(number | 0x80);
  *at = static_cast<char>(number);
  return at + 1;
}

// The sizes of a listpack's elements.
size_t listpack_integer_bytes(int64_t value) {
  if (value >= 0 && value < 128) return 2;
  const int bits = static_cast<int>(std::bit_width<uint64_t>(value < 0 ? ~value : value)) + 1;
  return bits <= 13 ? 3 : bits <= 16 ? 4 : bits <= 24 ? 5 : bits <= 32 ? 6 : 10;
}
size_t listpack_count_bytes(uint64_t count) {
  return listpack_integer_bytes(static_cast<int64_t>(count));
}
size_t listpack_string_bytes(size_t length) {
  const size_t bytes = length + (length < 64 ? 1 : length < 4096 ? 2 : 5);
  return bytes + varint_bytes(bytes < 128 ? bytes : bytes + 1);
}

// A name or a value on its way into a block.
class BlockText {
 public:
  explicit BlockText(std::string_view text)
      : integer_(resp::parse_integer(text)), code_(2 * text.size()), bytes_(text) {
    constexpr int64_t kBound = int64_t{1} << 62;
    if (!integer_ || *integer_ <= -kBound || *integer_ >= kBound) return;
    code_ = *integer_ < 0 ? 4 * static_cast<uint64_t>(-*integer_) + 3
                          : 4 * static_cast<uint64_t>(*integer_) + 1;
    bytes_ = {};
  }

  size_t size() const { return varint_bytes(code_) + bytes_.size(); }
  size_t listpack_size() const {
    return integer_ ? listpack_integer_bytes(*integer_) : listpack_string_bytes(bytes_.size());
  }
  char* put(char* at) const {
    return std::copy(bytes_.begin(), bytes_.end(), put_varint(at, code_));
  }

 private:
  std::optional<int64_t> integer_;
  uint64_t code_;
  std::string_view bytes_;
};

}  // namespace

StreamBlock::StreamBlock(std::pmr::memory_resource& heap, StreamId id, StreamFields fields,
                         size_t expected_bytes)
    : heap_(heap), first_id_(id) {
  const size_t count = fields.size() / 2;
  front_ = varint_bytes(count);
  listpack_bytes_ = listpack_count_bytes(count) + listpack_count_bytes(0);
  for (size_t i = 0; i < fields.size(); i += 2) {
    const BlockText name(fields[i]);
    front_ += name.size();
    listpack_bytes_ += name.listpack_size();
  }
  set_capacity(std::max(front_, expected_bytes));
  char* at = put_varint(extend(front_), count);
  for (size_t i = 0; i < fields.size(); i += 2) at = BlockText(fields[i]).put(at);
  append(id, fields);
}

StreamBlock::StreamBlock(std::pmr::memory_resource& heap, const StreamBlock& other)
    : heap_(heap),
      first_id_(other.first_id_),
      front_(other.front_),
      listpack_bytes_(other.listpack_bytes_),
      size_(other.size_),
      deleted_(other.deleted_) {
  std::copy_n(other.bytes_, other.end_, extend(other.end_));
}

StreamBlock::Item StreamBlock::at(size_t position) const {
  assert(position < end_);
  const char* at = bytes_ + position;
  const uint64_t head = take_number(at);
  const size_t tail = static_cast<size_t>(at - bytes_) + head / 4;
  const uint64_t elapsed_ms = take_number(at);
  Item item;
  item.id_ = {first_id_.ms + elapsed_ms,
              take_number(at) + (elapsed_ms == 0 ? first_id_.sequence : 0)};
  item.names_ = (head & kOwnNames) != 0 ? nullptr : bytes_;
  item.fields_ = at;
  item.position_ = position;
  item.next_position_ = tail + varint_bytes(tail - position);
  item.deleted_ = (head & kDeleted) != 0;
  return item;
}

// A reader comes through here for each entry that it takes, so this decodes no more than it must.
size_t StreamBlock::seek(StreamId id) const {
  if (id <= first_id_) return front_;
  const uint64_t wanted_ms = id.ms - first_id_.ms;
  const uint64_t wanted_sequence = id.sequence - (wanted_ms == 0 ? first_id_.sequence : 0);
  size_t position = front_;
  while (position < end_) {
    const char* at = bytes_ + position;
    const uint64_t head = take_number(at);
    const size_t bytes = static_cast<size_t>(at - bytes_) - position + head / 4;
    const uint64_t elapsed_ms = take_number(at);
    const bool reached =
        elapsed_ms > wanted_ms || (elapsed_ms == wanted_ms && take_number(at) >= wanted_sequence);
    if (reached && (head & kDeleted) == 0) break;
    position += bytes + varint_bytes(bytes);
  }
  return position;
}

size_t StreamBlock::previous(size_t position) const {
  size_t bytes = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes_[--position]);
    bytes |= size_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return position - bytes;
  }
}

StreamId StreamBlock::last_id() const { return at(previous(end_)).id(); }

bool StreamBlock::has_room(StreamFields fields, StreamBlockLimits limits) const {
  if (limits.entries > 0 && size_ + deleted_ >= limits.entries) return false;
  constexpr size_t kListpackFrameBytes = 7;
  size_t bytes = kListpackFrameBytes + listpack_count_bytes(size_) +
                 listpack_count_bytes(deleted_) + listpack_bytes_;
  for (const std::string_view text : fields) bytes += text.size();
  return bytes < kMaxTextBytes && (limits.bytes == 0 || bytes < limits.bytes);
}

void StreamBlock::append(StreamId id, StreamFields fields) {
  assert(id >= first_id_ && fields.size() % 2 == 0);
  const bool own_names = !has_names(fields);
  const size_t count = fields.size() / 2;
  const size_t first = own_names ? 0 : 1;
  const size_t step = own_names ? 1 : 2;
  const uint64_t elapsed_ms = id.ms - first_id_.ms;
  const uint64_t sequence = id.sequence - (elapsed_ms == 0 ? first_id_.sequence : 0);

  size_t body_bytes =
      varint_bytes(elapsed_ms) + varint_bytes(sequence) + (own_names ? varint_bytes(count) : 0);
  for (size_t i = first; i < fields.size(); i += step) {
    const BlockText text(fields[i]);
    body_bytes += text.size();
    listpack_bytes_ += text.listpack_size();
  }
  // Redis adds flags, the two halves of the id, and how many elements all this makes.
  listpack_bytes_ += listpack_count_bytes(0) + listpack_count_bytes(elapsed_ms) +
                     listpack_count_bytes(id.sequence - first_id_.sequence) +
                     (own_names ? listpack_count_bytes(count) + listpack_count_bytes(2 * count + 4)
                                : listpack_count_bytes(count + 3));

  const uint64_t head = 4 * body_bytes + (own_names ? kOwnNames : 0);
  const size_t bytes = varint_bytes(head) + body_bytes;
  char* at = put_varint(extend(bytes + varint_bytes(bytes)), head);
  at = put_varint(put_varint(at, elapsed_ms), sequence);
  if (own_names) at = put_varint(at, count);
  for (size_t i = first; i < fields.size(); i += step) at = BlockText(fields[i]).put(at);
  std::reverse(at, put_varint(at, bytes));
  ++size_;
}

void StreamBlock::erase(const Item& item) {
  assert(!at(item.position()).deleted());
  bytes_[item.position()] |= static_cast<char>(kDeleted);
  --size_;
  ++deleted_;
  while (front_ < end_ && (bytes_[front_] & kDeleted) != 0) front_ = at(front_).next_position();
}

bool StreamBlock::has_names(StreamFields fields) const {
  const char* at = bytes_;
  bool same = take_number(at) == fields.size() / 2;
  for (size_t i = 0; same && i < fields.size(); i += 2) {
    take_text(at, [&](std::string_view name) { same = name == fields[i]; });
  }
  return same;
}

char* StreamBlock::extend(size_t bytes) {
  if (end_ + bytes > capacity_) set_capacity(std::max(end_ + bytes, capacity_ + capacity_ / 4));
  end_ += bytes;
  return bytes_ + end_ - bytes;
}

void StreamBlock::set_capacity(size_t bytes) {
  const size_t capacity = allocation_bytes(bytes);
  if (capacity == capacity_) return;
  auto* moved = static_cast<char*>(heap_.allocate(capacity, 1));
  if (bytes_ != nullptr) {
    std::copy_n(bytes_, end_, moved);
    heap_.deallocate(bytes_, capacity_, 1);
  }
  bytes_ = moved;
  capacity_ = capacity;
}

}  // namespace stele::server
