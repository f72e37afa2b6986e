// What is known of a script or a function apart from its code.
#pragma once

#include <string>
#include <string_view>

namespace stele::server {

// From a first line such as "#!lua flags=no-writes", or from redis.register_function().
struct ScriptFlags {
  bool declared = false;  // it is a function, or has such a line
  bool no_writes = false;
  bool allow_oom = false;
  // These concern replicas and Redis Cluster, and are only listed.
  bool allow_stale = false;
  bool no_cluster = false;
  bool allow_cross_slot_keys = false;
};

struct ScriptFlagName {
  std::string_view name;
  bool ScriptFlags::*flag;
};
// In the order of FUNCTION LIST.
inline constexpr ScriptFlagName kScriptFlagNames[] = {
    {"no-writes", &ScriptFlags::no_writes},
    {"allow-oom", &ScriptFlags::allow_oom},
    {"allow-stale", &ScriptFlags::allow_stale},
    {"no-cluster", &ScriptFlags::no_cluster},
    {"allow-cross-slot-keys", &ScriptFlags::allow_cross_slot_keys}};

// EVAL runs the first and FCALL the second. Each kind has an interpreter of its own.
enum class ScriptKind { kScript, kFunction };

struct Script {
  std::string name;  // a script's is its SHA-1
  ScriptKind kind = ScriptKind::kScript;
  ScriptFlags flags;
  int function = 0;  // a reference in Lua's registry
};

// These take the first line off `source`, leaving its newline so that line numbers hold. They
// return the error reply, or an empty string. A script need not have such a line.
std::string take_shebang(std::string_view& source, ScriptFlags& flags);
std::string take_library_shebang(std::string_view& source, std::string& name);

// For libraries and functions.
bool is_valid_name(std::string_view name);
inline constexpr std::string_view kInvalidNameError =
    "ERR Library names can only contain letters, numbers, or underscores(_) and must be at least "
    "one character long";

// In lower-case hexadecimal.
inline constexpr size_t kShaDigits = 40;
void sha1_hex(std::string_view bytes, char (&digits)[kShaDigits + 1]);

}  // namespace stele::server
