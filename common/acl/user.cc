#include "common/acl/user.h"

#include <cassert>
#include <utility>

#include "common/acl/password.h"
#include "common/resp/inline_words.h"

namespace stele::acl {
namespace {

Selector new_selector(NewChannels channels) {
  return {.all_channels = channels == NewChannels::kAll};
}

std::string_view change_password(User& user, std::string_view rule) {
  const bool hashed = rule[0] == '#' || rule[0] == '!';
  const bool adds = rule[0] == '#' || rule[0] == '>';
  rule.remove_prefix(1);
  if (hashed && !is_password_hash(rule)) {
    return "The password hash must be exactly 64 characters and contain only lowercase hexadecimal "
           "characters";
  }
  const std::string hash = hashed ? std::string(rule) : hash_password(rule);
  if (adds) {
    if (!contains_hash(user.password_hashes, hash)) user.password_hashes.push_back(hash);
    user.no_password = false;
  } else if (std::erase(user.password_hashes, hash) == 0) {
    return "The password you are trying to remove from the user does not exist";
  }
  return {};
}

std::string_view add_selector(User& user, std::string_view rules, NewChannels channels) {
  std::string storage;
  std::vector<std::string_view> words;
  if (!resp::split_inline_words(rules, storage, words)) return kSyntaxError;
  Selector& selector = user.rights.emplace_back(new_selector(channels));
  for (const std::string_view word : words) {
    if (const std::string_view error = selector.apply(word); !error.empty()) return error;
  }
  return {};
}

std::string_view apply_user_rule(User& user, std::string_view rule, NewChannels channels) {
  const auto is = [rule](std::string_view word) { return resp::is_word(rule, word); };
  if (rule.empty()) return {};
  if (rule.find_first_of("><#!") == 0) return change_password(user, rule);
  if (rule.starts_with('(')) return add_selector(user, rule.substr(1, rule.size() - 2), channels);
  if (is("on") || is("off")) {
    user.enabled = is("on");
  } else if (is("sanitize-payload") || is("skip-sanitize-payload")) {
    user.sanitize = is("sanitize-payload") ? User::Sanitize::kYes : User::Sanitize::kSkip;
  } else if (is("nopass") || is("resetpass")) {
    user.no_password = is("nopass");
    user.password_hashes.clear();
  } else if (is("clearselectors")) {
    user.rights.resize(1);
  } else if (is("reset")) {
    User blank(user.name, channels);
    blank.sanitize = User::Sanitize::kYes;
    blank.serial = user.serial;
    user = std::move(blank);
  } else {
    return user.rights.front().apply(rule);
  }
  return {};
}

}  // namespace

User::User(std::string_view user_name, NewChannels channels)
    : name(user_name), rights{new_selector(channels)} {}

User User::make_default(std::string_view password) {
  User user(kDefaultUser, NewChannels::kAll);
  user.enabled = true;
  user.no_password = password.empty();
  if (!password.empty()) user.password_hashes = {hash_password(password)};
  user.rights.front().all_keys = true;
  user.rights.front().commands.set();
  return user;
}

std::optional<RuleError> User::apply(resp::Args rules, NewChannels channels) {
  // A selector may be spread over several arguments.
  std::vector<std::string> joined;
  for (size_t i = 0; i < rules.size(); ++i) {
    const std::string_view first = rules[i];
    std::string& rule = joined.emplace_back(first);
    while (first.starts_with('(') && !rule.ends_with(')')) {
      if (++i == rules.size()) return RuleError{std::string(first), {}};
      rule.append(" ").append(rules[i]);
    }
  }
  for (const std::string& rule : joined) {
    const std::string_view cause = apply_user_rule(*this, rule, channels);
    if (!cause.empty()) return RuleError{rule, cause};
  }
  return std::nullopt;
}

std::vector<std::string> User::flags() const {
  std::vector<std::string> names = {enabled ? "on" : "off"};
  if (no_password) names.emplace_back("nopass");
  if (sanitize == Sanitize::kYes) names.emplace_back("sanitize-payload");
  if (sanitize == Sanitize::kSkip) names.emplace_back("skip-sanitize-payload");
  return names;
}

std::string User::describe(Wording wording) const {
  assert(limits.empty());
  std::string text = "user " + name + " " + join_rules(flags());
  for (const std::string& hash : password_hashes) text.append(" #").append(hash);
  text.append(" ").append(join_rules(rights.front().rules(wording)));
  for (size_t i = 1; i < rights.size(); ++i) {
    text.append(" (").append(join_rules(rights[i].rules(wording))).append(")");
  }
  return text;
}

bool User::accepts_hash(std::string_view hash) const {
  return enabled && (no_password || contains_hash(password_hashes, hash));
}

}  // namespace stele::acl
