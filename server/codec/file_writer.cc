#include "server/codec/file_writer.h"

#include "common/protocol/snapshot_transfer.h"

namespace stele::server::rdb {

void write_file_start(Encoder output) {
  static_assert(kVersion == 10);
  output.raw("REDIS0010");
}

void write_property(std::string_view name, std::string_view value, Encoder output) {
  output.byte(opcode::kProperty);
  output.string(name);
  output.string(value);
}

void write_library(std::string_view code, Encoder output) {
  output.byte(opcode::kFunctionLibrary);
  output.string(code);
}

void write_database_number(int db, Encoder output) {
  output.byte(opcode::kDatabase);
  output.length(db);
}

void write_database_sizes(uint64_t keys, uint64_t expiring, Encoder output) {
  output.byte(opcode::kDatabaseSizes);
  output.length(keys);
  output.length(expiring);
}

void write_key(const KeyHeader& key, Form form, Encoder output) {
  if (key.expires_at_ms != kNoExpiry) {
    output.byte(opcode::kExpiryMs);
    output.little_endian(key.expires_at_ms);
  }
  if (key.idle_seconds) {
    output.byte(opcode::kIdleSeconds);
    output.length(*key.idle_seconds);
  }
  if (key.frequency) {
    output.byte(opcode::kFrequency);
    output.byte(*key.frequency);
  }
  output.byte(static_cast<uint8_t>(form));
  output.string(key.name);
}

std::string_view FileSealer::add(const Chunk& chunk) {
  std::string_view bytes = chunk.bytes;
  if (compresses_ && !chunk.compressible.empty()) {
    bytes_.clear();
    compress(chunk, bytes_);
    bytes = bytes_;
  }
  checksum_ = protocol::crc64(bytes, checksum_);
  return bytes;
}

std::string_view FileSealer::finish() {
  bytes_.clear();
  Encoder output(bytes_);
  output.byte(opcode::kEnd);
  output.little_endian(protocol::crc64(bytes_, checksum_));
  return bytes_;
}

}  // namespace stele::server::rdb
