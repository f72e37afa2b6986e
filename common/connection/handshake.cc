#include "common/connection/handshake.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/acl/password.h"
#include "common/base/version.h"
#include "common/connection/words.h"
#include "common/protocol/databases.h"

namespace stele::connection {
namespace {

// This and set_name() write a reply only if they fail.
bool log_in(Identity& identity, Credentials given, const acl::Users& users, resp::Writer reply) {
  // First, so that the time taken does not tell which users exist.
  const std::string hash = acl::hash_password(given.password);
  if (acl::UserRef user = users.find(given.user); user != nullptr && user->accepts_hash(hash)) {
    identity.user = std::move(user);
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

Credentials credentials_of_auth(resp::Args args) {
  return {args.size() == 3 ? args[1] : acl::kDefaultUser, args.back()};
}

FailedLogin refuse_handshake(resp::Writer reply, std::string_view error) {
  reply.error(error);
  return std::nullopt;
}

}  // namespace

void log_out(Identity& identity, const acl::Users& users) {
  identity.user = users.default_user();
  identity.authenticated = identity.user->open();
}

FailedLogin auth(Identity& identity, resp::Args args, const acl::Users& users,
                 resp::Output& output) {
  resp::Writer reply(output, identity.protocol);
  if (args.size() > 3) return refuse_handshake(reply, "ERR syntax error");
  if (args.size() == 2 && users.default_user()->no_password) {
    return refuse_handshake(
        reply,
        "ERR AUTH <password> called without any password configured for the default user. Are you "
        "sure your configuration is correct?");
  }
  const Credentials given = credentials_of_auth(args);
  if (!log_in(identity, given, users, reply)) return given.user;
  reply.ok();
  return std::nullopt;
}

FailedLogin hello(Identity& identity, resp::Args args, const acl::Users& users,
                  resp::Output& output) {
  const resp::Writer reply(output, identity.protocol);
  resp::Protocol protocol = identity.protocol;
  if (args.size() > 1) {
    const auto version = resp::parse_integer(args[1]);
    if (!version)
      return refuse_handshake(reply, "ERR Protocol version is not an integer or out of range");
    if (*version < 2 || *version > 3)
      return refuse_handshake(reply, "NOPROTO unsupported protocol version");
    protocol = static_cast<resp::Protocol>(*version);
  }
  for (size_t i = 2; i < args.size();) {
    if (resp::is_word(args[i], "auth") && i + 2 < args.size()) {
      if (!log_in(identity, {args[i + 1], args[i + 2]}, users, reply)) return args[i + 1];
      i += 3;
    } else if (resp::is_word(args[i], "setname") && i + 1 < args.size()) {
      if (!set_name(identity, args[i + 1], reply)) return std::nullopt;
      i += 2;
    } else {
      return refuse_handshake(
          reply, fmt::format("ERR Syntax error in HELLO option '{}'", quotable(args[i])));
    }
  }
  if (!identity.authenticated) {
    return refuse_handshake(
        reply,
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
        "AUTH <user> <pass> option can be used to authenticate the client and select the RESP "
        "protocol version at the same time");
  }
  identity.protocol = protocol;
  write_greeting(identity, {output, protocol});
  return std::nullopt;
}

void reset(Identity& identity, const acl::Users& users, resp::Output& output) {
  identity.db = 0;
  identity.protocol = resp::Protocol::kResp2;
  log_out(identity, users);
  identity.name.clear();
  output.append("+RESET\r\n");
}

std::vector<Credentials> credentials_in(const commands::Command& command, resp::Args args) {
  std::vector<Credentials> all;
  if (command.name == "auth" && args.size() <= 3) all.push_back(credentials_of_auth(args));
  for (size_t i = 2; command.name == "hello" && i + 2 < args.size(); i += 2) {
    if (!resp::is_word(args[i], "auth")) continue;
    all.push_back({args[i + 1], args[i + 2]});
    ++i;
  }
  return all;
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
  if (command.name == "acl|setuser") return position > 1;
  if (command.name == "hello") return follows(1, "auth") || follows(2, "auth");
  return command.name == "config|set" &&
         (follows(1, "requirepass") || follows(1, "masterauth") || follows(1, "primaryauth") ||
          follows(1, "tls-key-file-pass") || follows(1, "tls-client-key-file-pass"));
}

bool is_http(resp::Args args) {
  return resp::is_word(args[0], "post") || resp::is_word(args[0], "host:");
}

}  // namespace stele::connection
