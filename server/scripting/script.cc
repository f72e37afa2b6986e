#include "server/scripting/script.h"

#include <fmt/core.h>
#include <sha1.h>

#include <algorithm>
#include <vector>

#include "common/connection/words.h"
#include "common/resp/inline_words.h"
#include "common/resp/text.h"

namespace stele::server {
namespace {

bool set_script_flag(ScriptFlags& flags, std::string_view name) {
  for (const ScriptFlagName& known : kScriptFlagNames) {
    if (name == known.name) return flags.*known.flag = true;
  }
  return false;
}

}  // namespace

std::string take_shebang(std::string_view& source, ScriptFlags& flags) {
  if (!source.starts_with("#!")) return {};
  const size_t end = source.find('\n');
  if (end == std::string_view::npos) return "ERR Invalid script shebang";
  std::string storage;
  std::vector<std::string_view> words;
  if (!resp::split_inline_words(source.substr(0, end), storage, words) || words.empty()) {
    return "ERR Invalid engine in script shebang";
  }
  if (words[0] != "#!lua") {
    return fmt::format("ERR Unexpected engine in script shebang: {}", words[0]);
  }
  constexpr std::string_view kOption = "flags=";
  for (size_t i = 1; i < words.size(); ++i) {
    if (!words[i].starts_with(kOption)) {
      return fmt::format("ERR Unknown lua shebang option: {}", words[i]);
    }
    std::string_view list = words[i].substr(kOption.size());
    for (bool more = !list.empty(); more;) {
      const std::string_view name = list.substr(0, list.find(','));
      if (!set_script_flag(flags, name)) {
        return fmt::format("ERR Unexpected flag in script shebang: {}", name);
      }
      more = name.size() < list.size();
      if (more) list.remove_prefix(name.size() + 1);
    }
  }
  flags.declared = true;
  source.remove_prefix(end);
  return {};
}

std::string take_library_shebang(std::string_view& source, std::string& name) {
  if (!source.starts_with("#!")) return "ERR Missing library metadata";
  const size_t end = connection::quotable(source).find('\n');
  std::string storage;
  std::vector<std::string_view> words;
  if (end == std::string_view::npos ||
      !resp::split_inline_words(source.substr(0, end), storage, words) || words.empty()) {
    return "ERR Invalid library metadata";
  }
  constexpr std::string_view kOption = "name=";
  for (size_t i = 1; i < words.size(); ++i) {
    if (!resp::is_word(words[i].substr(0, kOption.size()), kOption)) {
      return fmt::format("ERR Invalid metadata value given: {}", connection::quotable(words[i]));
    }
    if (i > 1) return "ERR Invalid metadata value, name argument was given multiple times";
  }
  if (words.size() == 1) return "ERR Library name was not given";
  name = words[1].substr(kOption.size());
  if (!is_valid_name(name)) return std::string(kInvalidNameError);
  const std::string_view engine = words[0].substr(2);
  if (!resp::is_word(engine, "lua")) return fmt::format("ERR Engine '{}' not found", engine);
  source.remove_prefix(end);
  return {};
}

bool is_valid_name(std::string_view name) {
  return !name.empty() && std::all_of(name.begin(), name.end(), [](char c) {
    const char lower = resp::to_lower(c);
    return (lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9') || c == '_';
  });
}

void sha1_hex(std::string_view bytes, char (&digits)[kShaDigits + 1]) {
  SHA1Data(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), digits);
}

}  // namespace stele::server
