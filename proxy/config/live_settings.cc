#include "proxy/config/live_settings.h"

#include <set>

#include "common/resp/text.h"
#include "common/settings/common.h"

namespace stele::proxy {
namespace {

settings::Table common_settings(Config& config) {
  return settings::with_common_settings(config.connections, config.loglevel, {});
}

}  // namespace

std::optional<std::string> show_setting(const Config& config, std::string_view name) {
  if (name == "cluster-enabled" && config.cluster_emulation) return "yes";
  Config copy{.connections = config.connections, .loglevel = config.loglevel};
  const settings::Table table = common_settings(copy);
  const settings::Setting* setting = settings::find(table, name);
  if (setting == nullptr || !setting->value.get) return std::nullopt;
  return setting->value.get();
}

bool change_settings(Config& config, std::span<const std::string> pairs) {
  if (pairs.size() % 2 != 0) return false;
  const settings::Table table = common_settings(config);
  std::set<const settings::Setting*> named;
  for (size_t i = 0; i < pairs.size(); i += 2) {
    const settings::Setting* setting = settings::find(table, pairs[i]);
    if (setting == nullptr || setting->change != settings::kLive) continue;
    if (!named.insert(setting).second) return false;
    try {
      setting->value.set(pairs[i + 1]);
    } catch (const settings::Error&) {
      return false;
    }
  }
  return true;
}

bool is_for_proxy_alone(std::string_view name) {
  return resp::is_word(name, "maxclients") || resp::is_word(name, "maxmemory-clients");
}

}  // namespace stele::proxy
