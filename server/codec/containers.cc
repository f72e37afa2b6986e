#include "server/codec/containers.h"

namespace stele::server::rdb {
namespace {

constexpr uint8_t kZipEnd = 255;
// In place of a length: it follows in 32 bits. As a zipmap's number of pairs: count them.
constexpr uint8_t kZipLong = 254;

bool at_zip_end(const Decoder& input) {
  if (!input.rest().starts_with(static_cast<char>(kZipEnd))) return false;
  require(input.rest().size() == 1, "a container ends in the wrong place");
  return true;
}

uint32_t read_zip_length(Decoder& input) {
  const uint8_t first = input.byte();
  require(first != kZipEnd, "a container lacks an element");
  return first == kZipLong ? input.little_endian<uint32_t>() : first;
}

}  // namespace

IntsetReader::IntsetReader(std::string_view intset)
    : input_(Decoder::within(intset)), width_(input_.little_endian<uint32_t>()) {
  require(width_ == 2 || width_ == 4 || width_ == 8, "an intset has an unknown width");
  const uint64_t count = input_.little_endian<uint32_t>();
  require(count * width_ == input_.rest().size(), "an intset misstates its size");
}

Element IntsetReader::next() {
  const int64_t integer = input_.signed_integer(width_);
  require(!last_ || *last_ < integer, "an intset is out of order");
  last_ = integer;
  return Element(integer);
}

ZiplistReader::ZiplistReader(std::string_view ziplist) : input_(Decoder::within(ziplist)) {
  const auto bytes = input_.little_endian<uint32_t>();
  const auto tail_offset = input_.little_endian<uint32_t>();
  require(bytes == ziplist.size() && tail_offset < bytes, "a ziplist misstates its size");
  tail_bytes_ = bytes - tail_offset;
  declared_count_ = input_.little_endian<uint16_t>();
}

bool ZiplistReader::done() const {
  if (!at_zip_end(input_)) return false;
  require((declared_count_ == count_ || declared_count_ == UINT16_MAX) &&
              (count_ == 0 || tail_bytes_ == last_bytes_ + sizeof kZipEnd),
          "a ziplist's header does not fit its elements");
  return true;
}

Element ZiplistReader::next() {
  const size_t bytes_before = input_.rest().size();
  require(read_zip_length(input_) == last_bytes_, "an element misstates the size of the last");
  const Element element = read_element();
  last_bytes_ = bytes_before - input_.rest().size();
  ++count_;
  return element;
}

// The two high bits of the first byte tell a string's length of 6, 14 or 32 bits from an integer.
Element ZiplistReader::read_element() {
  const uint8_t first = input_.byte();
  if (first < 0x40) return Element(input_.raw(first));
  if (first < 0x80) return Element(input_.raw((first - 0x40) << 8 | input_.byte()));
  if (first < 0xc0) return Element(input_.raw(input_.big_endian(4)));
  switch (first) {
    case 0xfe:
      return Element(input_.signed_integer(1));
    case 0xc0:
      return Element(input_.signed_integer(2));
    case 0xf0:
      return Element(input_.signed_integer(3));
    case 0xd0:
      return Element(input_.signed_integer(4));
    case 0xe0:
      return Element(input_.signed_integer(8));
    default:
      require(first > 0xf0 && first < 0xfe, "a ziplist has an unknown form of element");
      return Element(int64_t{first} - 0xf1);
  }
}

ZipmapReader::ZipmapReader(std::string_view zipmap)
    : input_(Decoder::within(zipmap)), declared_pairs_(input_.byte()) {}

bool ZipmapReader::done() const {
  if (!at_zip_end(input_)) return false;
  require(declared_pairs_ == count_ / 2 || declared_pairs_ == kZipLong,
          "a zipmap misstates its size");
  return true;
}

Element ZipmapReader::next() {
  const uint32_t bytes = read_zip_length(input_);
  const bool is_value = count_++ % 2 == 1;
  const uint8_t unused_bytes = is_value ? input_.byte() : 0;
  const Element element(input_.raw(bytes));
  input_.raw(unused_bytes);
  return element;
}

}  // namespace stele::server::rdb
