// Readers of Redis's other packed containers. They are used as a ListpackReader is, and check as
// much.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "server/codec/decoder.h"
#include "server/codec/element.h"

namespace stele::server::rdb {

// Ascending integers of one width.
class IntsetReader {
 public:
  explicit IntsetReader(std::string_view intset);

  bool done() const { return input_.done(); }
  Element next();

 private:
  Decoder input_;
  uint32_t width_;
  std::optional<int64_t> last_;
};

// What Redis had in place of the listpack before 7.0.
class ZiplistReader {
 public:
  explicit ZiplistReader(std::string_view ziplist);

  bool done() const;
  Element next();

 private:
  Element read_element();

  Decoder input_;
  size_t tail_bytes_;  // from the start of the last element on, by the header
  uint16_t declared_count_;
  uint64_t count_ = 0;
  size_t last_bytes_ = 0;
};

// A small hash before Redis 2.6. Names and values come in turn.
class ZipmapReader {
 public:
  explicit ZipmapReader(std::string_view zipmap);

  bool done() const;
  Element next();

 private:
  Decoder input_;
  uint8_t declared_pairs_;
  uint64_t count_ = 0;
};

}  // namespace stele::server::rdb
