#include "common/acl/selector.h"

#include <algorithm>
#include <tuple>

#include "common/resp/text.h"

namespace stele::acl {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

std::string_view add_key_pattern(Selector& selector, std::string_view rule) {
  if (selector.all_keys) {
    return "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not "
           "have any effect. Try 'resetkeys' to start with an empty list of patterns";
  }
  const size_t tilde = std::min(rule.find('~'), rule.size());
  const std::string letters = tilde == 0 ? "RW" : resp::to_upper(rule.substr(1, tilde - 1));
  const std::string_view glob = rule.substr(std::min(tilde + 1, rule.size()));
  const bool both = letters == "RW" || letters == "WR";
  if ((!both && letters != "R" && letters != "W") || !is_one_token(glob)) return kSyntaxError;

  const uint8_t access = both ? kMayRead | kMayWrite : letters == "R" ? kMayRead : kMayWrite;
  const auto same = std::ranges::find(selector.keys, glob, &KeyPattern::glob);
  if (same == selector.keys.end()) {
    selector.keys.emplace_back(glob, access);
  } else {
    same->access |= access;
  }
  return {};
}

std::string_view add_channel_pattern(Selector& selector, std::string_view glob) {
  if (selector.all_channels) {
    return "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does "
           "not have any effect. Try 'resetchannels' to start with an empty list of channels";
  }
  if (!is_one_token(glob)) return kSyntaxError;
  if (std::ranges::count(selector.channels, glob) == 0) selector.channels.emplace_back(glob);
  return {};
}

void set_commands(CommandSet& commands, const CommandSet& named, bool allowed) {
  commands = allowed ? commands | named : commands & ~named;
}

void change_commands(Selector& selector, const CommandSet& named, bool allowed) {
  set_commands(selector.commands, named, allowed);
  std::erase_if(selector.first_arguments, [&](const auto& entry) { return named[entry.first]; });
}

// `name` is a command, a bar, and a word that is none of its subcommands.
std::string_view allow_first_argument(Selector& selector, std::string_view name) {
  const size_t bar = name.rfind('|');
  const std::optional<size_t> id = find_in_catalog(name.substr(0, bar));
  const std::string_view word = name.substr(bar + 1);
  if (!id) return kUnknownCommandError;
  if (name.find('|') != bar) return "Allowing first-arg of a subcommand is not supported";
  if (word.empty()) return kSyntaxError;
  if (catalog()[*id].family.count() > 1) return kUnknownCommandError;
  std::vector<std::string>& words = selector.first_arguments[*id];
  if (std::ranges::count(words, resp::to_upper(word), resp::to_upper) == 0)
    words.emplace_back(word);
  return {};
}

std::string_view apply_command_rule(Selector& selector, bool allowed, std::string_view name) {
  if (resp::is_word(name, "@all")) {
    change_commands(selector, ~CommandSet(), allowed);
  } else if (name.starts_with('@')) {
    const Category* category = find_category(name.substr(1));
    if (category == nullptr) return kUnknownCommandError;
    change_commands(selector, category->reach, allowed);
  } else if (const std::optional<size_t> id = find_in_catalog(name)) {
    change_commands(selector, catalog()[*id].family, allowed);
  } else {
    const bool has_argument = allowed && name.find('|') != kNowhere;
    return has_argument ? allow_first_argument(selector, name) : kUnknownCommandError;
  }
  return {};
}

// Of the categories that lie mostly within `wanted`, the one with the fewest members outside it,
// and then the most inside. Null if there is none.
const Category* best_fit(const CommandSet& wanted) {
  const Category* best = nullptr;
  std::tuple<ptrdiff_t, ptrdiff_t> best_rank;
  for (const Category& category : categories()) {
    const auto inside = static_cast<ptrdiff_t>((category.members & wanted).count());
    const auto outside = static_cast<ptrdiff_t>(category.members.count()) - inside;
    const std::tuple rank(outside, -inside);
    if (inside <= outside || (best != nullptr && rank >= best_rank)) continue;
    best = &category;
    best_rank = rank;
  }
  return best;
}

std::string signed_rule(bool allowed, std::string_view mark, std::string_view name) {
  return std::string(allowed ? "+" : "-").append(mark).append(name);
}

}  // namespace

