// The frame of an RDB file: what stands before the keys, before each value, and at the end. No I/O.
//
//   "REDIS0010"  properties  libraries  { database  { expiry  usage  form  key  value } }  end  CRC
//
// A database may come any number of times, which lets a snapshot write keys in any order.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "server/codec/encoder.h"
#include "server/codec/format.h"
#include "server/records/entry.h"

namespace stele::server::rdb {

// All that a file has of a key but its value and its database.
struct KeyHeader {
  std::string_view name;
  int64_t expires_at_ms = kNoExpiry;
  std::optional<uint64_t> idle_seconds;
  std::optional<uint8_t> frequency;
};

void write_file_start(Encoder output);
void write_property(std::string_view name, std::string_view value, Encoder output);
void write_library(std::string_view code, Encoder output);
void write_database_number(int db, Encoder output);
// A hint, which saves Redis from growing its tables.
void write_database_sizes(uint64_t keys, uint64_t expiring, Encoder output);
void write_key(const KeyHeader& key, Form form, Encoder output);

// Turns a file's chunks, in order, into its bytes. A result is valid until the next call, and as
// long as its chunk.
class FileSealer {
 public:
  explicit FileSealer(bool compresses) : compresses_(compresses) {}

  std::string_view add(const Chunk& chunk);
  std::string_view finish();

 private:
  bool compresses_;
  std::string bytes_;
  uint64_t checksum_ = 0;
};

}  // namespace stele::server::rdb
