#include "common/settings/file.h"

#include <fmt/core.h>
#include <glob.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>

#include "common/settings/parse.h"

namespace stele::settings {
namespace {

constexpr size_t kMaxFileBytes = 4 << 20;
constexpr size_t kMaxIncludeDepth = 16;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kBlanks = " \t\v\f";

bool is_blank(char c) { return kBlanks.find(c) != std::string_view::npos; }
bool is_hex_digit(char c) { return std::isxdigit(static_cast<unsigned char>(c)) != 0; }

char take_char(std::string_view& text) {
  const char c = text.front();
  text.remove_prefix(1);
  return c;
}

// What follows a backslash inside double quotes.
char take_escape(std::string_view& text) {
  const char c = take_char(text);
  if (c == 'x' && text.size() >= 2 && is_hex_digit(text[0]) && is_hex_digit(text[1])) {
    const std::string digits{take_char(text), take_char(text)};
    return static_cast<char>(std::stoi(digits, nullptr, 16));
  }
  const size_t control = std::string_view("nrtba").find(c);
  return control == std::string_view::npos ? c : "\n\r\t\b\a"[control];
}

void take_quoted(std::string_view& text, char quote, std::string& word) {
  while (!text.empty()) {
    const char c = take_char(text);
    if (c == quote) {
      if (text.empty() || is_blank(text.front())) return;
      throw Error("a space must follow a closing quote");
    }
    if (c == '\\' && !text.empty() && (quote == '"' || text.front() == quote)) {
      word += take_escape(text);
    } else {
      word += c;
    }
  }
  throw Error("a quote is not closed");
}

// A first value may start with '#', as passwords do, and so may any of a user's rules.
bool starts_comment(std::string_view rest, const std::vector<std::string>& words) {
  if (rest.front() != '#' || words.size() == 1) return false;
  return words.empty() || lower_case(words.front()) != "user" || rest.size() == 1 ||
         is_blank(rest[1]);
}

std::vector<std::string> split_line(std::string_view line) {
  std::vector<std::string> words;
  while (true) {
    line.remove_prefix(std::min(line.find_first_not_of(kBlanks), line.size()));
    if (line.empty() || starts_comment(line, words)) return words;
    std::string& word = words.emplace_back();
    while (!line.empty() && !is_blank(line.front())) {
      const char c = take_char(line);
      if (c == '"' || c == '\'') {
        take_quoted(line, c, word);
      } else {
        word += c;
      }
    }
  }
}

bool is_directive_name(std::string_view word) {
  return !word.empty() && std::isalpha(static_cast<unsigned char>(word.front())) != 0 &&
         std::all_of(word.begin(), word.end(), [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

// A pattern may match nothing, but a plain name must exist.
std::vector<std::string> included_files(const std::string& includer, const std::string& name) {
  const std::string folder =
      name.starts_with('/') ? "" : includer.substr(0, includer.rfind('/') + 1);
  const std::string path = folder + name;
  if (name.find_first_of("*?[") == std::string::npos) return {path};
  glob_t matches{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> release(&matches, globfree);
  // A folder that cannot be read may hide a password.
  const auto stop = [](const char*, int error) { return error == ENOENT ? 0 : 1; };
  const int status = glob(path.c_str(), 0, stop, &matches);
  if (status != 0 && status != GLOB_NOMATCH) throw Error(path + ": cannot read the folder");
  return {matches.gl_pathv, matches.gl_pathv + matches.gl_pathc};
}

void append_directives(const std::string& path, size_t depth, std::vector<Directive>& all) {
  std::string text;
  try {
    text = read_text(path);
  } catch (const Error& error) {
    throw Error(path, error.what());
  }
  for (Directive& directive : parse_directives(text, path)) {
    if (directive.name != "include") {
      all.push_back(std::move(directive));
      continue;
    }
    if (directive.words.size() != 1) throw Error(directive.origin, "include takes one file");
    if (depth == kMaxIncludeDepth) throw Error(directive.origin, "files include each other");
    for (const std::string& included : included_files(path, directive.words.front())) {
      append_directives(included, depth + 1, all);
    }
  }
}

}  // namespace

std::string Directive::joined_words() const {
  std::string joined;
  for (const std::string& word : words) joined.append(joined.empty() ? "" : " ").append(word);
  return joined;
}

std::string read_text(const std::string& path) {
  const auto close = [](FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  std::string text;
  char block[4096];
  while (file && text.size() <= kMaxFileBytes) {
    const size_t length = std::fread(block, 1, sizeof block, file.get());
    if (length == 0) break;
    text.append(block, length);
  }
  if (!file || std::ferror(file.get()) != 0) throw Error("cannot read the file", strerror(errno));
  if (text.size() > kMaxFileBytes) {
    throw Error("the file is larger than " + format_size(kMaxFileBytes));
  }
  if (text.find('\0') != std::string::npos) {
    throw Error("the file is UTF-16, or is not text", "save it as UTF-8");
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

std::vector<Directive> parse_directives(std::string_view text, std::string_view file_name) {
  std::vector<Directive> directives;
  for (size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(std::min<size_t>(text.starts_with("\r\n") ? 2 : 1, text.size()));
    // Files that were joined with cat keep their marks.
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());

    std::string origin = fmt::format("{}:{}", file_name, number);
    std::vector<std::string> words;
    try {
      words = split_line(line);
    } catch (const Error& error) {
      throw Error(origin, error.what());
    }
    if (words.empty()) continue;
    if (words.size() == 1 || !is_directive_name(words.front())) {
      throw Error(origin, "expected a name, a space and a value, as in 'maxmemory 1gb'");
    }
    std::string name = lower_case(words.front());
    words.erase(words.begin());
    directives.push_back({std::move(origin), std::move(name), std::move(words)});
  }
  return directives;
}

std::vector<Directive> read_directives(const std::string& path) {
  std::vector<Directive> all;
  append_directives(path, 0, all);
  return all;
}

}  // namespace stele::settings
