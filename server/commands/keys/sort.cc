// SORT and SORT_RO. ALPHA compares bytes, as Redis does in the C locale.
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <compare>
#include <cstdlib>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "common/protocol/slots.h"
#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"
#include "server/types/hash.h"
#include "server/types/list.h"
#include "server/types/partial_sort.h"
#include "server/types/set.h"
#include "server/types/sorted_set.h"

namespace stele::server {
namespace {

// Redis searches patterns, and collates, with C's string functions.

// What BY or GET names for an element: the element itself ("#"), a string ("prefix*suffix"), a
// field of a hash ("prefix*suffix->field"), or nothing.
struct SortPattern {
  explicit SortPattern(std::string_view text) {
    const std::string_view searched = up_to_nul(text);
    const size_t star = searched.find('*');
    is_element = searched == "#";
    reads_keys = star != std::string_view::npos;
    if (!reads_keys) return;
    prefix = text.substr(0, star);
    const size_t arrow = searched.find("->", star);
    const bool has_field = arrow != std::string_view::npos && arrow + 2 < searched.size();
    if (has_field) field = text.substr(arrow + 2);
    suffix = text.substr(star + 1, has_field ? arrow - star - 1 : std::string_view::npos);
  }

  // The slot of all its keys, if the prefix holds a whole hash tag. Unlike in a glob pattern, no
  // other character is special.
  std::optional<uint16_t> slot() const {
    const size_t open = prefix.find('{');
    const size_t close = prefix.find('}', open);
    if (close == std::string_view::npos || close == open + 1) return std::nullopt;
    return protocol::slot_of(prefix);
  }

  bool is_element;
  bool reads_keys;
  std::string_view prefix;
  std::string_view suffix;
  std::string_view field;  // empty for a string
};

struct SortOptions {
  bool sorts = true;  // false: the elements keep their order
  bool descending = false;
  bool alpha = false;
  int64_t offset = 0;
  int64_t limit = -1;
  std::optional<SortPattern> by;  // one that reads keys, and only if `sorts`
  std::vector<SortPattern> gets;  // never empty
  std::optional<Key> target;

  Ranks ranks_among(size_t size) const {
    const size_t first = std::min<size_t>(std::max<int64_t>(offset, 0), size);
    return {first, limit < 0 ? size - first : std::min<size_t>(limit, size - first)};
  }
};

// Which keys a pattern names depends on the data, so the user must have the right to read any.
bool check_may_look_up(Call& call, std::string_view option) {
  const auto may = [&](const acl::User& user) {
    return acl::may_look_up_keys(user, call.command, call.args);
  };
  return call.client.all_users(may) ||
         fail(call, fmt::format("ERR {} option of SORT denied due to insufficient ACL permissions.",
                                option));
}

bool read_sort_options(Call& call, SortOptions& options) {
  for (size_t i = 2; i < call.args.size(); ++i) {
    if (is_option(call, i, "asc") || is_option(call, i, "desc")) {
      options.descending = is_option(call, i, "desc");
    } else if (is_option(call, i, "alpha")) {
      options.alpha = true;
    } else if (is_option(call, i, "limit", 2)) {
      if (!read_integer(call, ++i, options.offset)) return false;
      if (!read_integer(call, ++i, options.limit)) return false;
    } else if (is_option(call, i, "store", 1) && call.command.has(commands::kWrite)) {
      options.target = call.key(++i);
    } else if (is_option(call, i, "by", 1)) {
      options.sorts &= options.by.emplace(call.args[++i]).reads_keys;
      if (options.by->reads_keys && !check_may_look_up(call, "BY")) return false;
    } else if (is_option(call, i, "get", 1)) {
      if (!check_may_look_up(call, "GET")) return false;
      options.gets.emplace_back(call.args[++i]);
    } else {
      return fail(call, errors::kSyntax);
    }
  }
  if (!options.sorts) options.by.reset();
  if (options.gets.empty()) options.gets.emplace_back("#");
  return true;
}

// Keys on another shard would pass for missing ones.
bool check_pattern_is_local(Call& call, const SortPattern& pattern, std::string_view option) {
  const protocol::SlotSet& slots = call.engine.config().slots;
  if (!pattern.reads_keys || slots.all()) return true;
  const std::optional<uint16_t> slot = pattern.slot();
  if (slot && slots.test(*slot)) return true;
  if (slot) {
    return fail(call, fmt::format("ERR the {} pattern's keys are in slot {}, and this server owns "
                                  "only slots {}",
                                  option, *slot, protocol::format_slots(slots)));
  }
  return fail(call, fmt::format("ERR the {} pattern would see only one shard, with slots {}; give "
                                "it a {{hash tag}} before its *",
                                option, protocol::format_slots(slots)));
}

// Looks up what patterns name. The views last as long as this does, if no key is written meanwhile.
class SortLookups {
 public:
  explicit SortLookups(Call& call) : store_(call.store), db_(call.db()) {}

