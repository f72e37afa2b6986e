#include "server/scripting/script.h"

#include <fmt/core.h>
#include <sha1.h>

#include <vector>

#include "common/resp/inline_words.h"

namespace stele::server {
namespace {

bool set_script_flag(ScriptFlags& flags, std::string_view name) {
  if (name == "no-writes") return flags.no_writes = true;
  if (name == "allow-oom") return flags.allow_oom = true;
  // These concern replicas and Redis Cluster.
  return name == "allow-stale" || name == "no-cluster" || name == "allow-cross-slot-keys";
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

void sha1_hex(std::string_view bytes, char (&digits)[kShaDigits + 1]) {
  SHA1Data(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), digits);
}

}  // namespace stele::server
