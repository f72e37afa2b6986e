#include "tools/cluster/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "common/base/text.h"
#include "common/base/version.h"
#include "common/cluster/settings.h"
#include "common/cluster/state.h"
#include "common/settings/load.h"
#include "common/settings/tls.h"

namespace stele::cluster::tool {
namespace {

struct Form {
  std::string_view name;
  std::string_view rest;  // the only options of its own that it takes are those named here
  std::string_view help;
};

// In Command's order.
constexpr Form kForms[] = {
    {"create", "--shards N --copies M [--failover-ms N]", "Make a cluster of the servers that run"},
    {"status", "[--json]", "Show the shards, the servers and what is wrong"},
    {"rebalance", "--shards N", "Grow or shrink to N shards, while serving"},
    {"drain", "NAME", "Replace that server with a spare"},
    {"failover", "SHARD", "Have a replica take over"},
    {"forget", "NAME [--force]", "Remove a server that has stopped for good"},
};

constexpr std::string_view kFooter =
    "\nEach option in this list can also be a variable, such as STELE_ETCD.\n"
    "A command that was interrupted goes on in the servers. Run it again to wait for it.\n"
    "The exit status is 0 when it is done, 1 if it failed, and 2 for a wrong option. That of\n"
    "status is 0 if healthy, 1 if degraded, and 2 if a slot is not served or etcd cannot be "
    "read.\n";

settings::Table shared_options(Options& options) {
  settings::Table table = etcd_table(options.etcd);
  constexpr std::string_view kForClients[] = {"tls-cert", "tls-key",       "tls-client",
                                              "tls-ca",   "tls-protocols", "tls-cipher"};
  for (settings::Setting& setting : settings::tls_settings(options.tls)) {
    const auto names = [&](std::string_view start) { return setting.name.starts_with(start); };
    if (std::ranges::any_of(kForClients, names)) table.push_back(std::move(setting));
  }
  constexpr uint64_t kMaxSeconds = 1'000'000;
  table.push_back({"wait-seconds", settings::count(options.wait_seconds, 0, kMaxSeconds),
                   settings::kAtStart, "Wait so long for etcd, and for enough servers [0]"});
  table.push_back({"stall-seconds", settings::count(options.stall_seconds, 1, kMaxSeconds),
                   settings::kAtStart, "Stop waiting for work that gets no further [60]"});
  return table;
}

settings::Table own_options(Options& options) {
  return {{"shards", settings::count(options.shards, 1, protocol::kMaxShards)},
          {"copies", settings::count(options.copies, 1, protocol::kMaxCopies)},
          {"failover-ms", settings::count(options.failover_ms, kMinFailoverMs, kMaxFailoverMs)}};
}

void print_help(const settings::Table& table) {
  fmt::print("Sets up and changes a cluster of stele-servers.\n");
  fmt::print("Usage: stele-cluster --etcd URL[,URL] [OPTIONS] COMMAND\n\nCommands:\n");
  for (const Form& form : kForms) {
    fmt::print("  {:<48}{}\n", fmt::format("{} {}", form.name, form.rest), form.help);
  }
  fmt::print("\nOptions (those for TLS are for reaching the servers):\n");
  for (const settings::Setting& setting : table) {
    fmt::print("  {:<48}{}\n", fmt::format("--{} {}", setting.name, setting.value.form),
               setting.help);
  }
  fmt::print("{}", kFooter);
}

// Takes `--name value` or `--name=value` off the front of `words`.
settings::Directive take_option(const settings::Table& table, std::span<char*>& words) {
  const std::string_view word = words.front();
  words = words.subspan(1);
  const std::string flag(word.substr(0, word.find('=')));
  const settings::Setting* setting =
      flag.starts_with("--") ? settings::find(table, flag.substr(2)) : nullptr;
  if (setting == nullptr) throw settings::Error("unknown option " + printable(flag), "see --help");
  if (flag != word) return {flag, std::string(setting->name), {word.data() + flag.size() + 1}};
  if (words.empty()) throw settings::Error(flag + " needs a value");
  const std::string value = words.front();
  words = words.subspan(1);
  return {flag, std::string(setting->name), {value}};
}

// No error repeats a word that belongs to no option, which may be a password.
void read_command(const std::vector<std::string_view>& words, Options& options) {
  const auto* form = std::ranges::find(kForms, words.empty() ? "" : words.front(), &Form::name);
  if (form == std::end(kForms)) {
    throw settings::Error("expected create, status, rebalance, drain, failover or forget",
                          "see --help");
  }
  options.command = static_cast<Command>(form - kForms);
  const auto takes = [&](std::string_view word) { return form->rest.find(word) != word.npos; };
  const bool fits = words.size() == (takes("NAME") || takes("SHARD") ? 2 : 1) &&
                    takes("--shards") == (options.shards != 0) &&
                    takes("--copies") == (options.copies != 0) &&
                    (takes("--failover-ms") || options.failover_ms == 0) &&
                    (takes("--json") || !options.json) && (takes("--force") || !options.force);
  if (!fits) throw settings::Error(fmt::format("expected {} {}", form->name, form->rest));
  if (takes("NAME")) {
    options.name = words[1];
    if (!is_valid_name(options.name)) throw settings::Error("that is not a name of a server");
  } else if (takes("SHARD")) {
    try {
      options.shard = static_cast<size_t>(settings::parse_in_range(words[1], 0, INT32_MAX));
    } catch (const settings::Error&) {
      throw settings::Error("SHARD must be a shard's number, as status shows it");
    }
  }
}

}  // namespace

std::optional<Options> parse_options(int argc, char** argv) {
  Options options;
  const settings::Table shared = shared_options(options);
  settings::Table table = own_options(options);
  table.insert(table.end(), shared.begin(), shared.end());

  std::vector<settings::Directive> flags;
  std::vector<std::string_view> command;
  for (std::span<char*> words(argv + 1, argv + argc); !words.empty();) {
    const std::string_view word = words.front();
    if (word == "-h" || word == "--help") {
      print_help(shared);
      return std::nullopt;
    }
    if (word == "-v" || word == "--version") {
      fmt::print("stele-cluster {}\n", kVersion);
      return std::nullopt;
    }
    if (word == "--json" || word == "--force") {
      (word == "--json" ? options.json : options.force) = true;
    } else if (!word.starts_with('-')) {
      command.push_back(word);
    } else {
      flags.push_back(take_option(table, words));
      continue;
    }
    words = words.subspan(1);
  }
  settings::apply_directives(shared, settings::environment_directives(shared));
  settings::apply_directives(table, flags);
  read_command(command, options);
  if (options.etcd.endpoints.empty()) {
    throw settings::Error("etcd is not set", "give --etcd URL, or set STELE_ETCD");
  }
  check_etcd_settings(options.etcd);
  options.tls.to_servers = true;
  return options;
}

}  // namespace stele::cluster::tool
