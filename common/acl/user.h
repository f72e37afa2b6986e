// A user: how to log in as it, and what it may do. A plain value.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/acl/selector.h"
#include "common/resp/text.h"

namespace stele::acl {

inline constexpr std::string_view kDefaultUser = "default";

// The user's own selector, and then those that were given in parentheses.
using Rights = std::vector<Selector>;

// The setting acl-pubsub-default: what a new selector starts with.
enum class NewChannels : uint8_t { kNone, kAll };

struct RuleError {
  std::string rule;        // which may hold a password
  std::string_view cause;  // empty if `rule` opens a selector that nothing closes
};

struct User {
  enum class Sanitize : uint8_t { kUnsaid, kYes, kSkip };  // only described: Stele always does

  // One that is off, and may do nothing.
  explicit User(std::string_view user_name, NewChannels channels = NewChannels::kNone);
  // The default user as a program starts with it. An empty password is none.
  static User make_default(std::string_view password);

  // As ACL SETUSER takes them. It stops at the first error, so apply them to a copy.
  std::optional<RuleError> apply(resp::Args rules, NewChannels channels);

  std::vector<std::string> flags() const;
  // "user", the name and the rules.
  std::string describe(Wording wording = Wording::kRedis) const;

  bool accepts_hash(std::string_view hash) const;
  // Whether a connection is logged in as it without a word, if it is the default user.
  bool open() const { return enabled && no_password; }

  std::string name;
  bool enabled = false;
  bool no_password = false;  // any will do
  Sanitize sanitize = Sanitize::kUnsaid;
  std::vector<std::string> password_hashes;
  Rights rights;
  // Only in a proxy, whose servers may disagree. A request must be within each of these too.
  std::vector<Rights> limits;
  // Tells it from an earlier user of the same name, also across a restart.
  int64_t serial = 0;
};

}  // namespace stele::acl
