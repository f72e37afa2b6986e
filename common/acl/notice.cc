#include "common/acl/notice.h"

#include <algorithm>

#include "common/resp/reply_parser.h"
#include "common/resp/writer.h"

namespace stele::acl {
namespace {

constexpr size_t kUserElements = 5;

void write_user(resp::Writer writer, const User& user) {
  writer.array(kUserElements);
  writer.bulk(user.name);
  writer.integer(user.serial);
  writer.boolean(user.enabled);
  writer.boolean(user.no_password);
  writer.array(user.rights.size());
  for (const Selector& selector : user.rights) {
    const std::vector<std::string> rules = selector.rules(Wording::kExact);
    writer.array(rules.size());
    for (const std::string& rule : rules) writer.bulk(rule);
  }
}

bool read_selector(resp::ReplyReader& reader, Selector& selector) {
  const std::optional<size_t> rules = reader.array();
  for (size_t i = 0; i < rules.value_or(0); ++i) {
    const std::string_view error = selector.apply(reader.bulk().value_or(""));
    if (!error.empty() && error != kUnknownCommandError) return false;
  }
  return rules.has_value();
}

// An array of the name alone stands for a user that has been removed.
bool read_change(std::string_view bytes, Notice& notice) {
  resp::ReplyReader reader(bytes);
  const size_t elements = reader.array().value_or(0);
  const std::optional<std::string_view> name = reader.bulk();
  if (!name) return false;
  if (elements == 1) return notice.removed.emplace_back(*name) != kDefaultUser;
  const auto serial = reader.integer();
  const auto enabled = reader.integer();
  const auto no_password = reader.integer();
  const size_t selectors = reader.array().value_or(0);
  if (!serial || !enabled || !no_password || selectors == 0) return false;
  User& user = notice.users.emplace_back(*name);
  user.serial = *serial;
  user.enabled = *enabled != 0;
  user.no_password = *no_password != 0;
  user.rights.clear();
  for (size_t i = 0; i < selectors; ++i) {
    if (!read_selector(reader, user.rights.emplace_back())) return false;
  }
  return true;
}

}  // namespace

bool Notice::changes(std::string_view name) const {
  return std::ranges::count(users, name, &User::name) > 0;
}

std::string format_changes(const Users& users, std::span<const std::string> names) {
  resp::Output output;
  resp::Writer writer(output, resp::Protocol::kResp2);
  writer.array(names.size());
  for (const std::string& name : names) {
    const UserRef user = users.find(name);
    user != nullptr ? write_user(writer, *user) : writer.words({name});
  }
  return output.take_string();
}

std::string format_notice(std::string_view own_user, bool in_use, std::string_view changes) {
  resp::Output output;
  resp::Writer writer(output, resp::Protocol::kResp2);
  writer.array(3);
  writer.bulk(own_user);
  writer.boolean(in_use);
  output.append(changes);
  return output.take_string();
}

std::optional<Notice> parse_notice(std::string_view bytes) {
  resp::ReplyReader reader(bytes);
  if (!reader.array()) return std::nullopt;
  const auto own_user = reader.bulk();
  const auto in_use = reader.integer();
  const auto changes = reader.array();
  if (!own_user || !in_use || !changes) return std::nullopt;
  Notice notice{.own_user = std::string(*own_user), .in_use = *in_use != 0};
  for (size_t i = 0; i < *changes; ++i) {
    if (!read_change(reader.raw_value().value_or(""), notice)) return std::nullopt;
  }
  return notice;
}

}  // namespace stele::acl
