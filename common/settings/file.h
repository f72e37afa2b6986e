// Reads files in redis.conf's syntax.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stele::settings {

// One setting as a file, a variable or a flag gave it.
struct Directive {
  std::string origin;  // "FILE:LINE", "STELE_PORT" or "--port"
  std::string name;    // in lower case
  std::vector<std::string> words;

  std::string joined_words() const;
};

// Each of these throws Error.

// A small text file, without its byte-order mark. The error does not name the file.
std::string read_text(const std::string& path);
// `file_name` is for origins and errors.
std::vector<Directive> parse_directives(std::string_view text, std::string_view file_name);
// Follows `include` lines, whose paths and patterns start from the including file's folder.
std::vector<Directive> read_directives(const std::string& path);

}  // namespace stele::settings
