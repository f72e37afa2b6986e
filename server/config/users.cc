#include "server/config/users.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/acl/file.h"
#include "common/resp/inline_words.h"
#include "common/settings/file.h"
#include "common/settings/parse.h"

namespace stele::server {
namespace {

bool defines(const std::vector<acl::User>& users, std::string_view name) {
  return std::ranges::count(users, name, &acl::User::name) > 0;
}

std::vector<acl::User> users_of_lines(const AclConfig& config) {
  std::vector<acl::User> users;
  for (const AclConfig::Line& line : config.lines) {
    std::vector<std::string_view> rules(line.words.begin(), line.words.end());
    // A variable holds the whole line as one word, and a flag may.
    std::string storage;
    if (rules.size() == 1) {
      rules.clear();
      if (!resp::split_inline_words(line.words.front(), storage, rules) || rules.empty())
        throw settings::Error(line.origin, "expected a name and rules, with any quotes closed");
    }
    const std::string_view name = rules.front();
    if (!acl::is_one_token(name)) throw settings::Error(line.origin, "a user's name has no spaces");
    if (defines(users, name))
      throw settings::Error(line.origin, fmt::format("the user '{}' is defined twice", name));
    // As in Redis, where this one exists already.
    rules.front() = name == acl::kDefaultUser ? "reset" : "";
    const auto error =
        users.emplace_back(name, config.new_channels).apply(rules, config.new_channels);
    if (error) throw settings::Error(line.origin, acl::describe_safely(*error));
  }
  return users;
}

}  // namespace

std::vector<acl::User> configured_users(const Config& config) {
  const AclConfig& given = config.acl;
  if (!given.file.empty() && !given.lines.empty()) {
    throw settings::Error("users are defined both by user lines and by an aclfile",
                          "keep one of the two");
  }
  std::vector<acl::User> users =
      given.file.empty() ? users_of_lines(given) : read_acl_file(given.file, given.new_channels);
  if (!defines(users, acl::kDefaultUser))
    users.push_back(acl::User::make_default(config.connections.requirepass));
  return users;
}

std::vector<acl::User> read_acl_file(const std::string& path, acl::NewChannels channels) {
  std::string text;
  try {
    text = settings::read_text(path);
  } catch (const settings::Error& error) {
    throw settings::Error(fmt::format("Error loading ACLs, opening file '{}'", path), error.what());
  }
  acl::ParsedUsers parsed = acl::parse_users(text, path, channels);
  if (parsed.errors.empty()) return std::move(parsed.users);
  throw settings::Error(
      parsed.errors +
      "WARNING: ACL errors detected, no change to the previously active ACL rules "
      "was performed");
}

}  // namespace stele::server
