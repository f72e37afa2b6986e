#include "tools/doctor/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "common/base/version.h"
#include "common/settings/common.h"
#include "common/settings/table.h"
#include "common/settings/tls.h"

namespace stele::doctor {
namespace {

constexpr std::string_view kSummary =
    "Checks whether this host can read one-sided and write over a fabric, and with --server,\n"
    "how fast it reads and what would carry its writes.\n"
    "Usage: stele-doctor [OPTIONS]\n\n";
constexpr std::string_view kFooter =
    "\nThe password may also be in the URL, in STELE_SERVER_PASSWORD or in STELE_REQUIREPASS.\n"
    "The user may be in the URL or in STELE_SERVER_USER.\n"
    "The exit status is 0 if nothing failed, 1 if something did, and 2 for a wrong option.\n";

// The names are the proxy's. Unlike the proxy, the doctor contacts a server only when a flag says.
settings::Table table_of(Options& options, settings::ServerUrl& url) {
  const auto set_server = [&](std::string_view given) {
    url = settings::parse_server(given);
    options.server = url.address;
    options.tls.to_servers = options.server->tls;
  };
  const auto store = [&options](std::string_view given) { options.password = given; };
  using settings::kAtStart;
  settings::Table table = {
      {"server",
       {.form = "HOST:PORT", .set = set_server},
       kAtStart,
       "Read from this server, or redis(s):// URL; no key is written"},
      {"server-user", settings::text(options.user, "NAME"), kAtStart,
       "The ACL user to log in as [default]"},
      {"server-password", settings::password(store), kAtStart, "Its password", "requirepass"},
      {"server-password-file", settings::password_file(store), kAtStart, "A file that holds it",
       "requirepass-file"},
      {"fabric", settings::fabric_choice(options.fabric), kAtStart,
       "Demand local, efa, srd, verbs, shm or tcp [auto]"},
      {"device", settings::text(options.device, "NAME"), kAtStart, "Use only this NIC"},
      {"arena-size", settings::size(options.arena_bytes, 1, uint64_t{1} << 50), kAtStart,
       "Judge memlock and huge pages for this arena [1gb]"},
      {"timeout-ms", settings::integer(options.timeout_ms, 1, 3'600'000), kAtStart,
       "Wait for each answer and each read [5000]"},
  };
  constexpr std::string_view kForClients[] = {"tls-cert", "tls-key",       "tls-client",
                                              "tls-ca",   "tls-protocols", "tls-cipher"};
  for (settings::Setting& setting : settings::tls_settings(options.tls)) {
    const auto names = [&](std::string_view start) { return setting.name.starts_with(start); };
    if (std::ranges::any_of(kForClients, names)) table.push_back(std::move(setting));
  }
  return table;
}

void print_help(const settings::Table& table) {
  const auto row = [](std::string_view flag, std::string_view help) {
    fmt::print("  {:<37}{}\n", flag, help);
  };
  fmt::print("{}", kSummary);
  for (const settings::Setting& setting : table) {
    row(fmt::format("--{} {}", setting.name, setting.value.form), setting.help);
  }
  row("--json", "Print one JSON object");
  row("-h, --help", "Print this");
  row("-v, --version", "Print the version");
  fmt::print("{}", kFooter);
}

// Takes `--name value` or `--name=value` off the front of `words`. No error repeats a value, which
// may be a password.
void take_setting(const settings::Table& table, std::span<char*>& words) {
  const std::string_view word = words.front();
  words = words.subspan(1);
  if (!word.starts_with("--"))
    throw settings::Error("an argument belongs to no option", "see --help");
  const std::string flag(word.substr(0, word.find_first_of("= ")));
  const settings::Setting* setting = settings::find(table, std::string_view(flag).substr(2));
  if (setting == nullptr) throw settings::Error("unknown option " + flag, "see --help");

  std::string_view value = word.substr(std::min(flag.size() + 1, word.size()));
  if (flag == word) {
    if (words.empty()) throw settings::Error(flag + " needs a value");
    value = words.front();
    words = words.subspan(1);
  }
  try {
    setting->value.set(value);
  } catch (const settings::Error& error) {
    throw settings::Error(flag, error.what());
  }
}

}  // namespace

std::optional<Options> parse_options(int argc, char** argv) {
  Options options;
  for (const char* variable : {"STELE_REQUIREPASS", "STELE_SERVER_PASSWORD"}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') options.password = value;
  }
  if (const char* user = std::getenv("STELE_SERVER_USER")) options.user = user;
  settings::ServerUrl url;
  const settings::Table table = table_of(options, url);
  for (std::span<char*> words(argv + 1, argv + argc); !words.empty();) {
    const std::string_view word = words.front();
    if (word == "-h" || word == "--help") {
      print_help(table);
      return std::nullopt;
    }
    if (word == "-v" || word == "--version") {
      fmt::print("stele-doctor {}\n", kVersion);
      return std::nullopt;
    }
    if (word == "--json") {
      options.json = true;
      words = words.subspan(1);
    } else {
      take_setting(table, words);
    }
  }
  if (url.user) options.user = *url.user;
  if (url.password) options.password = url.password;
  if (options.fabric == "none") throw settings::Error("--fabric", "none has nothing to check");
  return options;
}

}  // namespace stele::doctor
