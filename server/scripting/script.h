// What is known of a script apart from its code.
#pragma once

#include <string>
#include <string_view>

namespace stele::server {

// From a first line such as "#!lua flags=no-writes".
struct ScriptFlags {
  bool declared = false;  // there is such a line
  bool no_writes = false;
  bool allow_oom = false;
};

struct Script {
  std::string sha;
  ScriptFlags flags;
  int function = 0;  // a reference in Lua's registry
};

// Takes the line, if there is one, off `source`, leaving its newline so that line numbers hold.
// Returns the error reply, or an empty string.
std::string take_shebang(std::string_view& source, ScriptFlags& flags);

// In lower-case hexadecimal.
inline constexpr size_t kShaDigits = 40;
void sha1_hex(std::string_view bytes, char (&digits)[kShaDigits + 1]);

}  // namespace stele::server
