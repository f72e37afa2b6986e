// CLIENT LIST, INFO and KILL, apart from finding the clients.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/connection/identity.h"

namespace stele::connection {

// One line, with its newline. Nothing that a client chose can break the line or add a field.
std::string describe(const ClientReport& report, int64_t now_ns);

// Which clients a CLIENT LIST or CLIENT KILL means. A plain value, safe to hand to other threads.
struct ClientFilter {
  enum class Type { kAny, kNormal, kPubSub, kPrimary, kNobody };

  Type type = Type::kAny;
  std::vector<uint64_t> ids;  // sorted; empty: any
  std::optional<std::string> address;
  std::optional<std::string> local_address;
  std::optional<std::string> user;
  std::optional<uint64_t> spared_id;  // SKIPME
  bool by_address_alone = false;      // CLIENT KILL's first form, which has its own replies

  bool matches(const ClientReport& report) const;
};

// These write the error reply if they give nothing.
std::optional<ClientFilter> parse_client_list(resp::Args args, resp::Writer reply);
std::optional<ClientFilter> parse_client_kill(resp::Args args, uint64_t own_id,
                                              const acl::Users& users, resp::Writer reply);

void reply_to_client_kill(const ClientFilter& filter, size_t killed, resp::Writer reply);

}  // namespace stele::connection
