// The messages of etcd's JSON gateway, as 3.4 and 3.5 have them. No I/O.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/cluster/coordinator.h"

namespace stele::cluster::gateway {

inline constexpr std::string_view kLoginPath = "/v3/auth/authenticate";
inline constexpr std::string_view kTransactionPath = "/v3/kv/txn";
inline constexpr std::string_view kWatchPath = "/v3/watch";

std::string login_request(std::string_view user, std::string_view password);
// Both branches end by reading all keys under `prefix`, which ends in '/'.
std::string transaction_request(const std::string& prefix, const Transaction& transaction);
std::string watch_request(const std::string& prefix);

struct Refusal {
  enum class Kind : uint8_t {
    kNeedsLogin,  // nothing was done, and with a new token it may be
    kDenied,      // likewise, but only if it had no token
    kLoginIsOff,
    kOfRequest,  // any member would say the same
    kOfMember,
  };

  Kind kind;
  std::string message;  // printable
};

struct TransactionReply {
  std::string etcd_id;  // of the cluster of members that answered
  Outcome outcome;
};

// Of a response whose status is not 200.
Refusal parse_refusal(unsigned status, std::string_view body);
// These two give nothing if the body is not such a reply.
std::optional<std::string> parse_token(std::string_view body);
std::optional<TransactionReply> parse_transaction_reply(const std::string& prefix,
                                                        std::string_view body);
// Of one line of a watch's response. Nothing if the watch goes on.
std::optional<Refusal> parse_watch_end(std::string_view line);

}  // namespace stele::cluster::gateway
