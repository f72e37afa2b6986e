#include "common/commands/categories.h"

#include "common/commands/by_name.h"

namespace stele::commands {
namespace {

constexpr Categories category_named(std::string_view name) {
  for (size_t i = 0; i < kCategoryNames.size(); ++i) {
    if (resp::is_word(name, kCategoryNames[i])) return Categories{1} << i;
  }
  return 0;
}

consteval Categories category(std::string_view name) {
  return category_named(name) != 0 ? category_named(name) : throw "no such category";
}

struct CategoryRow {
  std::string_view names;
  Categories categories;
};

// In place of the category of their group.
constexpr CategoryRow kOwnCategories[] = {
    {"dbsize", category("keyspace")},
    {"flushall flushdb keys restore restore-asking swapdb",
     category("keyspace") | category("dangerous")},
    {"sort sort_ro",
     category("set") | category("sortedset") | category("list") | category("dangerous")},
    {"info", category("dangerous")},
    {"lastsave role", category("admin") | category("dangerous")},
    {"asking readonly readwrite wait command command|count command|docs command|getkeys "
     "command|getkeysandflags command|help command|info command|list",
     category("connection")},
};

Categories category_of_group(const Command& command) {
  if (!command.subcommands.empty()) return 0;
  if (command.group == "generic") return category("keyspace");
  if (command.group == "sorted-set") return category("sortedset");
  if (command.group == "transactions") return category("transaction");
  // That one follows from the flag, which PUBSUB HELP lacks.
  return command.group == "pubsub" ? 0 : category_named(command.group);
}

}  // namespace

Categories find_category(std::string_view name) { return category_named(name); }

Categories categories_of(const Command& command) {
  const CategoryRow* own = row_for<kOwnCategories>(command);
  Categories all = own != nullptr ? own->categories : category_of_group(command);
  if (command.has(kWrite)) all |= category("write");
  if (command.has(kReadOnly) && (all & category("scripting")) == 0) all |= category("read");
  if (command.has(kAdmin)) all |= category("admin") | category("dangerous");
  if (command.has(kPubSub)) all |= category("pubsub");
  if (command.has(kBlocking)) all |= category("blocking");
  return all | (command.has(kFast) ? category("fast") : category("slow"));
}

}  // namespace stele::commands
