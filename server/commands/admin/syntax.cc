#include "server/commands/admin/syntax.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "common/resp/text.h"

namespace stele::server {
namespace {

bool is_syntax_token(std::string_view word) {
  return !word.empty() && std::ranges::none_of(word, [](char c) { return c >= 'a' && c <= 'z'; });
}

std::string name_for_token(std::string_view token) {
  std::string name(token);
  for (char& c : name) c = resp::to_lower(c);
  return name;
}

ArgumentSyntax value_syntax(std::string_view word) {
  const std::string_view name = word.substr(0, word.find(':'));
  assert(!name.empty());
  std::string_view type = name == "key" || name == "pattern" ? name : "string";
  if (name != word) type = word.substr(name.size() + 1);
  if (type == "int") type = "integer";
  if (type == "real") type = "double";
  if (type == "time") type = "unix-time";
  return {std::string(name), type};
}

// Clients do not show a group's name, so it is made from those of its parts.
ArgumentSyntax group_syntax(std::string_view type, std::vector<ArgumentSyntax> parts) {
  assert(!parts.empty());
  std::string name = parts.front().name;
  if (parts.size() > 1) name.append("-").append(parts.back().name);
  return {.name = std::move(name), .type = type, .parts = std::move(parts)};
}

class SyntaxParser {
 public:
  explicit SyntaxParser(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }

  std::vector<ArgumentSyntax> sequence() {
    std::vector<ArgumentSyntax> parts;
    for (; rest_.find_first_of("|)]") != 0 && !done(); take(" ")) parts.push_back(argument());
    return parts;
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view next_word() const { return rest_.substr(0, rest_.find_first_of(" |()[].")); }

  ArgumentSyntax argument() {
    if (take("[")) {
      ArgumentSyntax inner = group("]");
      inner.optional = true;
      if (take("...")) {
        inner.multiple = true;
        inner.multiple_token = !inner.token.empty();
      }
      return inner;
    }
    const std::string_view token = is_syntax_token(next_word()) ? next_word() : "";
    take(token);
    take(" ");
    const std::string_view word = is_syntax_token(next_word()) ? "" : next_word();
    ArgumentSyntax result{name_for_token(token), "pure-token"};
    if (take("(")) {
      result = group(")");
      if (!token.empty()) result.name = name_for_token(token);
    } else if (token.empty() || !word.empty()) {
      take(word);
      result = value_syntax(word);
    }
    result.token = token;
    result.multiple = take("...");
    return result;
  }

  ArgumentSyntax group(std::string_view end) {
    std::vector<ArgumentSyntax> choices;
    size_t last_size = 0;
    do {
      std::vector<ArgumentSyntax> parts = sequence();
      last_size = parts.size();
      choices.push_back(last_size == 1 ? std::move(parts.front())
                                       : group_syntax("block", std::move(parts)));
    } while (take("|"));
    [[maybe_unused]] const bool closed = take(end);
    assert(closed);
    if (choices.size() > 1) return group_syntax("oneof", std::move(choices));
    if (last_size == 1 && end == ")") return group_syntax("block", std::move(choices));
    return std::move(choices.front());
  }

  std::string_view rest_;
};

}  // namespace

std::vector<ArgumentSyntax> parse_syntax(std::string_view text) {
  SyntaxParser parser(text);
  std::vector<ArgumentSyntax> arguments = parser.sequence();
  assert(parser.done());
  return arguments;
}

}  // namespace stele::server