  std::optional<std::string_view> find(const SortPattern& pattern, std::string_view element) {
    if (pattern.is_element) return element;
    if (!pattern.reads_keys) return std::nullopt;
    name_.assign(pattern.prefix).append(element).append(pattern.suffix);
    const Entry* entry = store_.find({db_, name_}, Lookup::kRead);
    const Type type = pattern.field.empty() ? Type::kString : Type::kHash;
    if (entry == nullptr || entry->type() != type) return std::nullopt;
    if (type == Type::kHash) return HashView(entry).find(pattern.field);
    if (entry->blob() == nullptr) return store_.string(*entry).flat(name_);
    std::string& joined = joined_[entry];
    return joined.empty() ? store_.string(*entry).flat(joined) : std::string_view(joined);
  }

 private:
  Store& store_;
  int db_;
  std::string name_;
  // Strings that lie in pieces. Each is copied once, however many elements name it.
  std::unordered_map<const Entry*, std::string> joined_;
};

struct SortItem {
  std::string_view element;
  // Items are ordered by these two. Under ALPHA, `number` puts those with no weight first.
  double number = 0;
  std::string_view text = {};
  size_t position = 0;
};

// The elements of the key. They are views, but for a set's members, which it only lends.
struct SortInput {
  std::vector<SortItem> items;
  std::deque<std::string> members;
  Ranks wanted;  // among the items
};

// If nothing is to be sorted, no more of a list or a sorted set is loaded than is wanted.
void load_sort_input(const Entry& entry, const SortOptions& options, SortInput& input) {
  const auto add = [&](std::string_view element) { input.items.push_back({element}); };
  const auto plan = [&](size_t size, bool whole) {
    const Ranks wanted = options.ranks_among(size);
    input.wanted = whole ? wanted : Ranks{0, wanted.count};
    const Ranks loaded = whole ? Ranks{0, size} : wanted;
    input.items.reserve(loaded.count);
    return loaded;
  };
  const bool backwards = !options.sorts && options.descending;
  if (entry.type() == Type::kSet) {
    const Set& set = entry.as<Set>();
    plan(set.size(), true);
    scan_all(set, [&](std::string_view member) { add(input.members.emplace_back(member)); });
  } else if (entry.type() == Type::kList) {
    const List& list = entry.as<List>();
    const Ranks loaded = plan(list.size(), options.sorts);
    if (loaded.count == 0) return;
    list.walk(backwards ? List::End::kTail : List::End::kHead, loaded.first,
              [&](std::string_view element) {
                add(element);
                return input.items.size() < loaded.count;
              });
  } else {
    const SortedSet& set = entry.as<SortedSet>();
    Ranks loaded = plan(set.size(), options.sorts);
    if (backwards) loaded.first = set.size() - loaded.end();
    set.order().visit(loaded, backwards, [&](Scored member) { add(member.name); });
  }
}

// Whatever strtod() takes without leaving its range, so the empty string is zero.
std::optional<double> parse_sort_weight(std::string_view text, std::string& scratch) {
  if (const auto integer = resp::parse_integer(text)) return static_cast<double>(*integer);
  char* end = nullptr;
  errno = 0;
  const double weight = std::strtod(scratch.assign(text).c_str(), &end);
  if (*end != '\0' || errno == ERANGE || std::isnan(weight)) return std::nullopt;
  return weight;
}

// False if a weight is no number. The rest are looked up even so, and counted, as in Redis.
bool weigh_sort_items(std::span<SortItem> items, const SortOptions& options, SortLookups& lookups) {
  bool valid = true;
  std::string scratch;
  for (SortItem& item : items) {
    item.position = &item - items.data();
    const auto weight = options.by ? lookups.find(*options.by, item.element) : item.element;
    if (!options.alpha) {
      const auto number = weight ? parse_sort_weight(*weight, scratch) : 0.0;
      valid &= number.has_value();
      item.number = number.value_or(0);
      item.text = item.element;
    } else if (weight) {
      item.number = 1;
      item.text = options.target ? *weight : up_to_nul(*weight);
    }
  }
  return valid;
}

void order_sort_items(SortInput& input, const SortOptions& options) {
  // Redis keeps ties in their order, unless it has both a BY and a LIMIT that cuts something.
  const bool stable = !options.by || input.wanted.count == input.items.size();
  sort_range(std::span(input.items), input.wanted, [&](const SortItem& a, const SortItem& b) {
    std::partial_ordering order = a.number <=> b.number;
    if (order == 0) order = a.text <=> b.text;
    if (order == 0 && stable) return std::partial_ordering(a.position <=> b.position);
    return options.descending ? 0 <=> order : order;
  });
}

void deliver_sort_items(Call& call, std::span<const SortItem> items, const SortOptions& options,
                        SortLookups& lookups) {
  const auto for_each_value = [&](auto visit) {
    for (const SortItem& item : items) {
      for (const SortPattern& pattern : options.gets) visit(lookups.find(pattern, item.element));
    }
  };
  if (options.target) {
    auto list = std::make_unique<List>();
    for_each_value([&](auto value) { list->push(List::End::kTail, value.value_or("")); });
    return store_result(call, *options.target, std::move(list), Event::kList, "sortstore");
  }
  call.reply.array(items.size() * options.gets.size());
  for_each_value([&](auto value) { value ? call.reply.bulk(*value) : call.reply.null(); });
}

// False if the entry is of a type that cannot be sorted.
bool prepare_to_sort(Call& call, const Entry& entry, SortOptions& options) {
  if (entry.type() == Type::kSet) {
    // A set has no order of its own, and what is stored or given to a script must be repeatable.
    if (!options.sorts && (options.target || call.engine.gate().running())) {
      options.sorts = options.alpha = true;
    }
    return true;
  }
  if (entry.type() != Type::kSortedSet) return entry.type() == Type::kList;
  if (entry.as<SortedSet>().small()) {
    // Redis takes it out of its compact form, which shows afterwards.
    auto set = call.store.edit<SortedSet>(call.key(1));
    set->become_large();
    set.unchanged();
  }
  return true;
}

void sort_command(Call& call) {
  SortOptions options;
  if (!read_sort_options(call, options)) return;
  if (options.by && !check_pattern_is_local(call, *options.by, "BY")) return;
  for (const SortPattern& pattern : options.gets) {
    if (!check_pattern_is_local(call, pattern, "GET")) return;
  }

  SortInput input;
  if (const Entry* entry = call.store.find(call.key(1), Lookup::kRead)) {
    if (!prepare_to_sort(call, *entry, options)) return call.reply.error(errors::kWrongType);
    load_sort_input(*entry, options, input);
  }
  SortLookups lookups(call);
  if (options.sorts) {
    if (!weigh_sort_items(input.items, options, lookups)) {
      return call.reply.error("ERR One or more scores can't be converted into double");
    }
    order_sort_items(input, options);
  }
  deliver_sort_items(call, std::span(input.items).subspan(input.wanted.first, input.wanted.count),
                     options, lookups);
}

}  // namespace

void add_sort_commands(Registry& registry) {
  registry.add("sort", sort_command);
  registry.add("sort_ro", sort_command);
}

}  // namespace stele::server
