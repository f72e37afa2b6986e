#include "common/connection/handshake.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/version.h"
#include "common/connection/words.h"
#include "common/protocol/databases.h"

namespace stele::connection {
namespace {

// The time taken depends only on the attempt's length. `password` is not empty.
bool is_password(std::string_view attempt, std::string_view password) {
  volatile size_t difference = attempt.size() ^ password.size();
  for (size_t i = 0; i < attempt.size(); ++i) {
    difference = difference | static_cast<uint8_t>(attempt[i] ^ password[i % password.size()]);
  }
  return difference == 0;
}

// This and set_name() write a reply only if they fail.
bool log_in(Identity& identity, std::string_view user, std::string_view attempt,
            std::string_view password, resp::Writer reply) {
  if ((password.empty() || is_password(attempt, password)) && user == kOnlyUser) {
    identity.authenticated = true;
    return true;
  }
  reply.error("WRONGPASS invalid username-password pair or user is disabled.");
  return false;
}

bool is_one_word(std::string_view text) {
  return std::all_of(text.begin(), text.end(), is_visible);
}

bool set_name(Identity& identity, std::string_view name, resp::Writer reply) {
  if (!is_one_word(name)) {
    reply.error("ERR Client names cannot contain spaces, newlines or special characters.");
    return false;
  }
  identity.name = name;
  return true;
}

void write_greeting(const Identity& identity, resp::Writer reply) {
  reply.map(7);
  reply.bulk("server");
  reply.bulk("redis");
  reply.bulk("version");
  reply.bulk(kRedisVersion);
  reply.bulk("proto");
  reply.integer(static_cast<int64_t>(identity.protocol));
  reply.bulk("id");
  reply.integer(static_cast<int64_t>(identity.id));
  reply.bulk("mode");
  reply.bulk(identity.in_cluster ? "cluster" : "standalone");
  reply.bulk("role");
  reply.bulk("master");
  reply.bulk("modules");
  reply.array(0);
}

}  // namespace

void auth(Identity& identity, resp::Args args, std::string_view password, resp::Output& output) {
  resp::Writer reply(output, identity.protocol);
  if (args.size() > 3) return reply.error("ERR syntax error");
  if (args.size() == 2 && password.empty()) {
    return reply.error(
        "ERR AUTH <password> called without any password configured for the default user. Are you "
        "sure your configuration is correct?");
  }
  const std::string_view user = args.size() == 3 ? args[1] : kOnlyUser;
  if (log_in(identity, user, args.back(), password, reply)) reply.ok();
}

void hello(Identity& identity, resp::Args args, std::string_view password, resp::Output& output) {
  resp::Writer reply(output, identity.protocol);
  resp::Protocol protocol = identity.protocol;
  if (args.size() > 1) {
    const auto version = resp::parse_integer(args[1]);
    if (!version) return reply.error("ERR Protocol version is not an integer or out of range");
    if (*version < 2 || *version > 3) return reply.error("NOPROTO unsupported protocol version");
    protocol = static_cast<resp::Protocol>(*version);
  }
  for (size_t i = 2; i < args.size();) {
    if (resp::is_word(args[i], "auth") && i + 2 < args.size()) {
      if (!log_in(identity, args[i + 1], args[i + 2], password, reply)) return;
      i += 3;
    } else if (resp::is_word(args[i], "setname") && i + 1 < args.size()) {
      if (!set_name(identity, args[i + 1], reply)) return;
      i += 2;
    } else {
      return reply.error(fmt::format("ERR Syntax error in HELLO option '{}'", quotable(args[i])));
    }
  }
  if (!identity.authenticated && !password.empty()) {
    return reply.error(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
        "AUTH <user> <pass> option can be used to authenticate the client and select the RESP "
        "protocol version at the same time");
  }
  identity.protocol = protocol;
  write_greeting(identity, {output, protocol});
}

void reset(Identity& identity, std::string_view password, resp::Output& output) {
  identity.db = 0;
  identity.protocol = resp::Protocol::kResp2;
  identity.authenticated = password.empty();
  identity.name.clear();
  identity.no_evict = false;
  output.append("+RESET\r\n");
}

void select(Identity& identity, resp::Args args, resp::Output& output) {
  resp::Writer reply(output, identity.protocol);
  const auto db = resp::parse_integer(args[1]);
  if (!db) return reply.error("ERR value is not an integer or out of range");
  if (*db < INT32_MIN || *db > INT32_MAX) {
    return reply.error("ERR value is out of range, value must between -2147483648 and 2147483647");
  }
  if (*db < 0 || *db >= protocol::kDatabases) return reply.error("ERR DB index is out of range");
  identity.db = static_cast<int>(*db);
  reply.ok();
}

void client_setname(Identity& identity, resp::Args args, resp::Output& output) {
  resp::Writer reply(output, identity.protocol);
  if (set_name(identity, args[2], reply)) reply.ok();
}

void client_no_evict(Identity& identity, resp::Args args, resp::Output& output) {
  resp::Writer reply(output, identity.protocol);
  const bool on = resp::is_word(args[2], "on");
  if (!on && !resp::is_word(args[2], "off")) return reply.error("ERR syntax error");
  identity.no_evict = on;
  reply.ok();
}

void client_getname(const Identity& identity, resp::Output& output) {
  resp::Writer reply(output, identity.protocol);
  identity.name.empty() ? reply.null() : reply.bulk(identity.name);
}

void client_setinfo(Identity& identity, resp::Args args, resp::Output& output) {
  resp::Writer reply(output, identity.protocol);
  const bool is_name = resp::is_word(args[2], "lib-name");
  if (!is_name && !resp::is_word(args[2], "lib-ver")) {
    return reply.error(fmt::format("ERR Unrecognized option '{}'", quotable(args[2])));
  }
  if (!is_one_word(args[3])) {
    return reply.error(
        fmt::format("ERR {} cannot contain spaces, newlines or special characters.", args[2]));
  }
  (is_name ? identity.library_name : identity.library_version) = args[3];
  reply.ok();
}

// Goes by the words before it, so that a malformed request hides its password too.
bool is_secret(const commands::Command& command, resp::Args args, size_t position) {
  const auto follows = [&](size_t distance, std::string_view word) {
    return position >= distance && resp::is_word(args[position - distance], word);
  };
  if (command.name == "auth") return position > 0;
  if (command.name == "hello") return follows(1, "auth") || follows(2, "auth");
  return command.name == "config|set" && (follows(1, "requirepass") || follows(1, "masterauth"));
}

bool is_http(resp::Args args) {
  return resp::is_word(args[0], "post") || resp::is_word(args[0], "host:");
}

}  // namespace stele::connection
