#include "common/resp/writer.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace stele::resp {
namespace {

constexpr size_t kMaxHeaderBytes = 24;

char* put_crlf(char* at) {
  at[0] = '\r';
  at[1] = '\n';
  return at + 2;
}

char* put_header(char* at, char type, int64_t value) {
  *at = type;
  return put_crlf(std::to_chars(at + 1, at + kMaxHeaderBytes - 2, value).ptr);
}

}  // namespace

std::span<char> frame_bulk(std::span<char> value) {
  char header[kMaxHeaderBytes];
  char* header_end = put_header(header, '$', std::ssize(value));
  return {std::copy_backward(header, header_end, value.data()),
          put_crlf(value.data() + value.size())};
}

void Writer::boolean(bool value) {
  if (!resp3()) return integer(value ? 1 : 0);
  output_->append(value ? "#t\r\n" : "#f\r\n");
}

void Writer::real(double value) {
  char digits[32];
  // Redis 7.0 prints with %.17g; the shortest form came later.
  const char* end =
      std::to_chars(digits, std::end(digits), value, std::chars_format::general, 17).ptr;
  const std::string_view text(digits, end - digits);
  resp3() ? line(',', text) : bulk(text);
}

void Writer::bulk(std::string_view bytes) {
  char* start = output_->reserve(kMaxHeaderBytes + bytes.size() + 2);
  char* at = put_header(start, '$', static_cast<int64_t>(bytes.size()));
  output_->commit(put_crlf(std::copy(bytes.begin(), bytes.end(), at)) - start);
}

void Writer::bulk(std::string_view bytes, Shared* owner) {
  if (bytes.size() < Output::kLendBytes) return bulk(bytes);
  begin_bulk(bytes.size());
  output_->lend(bytes, owner);
  end_bulk();
}

void Writer::verbatim(std::string_view text, std::string_view format) {
  if (!resp3()) return bulk(text);
  header('=', static_cast<int64_t>(format.size() + 1 + text.size()));
  output_->append(format);
  output_->append(":");
  output_->append(text);
  end_bulk();
}

void Writer::words(Args list) {
  array(list.size());
  for (const std::string_view word : list) bulk(word);
}

void Writer::header(char type, int64_t value) {
  char* start = output_->reserve(kMaxHeaderBytes);
  output_->commit(put_header(start, type, value) - start);
}

void Writer::line(char type, std::string_view text) {
  char* start = output_->reserve(text.size() + 3);
  *start = type;
  char* end = std::replace_copy_if(
      text.begin(), text.end(), start + 1, [](char c) { return c == '\r' || c == '\n'; }, ' ');
  output_->commit(put_crlf(end) - start);
}

}  // namespace stele::resp
