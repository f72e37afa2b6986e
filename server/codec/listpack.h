// The listpack, in which Redis keeps small collections and the nodes of lists and streams:
//
//   header    its bytes in 32 bits, and its elements in 16, where all ones means "count them"
//   elements  each a string or an integer, followed by its own length for walking backwards
//   end       a byte of all ones
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/codec/decoder.h"
#include "server/codec/element.h"

namespace stele::server::rdb {

// Checks the listpack as it goes, and has checked all of it once done() is true. Any method may
// throw a DecodeError.
class ListpackReader {
 public:
  explicit ListpackReader(std::string_view listpack);

  bool done() const;
  Element next();

 private:
  Element read_element();

  Decoder input_;
  uint16_t declared_count_;
  uint64_t count_ = 0;
};

// Writes the bytes that Redis would. The whole must stay below 4 GiB.
class ListpackWriter {
 public:
  static constexpr size_t kEmptyBytes = 7;
  // What add() adds.
  static size_t footprint_of(std::string_view text);

  ListpackWriter() { clear(); }

  void add(std::string_view text);
  void add(int64_t integer);
  // The listpack. Only clear() may follow.
  std::string_view finish();
  void clear();

 private:
  void end_element(size_t start);

  std::string bytes_;
  size_t count_ = 0;
};

}  // namespace stele::server::rdb
