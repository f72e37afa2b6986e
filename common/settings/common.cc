#include "common/settings/common.h"

#include <fmt/core.h>

#include <charconv>

#include "common/net/tls.h"
#include "common/settings/tls.h"

namespace stele::settings {
namespace {

constexpr std::string_view kLogLevels[] = {"debug", "verbose", "notice", "warning", "nothing"};
constexpr std::string_view kFabrics[] = {"auto", "none",  "local", "efa",
                                         "srd",  "verbs", "shm",   "tcp"};
constexpr std::string_view kYesNoAuto[] = {"yes", "no", "auto"};
constexpr uint64_t kSmallestLimitBytes = 1ULL << 20;
constexpr uint64_t kLargestValueBytes = 512ULL << 20;

Value bind_addresses(std::vector<std::string>& field) {
  const auto set = [&field](std::string_view given) {
    field.clear();
    for (std::string_view address : split_list(given)) {
      if (address.starts_with('[') && address.ends_with(']')) {
        address = address.substr(1, address.size() - 2);
      }
      const size_t colon = address.find(':');
      if (colon != std::string_view::npos && (colon == address.rfind(':') || address[0] == '[')) {
        throw Error("an address to bind has no port", "give that with the port setting");
      }
      field.emplace_back(address);
    }
  };
  const auto get = [&field] {
    std::string joined;
    for (const std::string& address : field)
      joined.append(joined.empty() ? "" : " ").append(address);
    return joined;
  };
  return {.form = "ADDRESS", .set = set, .get = get, .several_words = true};
}

Value file_mode(uint32_t& field) {
  const auto set = [&field](std::string_view given) {
    const auto [end, error] = std::from_chars(given.begin(), given.end(), field, 8);
    if (error != std::errc() || end != given.end() || field > 0777) {
      throw Error("argument must be an octal number from 0 to 777");
    }
  };
  return {"MODE", set, [&field] { return fmt::format("{:o}", field); }};
}

void set_output_limits(connection::Config& connections, std::string_view given) {
  const std::vector<std::string_view> words = split_list(given);
  if (words.empty() || words.size() % 4 != 0) {
    throw Error("Wrong number of arguments in buffer limit configuration.");
  }
  for (size_t i = 0; i < words.size(); i += 4) {
    const std::string kind = lower_case(words[i]);
    if (kind != "normal" && kind != "pubsub" && kind != "replica" && kind != "slave") {
      throw Error("Invalid client class specified in buffer limit configuration.");
    }
    connection::OutputLimit limit;
    try {
      limit = {parse_size(words[i + 1]), parse_size(words[i + 2]),
               static_cast<uint64_t>(parse_in_range(words[i + 3], 0, INT32_MAX))};
    } catch (const Error&) {
      throw Error("Error in hard, soft or soft_seconds setting in buffer limit configuration.");
    }
    if (kind == "normal") connections.normal_output = limit;
    if (kind == "pubsub") connections.pubsub_output = limit;
  }
}

Value output_limits(connection::Config& connections) {
  const auto get = [&connections] {
    const auto show = [](const connection::OutputLimit& limit) {
      return fmt::format("{} {} {}", limit.hard_bytes, limit.soft_bytes, limit.soft_seconds);
    };
    return fmt::format("normal {} pubsub {}", show(connections.normal_output),
                       show(connections.pubsub_output));
  };
  return {.form = "LIMITS",
          .set = [&connections](std::string_view given) { set_output_limits(connections, given); },
          .get = get,
          .several_words = true};
}

Value client_memory_limit(connection::ClientMemoryLimit& field) {
  const auto set = [&field](std::string_view given) {
    if (!given.ends_with('%')) {
      field = {.bytes = parse_size(given)};
      return;
    }
    const int64_t percent = parse_integer(given.substr(0, given.size() - 1));
    if (percent < 0 || percent > 100)
      throw Error("percentage argument must be less or equal to 100");
    field = {.percent = static_cast<uint64_t>(percent)};
  };
  const auto get = [&field] {
    return field.percent != 0 ? fmt::format("{}%", field.percent) : std::to_string(field.bytes);
  };
  return {"SIZE|N%", set, get};
}

}  // namespace

Table with_common_settings(connection::Config& connections, std::string& loglevel,
                           const Table& own) {
  const auto store_password = [&connections](std::string_view given) {
    connections.requirepass = given;
  };
  Table table = {
      {"port", port_number(connections.port), kAtStart, "TCP port; 0 for none"},
      {"bind", bind_addresses(connections.bind), kAtStart, "Addresses to listen on"},
      {"unixsocket", text(connections.unixsocket, "PATH"), kAtStart,
       "Also listen on this Unix socket"},
      {"unixsocketperm", file_mode(connections.unixsocketperm), kAtStart,
       "Its permissions; 0 follows the umask"},
      {"requirepass", password(store_password), kAtStart, "The password that clients must give"},
      {"requirepass-file", password_file(store_password), kAtStart, "A file that holds it"},
      {"protected-mode", yes_or_no(connections.protected_mode), kLive,
       "With no password, refuse other hosts"},
      {"loglevel", choice(loglevel, kLogLevels), kLive,
       "debug, verbose, notice, warning or nothing"},
  };
  const Table limits = {
      {"fabric-writes", choice(connections.fabric_writes, kYesNoAuto), kAtStart,
       "Send commands and replication over the fabric; auto: only on local"},
      {"fabric-write-memory", size(connections.fabric_write_memory, 0, 64ULL << 30), kAtStart,
       "The most memory for that, at up to 1 MB a connection"},
      {"maxclients", count(connections.maxclients, 1, UINT32_MAX), kLive, "Most clients at once"},
      {"timeout", count(connections.timeout_seconds, 0, INT32_MAX), kLive,
       "Close clients idle for so many seconds; 0 never does"},
      {"proto-max-bulk-len",
       size(connections.proto_max_bulk_len, kSmallestLimitBytes, kLargestValueBytes), kLive,
       "Longest key or value"},
      {"client-query-buffer-limit",
       size(connections.client_query_buffer_limit, kSmallestLimitBytes, kUnbounded), kLive,
       "Most input held for one client"},
      {"client-output-buffer-limit", output_limits(connections), kLive,
       "Most output held for one client: 'CLASS HARD SOFT SECONDS'"},
      {"maxmemory-clients", client_memory_limit(connections.maxmemory_clients), kLive,
       "Most held for all clients together; 0 for no bound"},
  };
  table.insert(table.end(), own.begin(), own.end());
  table.insert(table.end(), limits.begin(), limits.end());
  const Table tls = tls_settings(connections.tls);
  table.insert(table.end(), tls.begin(), tls.end());
  return table;
}

Value fabric_choice(std::string& field) { return choice(field, kFabrics); }

void check_listening(const connection::Config& connections) {
  const bool any_port = connections.port != 0 || connections.tls.accepts();
  if ((!any_port || connections.bind.empty()) && connections.unixsocket.empty()) {
    throw Error("there is nowhere to listen", "set a port and an address to bind, or a unixsocket");
  }
  if (connections.tls.accepts() && connections.tls.port == connections.port) {
    throw Error(fmt::format("port and tls-port are both {}", connections.port),
                "set port 0 to take only TLS there");
  }
  const net::TlsContexts trial(connections.tls);
}

}  // namespace stele::settings
