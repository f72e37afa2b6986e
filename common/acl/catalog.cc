#include "common/acl/catalog.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <vector>

#include "common/commands/table.h"

namespace stele::acl {
namespace {

struct LeftOutRow {
  std::string_view names;
  std::string_view categories;
};

constexpr LeftOutRow kLeftOutRows[] = {
    {"module module|help", "slow"},
    {"bgrewriteaof debug failover module|list module|load module|loadex module|unload",
     "admin slow dangerous"},
    {"migrate", "keyspace write slow dangerous"},
    {"pfdebug", "write hyperloglog admin slow dangerous"},
    {"pfselftest", "hyperloglog admin slow dangerous"},
    {"script|debug", "slow scripting"},
};

std::string_view take_name(std::string_view& names) {
  const std::string_view name = names.substr(0, names.find(' '));
  names.remove_prefix(std::min(names.size(), name.size() + 1));
  return name;
}

std::vector<CatalogEntry> make_catalog() {
  std::vector<CatalogEntry> entries;
  for (const commands::Command& command : commands::all_commands()) {
    entries.push_back({command.name, commands::categories_of(command), {}});
  }
  for (LeftOutRow row : kLeftOutRows) {
    commands::Categories all = 0;
    while (!row.categories.empty()) all |= commands::find_category(take_name(row.categories));
    while (!row.names.empty()) entries.push_back({take_name(row.names), all, {}});
  }
  assert(entries.size() < CommandSet().size());
  for (size_t id = 0; id < entries.size(); ++id) {
    const std::string_view name = entries[id].name;
    entries[id].family.set(id);
    std::ranges::find(entries, name.substr(0, name.find('|')), &CatalogEntry::name)->family.set(id);
  }
  return entries;
}

std::vector<Category> make_categories() {
  std::vector<Category> all;
  for (const std::string_view name : commands::kCategoryNames) {
    const commands::Categories bit = commands::find_category(name);
    Category& category = all.emplace_back(Category{name, {}, {}});
    for (size_t id = 0; id < catalog().size(); ++id) {
      if ((catalog()[id].categories & bit) == 0) continue;
      category.members.set(id);
      category.reach |= catalog()[id].family;
    }
  }
  return all;
}

}  // namespace

std::span<const CatalogEntry> catalog() {
  static const std::vector<CatalogEntry> kEntries = make_catalog();
  return kEntries;
}

std::optional<size_t> find_in_catalog(std::string_view name) {
  if (const commands::Command* command = commands::find_command(name)) return command->id;
  for (size_t id = commands::all_commands().size(); id < catalog().size(); ++id) {
    if (resp::is_word(name, catalog()[id].name)) return id;
  }
  return std::nullopt;
}

std::span<const Category> categories() {
  static const std::vector<Category> kCategories = make_categories();
  return kCategories;
}

const Category* find_category(std::string_view name) {
  const commands::Categories bit = commands::find_category(name);
  return bit != 0 ? &categories()[std::countr_zero(bit)] : nullptr;
}

}  // namespace stele::acl
