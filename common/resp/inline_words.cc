#include "common/resp/inline_words.h"

#include <charconv>

namespace stele::resp {
namespace {

constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";

// Takes what follows a backslash between double quotes off the front of `rest`.
char take_escape(std::string_view& rest) {
  unsigned char byte = 0;
  if (rest.size() >= 3 && rest[0] == 'x' &&
      std::from_chars(rest.data() + 1, rest.data() + 3, byte, 16).ptr == rest.data() + 3) {
    rest.remove_prefix(3);
    return static_cast<char>(byte);
  }
  const char letter = rest[0];
  rest.remove_prefix(1);
  const size_t known = std::string_view("nrtba").find(letter);
  return known == std::string_view::npos ? letter : "\n\r\t\b\a"[known];
}

bool take_quoted(char quote, std::string_view& rest, std::string& storage) {
  while (!rest.empty()) {
    char c = rest[0];
    rest.remove_prefix(1);
    if (c == quote) return rest.empty() || kWhiteSpace.find(rest[0]) != std::string_view::npos;
    if (c == '\\' && !rest.empty() && (quote == '"' || rest[0] == '\'')) c = take_escape(rest);
    storage += c;
  }
  return false;
}

bool take_word(std::string_view& rest, std::string& storage) {
  while (!rest.empty()) {
    const char c = rest[0];
    rest.remove_prefix(1);
    if (c == '"' || c == '\'') return take_quoted(c, rest, storage);
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') break;
    storage += c;
  }
  return true;
}

}  // namespace

bool split_inline_words(std::string_view line, std::string& storage,
                        std::vector<std::string_view>& words) {
  storage.clear();
  storage.reserve(line.size());  // so that the views stay valid as it fills
  for (size_t start = 0; (start = line.find_first_not_of(kWhiteSpace)) != std::string_view::npos;) {
    line.remove_prefix(start);
    const size_t word_start = storage.size();
    if (!take_word(line, storage)) return false;
    words.push_back(std::string_view(storage).substr(word_start));
  }
  return true;
}

}  // namespace stele::resp
