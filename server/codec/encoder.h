// Appends RDB's lengths, numbers and strings to a buffer, in the bytes that Redis would choose.
//
// It keeps no state, so the buffer's owner may drain it between any two calls.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace stele::server::rdb {

// Part of a file, valid as it is, whose strings another thread may compress later.
struct Chunk {
  std::string bytes;
  std::vector<size_t> compressible;  // where such strings begin, in rising order
};

class Encoder {
 public:
  explicit Encoder(std::string& output) : output_(&output) {}
  // It compresses nothing.
  explicit Encoder(Chunk& chunk) : output_(&chunk.bytes), compressible_(&chunk.compressible) {}

  void byte(uint8_t value) { output_->push_back(static_cast<char>(value)); }
  void raw(std::string_view bytes) { output_->append(bytes); }
  template <typename Number>
  void little_endian(Number value) {
    static_assert(std::is_arithmetic_v<Number>);
    raw({reinterpret_cast<const char*>(&value), sizeof value});
  }
  void big_endian(uint64_t value, size_t bytes);
  // Little-endian, in 1 to 8 bytes.
  void signed_integer(int64_t value, size_t bytes) {
    raw({reinterpret_cast<const char*>(&value), bytes});
  }

  // Any unsigned number, in 1 to 9 bytes.
  void length(uint64_t value);
  // As an integer or compressed, if that is shorter. `text` must not lie in the buffer.
  void string(std::string_view text);

 private:
  bool integer_string(std::string_view text);
  bool compressed_string(std::string_view text);

  std::string* output_;
  std::vector<size_t>* compressible_ = nullptr;
};

// Appends the chunk as an Encoder that compresses would have written it.
void compress(const Chunk& chunk, std::string& output);

}  // namespace stele::server::rdb