bool is_one_token(std::string_view text) {
  using std::string_view_literals::operator""sv;
  return text.find_first_of(" \t\n\v\f\r\0"sv) == kNowhere;
}

std::string_view Selector::apply(std::string_view rule) {
  const auto is = [rule](std::string_view word) { return resp::is_word(rule, word); };
  if (is("allkeys") || is("~*") || is("resetkeys")) {
    all_keys = !is("resetkeys");
    keys.clear();
    return {};
  }
  if (is("allchannels") || is("&*") || is("resetchannels")) {
    all_channels = !is("resetchannels");
    channels.clear();
    return {};
  }
  if (is("allcommands") || is("nocommands"))
    return apply_command_rule(*this, is("allcommands"), "@all");
  if (rule.starts_with('~') || rule.starts_with('%')) return add_key_pattern(*this, rule);
  if (rule.starts_with('&')) return add_channel_pattern(*this, rule.substr(1));
  if (rule.starts_with('+') || rule.starts_with('-'))
    return apply_command_rule(*this, rule[0] == '+', rule.substr(1));
  return kSyntaxError;
}

// Redis 7.0 forgets the rules that it was given, and finds short ones again: categories for as long
// as they help, and then single commands for what is still wrong.
std::vector<std::string> Selector::command_rules() const {
  const bool from_all = commands[commands.size() - 1];
  std::vector<std::string> found = {signed_rule(from_all, "@", "all")};
  CommandSet so_far = from_all ? ~CommandSet() : CommandSet();
  CommandSet to_change = commands ^ so_far;
  while (const Category* category = best_fit(to_change)) {
    found.push_back(signed_rule(!from_all, "@", category->name));
    set_commands(so_far, category->reach, !from_all);
    to_change &= ~category->reach;
  }
  for (size_t id = 0; id < catalog().size(); ++id) {
    const CatalogEntry& entry = catalog()[id];
    if (so_far[id] != commands[id]) {
      found.push_back(signed_rule(commands[id], "", entry.name));
      set_commands(so_far, entry.family, commands[id]);
    }
    const auto words = first_arguments.find(id);
    if (commands[id] || words == first_arguments.end()) continue;
    for (const std::string& word : words->second) {
      found.push_back(signed_rule(true, "", entry.name).append("|").append(word));
    }
  }
  return found;
}

std::vector<std::string> Selector::key_rules(Wording wording) const {
  if (all_keys) return {"~*"};
  std::vector<std::string> found;
  for (const KeyPattern& pattern : keys) {
    const char* both = wording == Wording::kExact && pattern.glob() == "*" ? "%RW~" : "~";
    const char* mark = pattern.access == kMayRead ? "%R~" : "%W~";
    found.push_back((pattern.access == (kMayRead | kMayWrite) ? both : mark) + pattern.glob());
  }
  return found;
}

std::vector<std::string> Selector::channel_rules() const {
  if (all_channels) return {"&*"};
  std::vector<std::string> found;
  found.reserve(channels.size());
  for (const std::string& glob : channels) found.push_back("&" + glob);
  return found;
}

std::vector<std::string> Selector::rules(Wording wording) const {
  std::vector<std::string> found = key_rules(wording);
  if (!all_channels) found.emplace_back("resetchannels");
  for (const std::vector<std::string>& more : {channel_rules(), command_rules()}) {
    found.insert(found.end(), more.begin(), more.end());
  }
  return found;
}

bool Selector::reads_every_key() const {
  return all_keys || std::ranges::any_of(keys, [](const KeyPattern& pattern) {
           return pattern.glob() == "*" && (pattern.access & kMayRead) != 0;
         });
}

std::string join_rules(const std::vector<std::string>& rules) {
  std::string text;
  for (const std::string& rule : rules) text.append(text.empty() ? "" : " ").append(rule);
  return text;
}

}  // namespace stele::acl
