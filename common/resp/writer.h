// Writes replies in the form that Redis 7.0 gives them under RESP2 or RESP3.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "common/resp/output.h"
#include "common/resp/text.h"

namespace stele::resp {

enum class Protocol : uint8_t { kResp2 = 2, kResp3 = 3 };

// A view of an Output, cheap to make and to copy.
class Writer {
 public:
  Writer(Output& output, Protocol protocol) : output_(&output), protocol_(protocol) {}

  Output& output() const { return *output_; }
  Protocol protocol() const { return protocol_; }
  bool resp3() const { return protocol_ == Protocol::kResp3; }

  void ok() { output_->append("+OK\r\n"); }
  // In these two, line breaks become spaces, so client text cannot end the frame early.
  void status(std::string_view text) { line('+', text); }
  // `text` starts with its code, as in "ERR syntax error".
  void error(std::string_view text) { line('-', text); }

  void integer(int64_t value) { header(':', value); }
  void boolean(bool value);
  void real(double value);
  void null() { output_->append(resp3() ? "_\r\n" : "$-1\r\n"); }
  void null_array() { output_->append(resp3() ? "_\r\n" : "*-1\r\n"); }

  void bulk(std::string_view bytes);
  void bulk(std::string_view bytes, Shared* owner);
  // For a string in pieces, which the caller appends to output() between the two calls.
  void begin_bulk(size_t bytes) { header('$', static_cast<int64_t>(bytes)); }
  void end_bulk() { output_->append("\r\n"); }
  void verbatim(std::string_view text, std::string_view format = "txt");

  void array(size_t count) { header('*', static_cast<int64_t>(count)); }
  void set(size_t count) { header(resp3() ? '~' : '*', static_cast<int64_t>(count)); }
  void push(size_t count) { header(resp3() ? '>' : '*', static_cast<int64_t>(count)); }
  void map(size_t pairs) {
    header(resp3() ? '%' : '*', static_cast<int64_t>(resp3() ? pairs : 2 * pairs));
  }

  // An array of bulk strings, which is also the form of a request.
  void words(Args list);
  void words(std::initializer_list<std::string_view> list) { words(Args(list)); }

 private:
  void header(char type, int64_t value);
  void line(char type, std::string_view text);

  Output* output_;
  Protocol protocol_;
};

// Makes `value` a bulk string where it lies, overwriting up to 24 bytes before it and 2 after.
std::span<char> frame_bulk(std::span<char> value);

inline void write_request(Output& output, std::initializer_list<std::string_view> words) {
  Writer(output, Protocol::kResp2).words(words);
}

}  // namespace stele::resp
