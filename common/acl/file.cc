#include "common/acl/file.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

namespace stele::acl {
namespace {

// Files that were joined with cat have one in the middle.
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::vector<std::string_view> take_words_of_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(std::min<size_t>(text.starts_with("\r\n") ? 2 : 1, text.size()));
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  std::vector<std::string_view> words;
  while (!line.empty()) {
    const std::string_view word = line.substr(0, line.find_first_of(" \t"));
    line.remove_prefix(std::min(word.size() + 1, line.size()));
    if (!word.empty()) words.push_back(word);
  }
  return words;
}

}  // namespace

ParsedUsers parse_users(std::string_view text, std::string_view file_name, NewChannels channels) {
  ParsedUsers parsed;
  std::set<std::string_view> names;
  for (size_t number = 1; !text.empty(); ++number) {
    const std::vector<std::string_view> words = take_words_of_line(text);
    if (words.empty() || words[0].starts_with('#')) continue;
    const std::string place = fmt::format("{}:{}", file_name, number);
    if (words[0] != "user" || words.size() < 2) {
      parsed.errors += place + " should start with user keyword followed by the username. ";
    } else if (!is_one_token(words[1])) {
      parsed.errors += place + ": the username contains invalid characters. ";
    } else if (!names.insert(words[1]).second) {
      parsed.errors +=
          fmt::format("WARNING: Duplicate user '{}' found on line {}. ", words[1], number);
    } else {
      User& user = parsed.users.emplace_back(words[1], channels);
      if (const auto error = user.apply(resp::Args(words).subspan(2), channels))
        parsed.errors += fmt::format("{}: {}. ", place, describe_safely(*error));
    }
  }
  return parsed;
}

std::string format_users(const Users& users) {
  std::string text;
  for (const UserRef& user : users.all()) text.append(user->describe(Wording::kExact)).append("\n");
  return text;
}

std::string describe_safely(const RuleError& error) {
  if (error.cause.empty()) return "Unmatched parenthesis in selector definition";
  // A password that has strayed into a selector comes after the rule that is at fault.
  const bool quotable =
      error.cause == kUnknownCommandError && error.rule.find_first_of("><#!") == std::string::npos;
  return quotable ? fmt::format("Error in applying operation '{}': {}", error.rule, error.cause)
                  : std::string(error.cause);
}

}  // namespace stele::acl
