#include "common/resp/reply_parser.h"

#include <algorithm>

#include "common/resp/text.h"

namespace stele::resp {
namespace {

// Far beyond any real reply, and small enough that sums of them cannot overflow.
constexpr int64_t kMaxDeclaredSize = int64_t{1} << 40;

bool is_string_type(char type) { return type == '$' || type == '=' || type == '!'; }

// Parses one line without its CRLF. A string's bytes are left to the caller.
std::optional<Token> parse_reply_line(std::string_view line) {
  if (line.empty()) return std::nullopt;
  Token token{line[0], 0, line.substr(1)};
  switch (token.type) {
    case '+':
    case '-':
    case '_':
    case ',':
    case '#':
    case '(':
      return token;
    case ':':
    case '$':
    case '=':
    case '!':
    case '*':
    case '%':
    case '~':
    case '>':
    case '|':
      break;
    default:
      return std::nullopt;
  }
  const std::optional<int64_t> number = parse_integer(token.text);
  if (!number) return std::nullopt;
  token.number = *number;
  if (token.type == ':') return token;
  if (*number == -1 && (token.type == '$' || token.type == '*')) return Token{'_', 0, {}};
  if (*number < 0 || *number > kMaxDeclaredSize) return std::nullopt;
  return token;
}

// The position of the CR of the first line, once the byte after it has arrived too.
size_t find_line_end(std::string_view input) {
  const size_t cr = input.find('\r');
  return cr != std::string_view::npos && cr + 1 < input.size() ? cr : std::string_view::npos;
}

}  // namespace

uint64_t Token::children() const {
  const auto count = static_cast<uint64_t>(number);
  if (type == '*' || type == '~' || type == '>') return count;
  if (type == '%') return 2 * count;
  // An attribute is followed by the value that it describes.
  return type == '|' ? 2 * count + 1 : 0;
}

ReplyScanner::Progress ReplyScanner::scan(std::string_view input) {
  if (input.empty()) return {Status::kIncomplete, 0};
  size_t done = 0;
  do {
    if (string_bytes_left_ == 0) {
      const size_t cr = find_line_end(input.substr(done));
      if (cr == std::string_view::npos) return {Status::kIncomplete, done};
      const std::optional<Token> token = parse_reply_line(input.substr(done, cr));
      if (!token || values_left_ > uint64_t{kMaxDeclaredSize}) return {Status::kError, done};
      done += cr + 2;
      values_left_ = std::max<uint64_t>(values_left_, 1) - 1 + token->children();
      if (is_string_type(token->type)) string_bytes_left_ = token->number + 2;
    }
    const size_t skipped = std::min<uint64_t>(string_bytes_left_, input.size() - done);
    string_bytes_left_ -= skipped;
    done += skipped;
    if (string_bytes_left_ > 0) return {Status::kIncomplete, done};
  } while (values_left_ > 0);
  return {Status::kComplete, done};
}

std::optional<Token> ReplyReader::next() {
  const size_t cr = find_line_end(rest_);
  if (cr == std::string_view::npos) return std::nullopt;
  std::optional<Token> token = parse_reply_line(rest_.substr(0, cr));
  if (!token) return std::nullopt;
  size_t end = cr + 2;
  if (is_string_type(token->type)) {
    const auto bytes = static_cast<size_t>(token->number);
    if (rest_.size() - end < bytes + 2) return std::nullopt;
    token->text = rest_.substr(end, bytes);
    end += bytes + 2;
  }
  rest_.remove_prefix(end);
  return token;
}

std::optional<int64_t> ReplyReader::integer() {
  const std::optional<Token> token = next();
  if (!token || token->type != ':') return std::nullopt;
  return token->number;
}

std::optional<std::string_view> ReplyReader::bulk() {
  const std::optional<Token> token = next();
  if (!token || token->type != '$') return std::nullopt;
  return token->text;
}

std::optional<size_t> ReplyReader::array() {
  const std::optional<Token> token = next();
  if (!token || token->type != '*') return std::nullopt;
  return token->children();
}

std::optional<std::string_view> ReplyReader::raw_value() {
  const ReplyScanner::Progress progress = ReplyScanner().scan(rest_);
  if (progress.status != ReplyScanner::Status::kComplete) return std::nullopt;
  const std::string_view value = rest_.substr(0, progress.bytes);
  rest_.remove_prefix(progress.bytes);
  return value;
}

}  // namespace stele::resp
