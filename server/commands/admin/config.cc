// CONFIG. The server reads its Config at every use, so SET only changes the struct and, if it names
// a TLS setting, reads the certificates again.
#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "common/base/log.h"
#include "common/net/tls.h"
#include "common/resp/glob.h"
#include "common/settings/tls.h"
#include "server/commands/arguments.h"
#include "server/commands/registry.h"
#include "server/config/settings.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

void config_get(Call& call) {
  const settings::Table table = settings_of(call.engine.config());
  std::vector<std::pair<std::string_view, std::string>> found;
  for (const settings::Setting& setting : table) {
    if (!setting.value.get) continue;
    for (const std::string_view name : {setting.name, setting.alias}) {
      const resp::Args patterns = call.args.subspan(2);
      const auto pattern = std::find_if(patterns.begin(), patterns.end(), [name](auto each) {
        return !name.empty() && resp::glob_match(each, name, true);
      });
      if (pattern == patterns.end()) continue;
      // Redis spells a name that was asked for outright as the client did.
      found.emplace_back(resp::is_word(*pattern, name) ? *pattern : name, setting.value.get());
    }
  }
  call.reply.map(found.size());
  for (const auto& [name, value] : found) {
    call.reply.bulk(name);
    call.reply.bulk(value);
  }
}

void refuse_config_set(Call& call, std::string_view name, std::string_view cause) {
  call.reply.error(
      fmt::format("ERR CONFIG SET failed (possibly related to argument '{}') - {}", name, cause));
}

void config_set(Call& call) {
  if (call.args.size() % 2 != 0) return call.reply.error(errors::kSyntax);

  Config changed = call.engine.config();
  const settings::Table table = settings_of(changed);
  std::vector<const settings::Setting*> named;
  for (size_t i = 2; i < call.args.size(); i += 2) {
    const std::string_view name = call.args[i];
    const settings::Setting* setting = settings::find(table, name);
    if (setting == nullptr) {
      return call.reply.error(
          fmt::format("ERR Unknown option or number of arguments for CONFIG SET - '{}'", name));
    }
    if (setting->change != settings::kLive) {
      return refuse_config_set(call, name, "can't set immutable config");
    }
    if (std::find(named.begin(), named.end(), setting) != named.end()) {
      return refuse_config_set(call, name, "duplicate parameter");
    }
    named.push_back(setting);
  }

  for (size_t i = 2; i < call.args.size(); i += 2) {
    try {
      const settings::Value& value = named[i / 2 - 1]->value;
      if (value.clear) value.clear();
      value.set(call.args[i + 1]);
    } catch (const settings::Error& error) {
      return refuse_config_set(call, settings::lower_case(call.args[i]), error.cause());
    }
  }
  const auto tls = std::ranges::find_if(named, settings::is_tls_setting, &settings::Setting::name);
  // The last step that can fail, since it takes effect.
  if (tls != named.end() && changed.connections.certificates) {
    try {
      changed.connections.certificates->use(
          std::make_shared<net::TlsContexts>(changed.connections.tls));
    } catch (const net::TlsError& error) {
      return refuse_config_set(call, (*tls)->name,
                               fmt::format("Unable to update TLS configuration: {}", error.what()));
    }
  }
  call.engine.config() = changed;
  for (const settings::Setting* setting : named) call.engine.shard_settings().note(*setting);
  call.engine.on_config_changed(call.client);
  log::set_level(changed.loglevel);
  call.reply.ok();
}

void config_resetstat(Call& call) {
  call.engine.reset_stats();
  call.reply.ok();
}

void config_rewrite(Call& call) {
  call.reply.error("ERR CONFIG REWRITE is not supported: Stele never writes to its config file");
}

void config_help(Call& call) {
  constexpr std::string_view kLines[] = {
      "CONFIG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
      "GET <pattern> [<pattern> ...]",
      "    List the server's settings whose names match, with their values.",
      "SET <name> <value> [<name> <value> ...]",
      "    Change all of these settings, or none, until the server stops.",
      "RESETSTAT",
      "    Set INFO's counters to zero.",
      "HELP",
      "    Show this list."};
  call.reply.array(std::size(kLines));
  for (const std::string_view line : kLines) call.reply.status(line);
}

}  // namespace

void add_config_commands(Registry& registry) {
  registry.add("config|get", config_get);
  registry.add("config|set", config_set);
  registry.add("config|resetstat", config_resetstat);
  registry.add("config|rewrite", config_rewrite);
  registry.add("config|help", config_help);
}

}  // namespace stele::server
