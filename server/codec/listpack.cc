#include "server/codec/listpack.h"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <iterator>

#include "common/resp/text.h"
#include "server/codec/encoder.h"

namespace stele::server::rdb {
namespace {

// An element's first byte. One below kPackedString6 is an integer; the next three have the high
// bits of their number in it.
constexpr uint8_t kPackedString6 = 0x80;
constexpr uint8_t kPackedInteger13 = 0xc0;
constexpr uint8_t kPackedString12 = 0xe0;
constexpr uint8_t kPackedString32 = 0xf0;
constexpr uint8_t kFirstWideInteger = 0xf1;
constexpr size_t kWideIntegerBytes[] = {2, 3, 4, 8};
constexpr uint8_t kListpackEnd = 0xff;

constexpr bool fits_signed_bits(int64_t value, size_t bits) {
  return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
}

size_t wide_integer_form(int64_t value) {
  size_t form = 0;
  while (!fits_signed_bits(value, 8 * kWideIntegerBytes[form])) ++form;
  return form;
}

// Without the length that follows it, here and in the next.
size_t packed_integer_bytes(int64_t value) {
  if (value >= 0 && value < kPackedString6) return 1;
  return fits_signed_bits(value, 13) ? 2 : 1 + kWideIntegerBytes[wide_integer_form(value)];
}

size_t packed_string_bytes(size_t size) {
  return size + (size < 1 << 6 ? 1 : size < 1 << 12 ? 2 : 5);
}

// An element's length, in groups of seven bits. All but the first and highest have the eighth set.
class BackLength {
 public:
  explicit BackLength(size_t bytes) {
    // Past the first, Redis takes another group one short of needing it.
    if (bytes >= 1 << 7) {
      size_ = 2;
      while (size_ < sizeof groups_ && bytes + 1 >= size_t{1} << (7 * size_)) ++size_;
    }
    for (size_t i = size_; i-- > 0; bytes >>= 7) {
      groups_[i] = static_cast<char>((bytes & 0x7f) | (i > 0 ? 0x80 : 0));
    }
  }

  std::string_view view() const { return {groups_, size_}; }

 private:
  char groups_[5]{};
  size_t size_ = 1;
};

}  // namespace

ListpackReader::ListpackReader(std::string_view listpack) : input_(Decoder::within(listpack)) {
  require(input_.little_endian<uint32_t>() == listpack.size(), "a listpack misstates its size");
  declared_count_ = input_.little_endian<uint16_t>();
}

bool ListpackReader::done() const {
  if (!input_.rest().starts_with(static_cast<char>(kListpackEnd))) return false;
  require(input_.rest().size() == 1 && (declared_count_ == count_ || declared_count_ == UINT16_MAX),
          "a listpack ends in the wrong place");
  return true;
}

Element ListpackReader::next() {
  const size_t bytes_before = input_.rest().size();
  const Element element = read_element();
  const BackLength length(bytes_before - input_.rest().size());
  require(input_.raw(length.view().size()) == length.view(), "an element misstates its size");
  ++count_;
  return element;
}

Element ListpackReader::read_element() {
  const uint8_t first = input_.byte();
  if (first < kPackedString6) return Element(int64_t{first});
  if (first < kPackedInteger13) return Element(input_.raw(first - kPackedString6));
  if (first < kPackedString12) {
    const int64_t bits = (first - kPackedInteger13) << 8 | input_.byte();
    return Element(bits < 1 << 12 ? bits : bits - (1 << 13));
  }
  if (first < kPackedString32) {
    return Element(input_.raw((first - kPackedString12) << 8 | input_.byte()));
  }
  if (first == kPackedString32) return Element(input_.raw(input_.little_endian<uint32_t>()));
  const size_t form = first - kFirstWideInteger;
  require(form < std::size(kWideIntegerBytes), "a listpack lacks an element");
  return Element(input_.signed_integer(kWideIntegerBytes[form]));
}

size_t ListpackWriter::footprint_of(std::string_view text) {
  const auto integer = resp::parse_integer(text);
  const size_t bytes = integer ? packed_integer_bytes(*integer) : packed_string_bytes(text.size());
  return bytes + BackLength(bytes).view().size();
}

void ListpackWriter::add(std::string_view text) {
  if (const auto integer = resp::parse_integer(text)) return add(*integer);
  const size_t start = bytes_.size();
  Encoder output(bytes_);
  if (text.size() < 1 << 6) {
    output.byte(static_cast<uint8_t>(kPackedString6 | text.size()));
  } else if (text.size() < 1 << 12) {
    output.big_endian(kPackedString12 << 8 | text.size(), 2);
  } else {
    output.byte(kPackedString32);
    output.little_endian(static_cast<uint32_t>(text.size()));
  }
  output.raw(text);
  end_element(start);
}

void ListpackWriter::add(int64_t integer) {
  const size_t start = bytes_.size();
  Encoder output(bytes_);
  if (const size_t bytes = packed_integer_bytes(integer); bytes == 1) {
    output.byte(static_cast<uint8_t>(integer));
  } else if (bytes == 2) {
    output.big_endian(kPackedInteger13 << 8 | (integer & 0x1fff), 2);
  } else {
    output.byte(static_cast<uint8_t>(kFirstWideInteger + wide_integer_form(integer)));
    output.signed_integer(integer, bytes - 1);
  }
  end_element(start);
}

std::string_view ListpackWriter::finish() {
  Encoder(bytes_).byte(kListpackEnd);
  assert(bytes_.size() <= UINT32_MAX);
  const auto bytes = static_cast<uint32_t>(bytes_.size());
  const auto count = static_cast<uint16_t>(std::min<size_t>(count_, UINT16_MAX));
  std::memcpy(bytes_.data(), &bytes, sizeof bytes);
  std::memcpy(bytes_.data() + sizeof bytes, &count, sizeof count);
  return bytes_;
}

void ListpackWriter::clear() {
  bytes_.assign(kEmptyBytes - sizeof kListpackEnd, '\0');
  count_ = 0;
}

void ListpackWriter::end_element(size_t start) {
  bytes_ += BackLength(bytes_.size() - start).view();
  ++count_;
}

}  // namespace stele::server::rdb
