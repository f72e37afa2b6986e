#include "proxy/config/live_settings.h"

#include <fmt/core.h>

#include <set>

#include "common/resp/text.h"
#include "common/settings/common.h"
#include "common/settings/tls.h"

namespace stele::proxy {
namespace {

constexpr std::string_view kTlsReplication = "tls-replication";  // only a server has a master

settings::Table common_settings(Config& config) {
  settings::Table table = settings::with_common_settings(config.connections, config.loglevel, {});
  std::erase_if(table, [](const settings::Setting& each) { return each.name == kTlsReplication; });
  return table;
}

// A file's name means nothing on another host.
bool is_proxys_tls_setting(std::string_view name) {
  return settings::is_tls_setting(name) && !resp::is_word(name, kTlsReplication);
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
    if (setting == nullptr || setting->change != settings::kLive) {
      if (is_for_proxy_alone(pairs[i])) return false;
      continue;
    }
    if (!named.insert(setting).second) return false;
    try {
      setting->value.set(pairs[i + 1]);
    } catch (const settings::Error&) {
      return false;
    }
  }
  return true;
}

std::shared_ptr<const net::TlsContexts> load_certificates(const Config& config,
                                                          std::span<const std::string> pairs) {
  for (size_t i = 0; i < pairs.size() && config.connections.certificates; i += 2) {
    if (!is_proxys_tls_setting(pairs[i])) continue;
    try {
      return std::make_shared<net::TlsContexts>(config.connections.tls);
    } catch (const net::TlsError& error) {
      throw net::TlsError(
          fmt::format("ERR CONFIG SET failed (possibly related to argument '{}') - Unable to "
                      "update TLS configuration: {}",
                      settings::lower_case(pairs[i]), error.what()));
    }
  }
  return nullptr;
}

bool is_for_proxy_alone(std::string_view name) {
  return resp::is_word(name, "maxclients") || resp::is_word(name, "maxmemory-clients") ||
         is_proxys_tls_setting(name);
}

}  // namespace stele::proxy
