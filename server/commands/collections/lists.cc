// Commands that read lists, add to them, or change them in the middle.
#include <vector>

#include "common/base/ranks.h"
#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"
#include "server/types/list.h"

namespace stele::server {
namespace {

// Right for INT64_MIN too.
size_t list_distance(int64_t number) {
  return number < 0 ? 0 - static_cast<size_t>(number) : static_cast<size_t>(number);
}

// A negative number asks for work from the tail.
List::End list_end_by_sign(int64_t number) {
  return number < 0 ? List::End::kTail : List::End::kHead;
}

template <List::End kEnd, bool kOnlyExisting>
void push_command(Call& call) {
  const List* held = find_to_write<List>(call);
  if (held == nullptr) return;
  if (kOnlyExisting && held->empty()) return call.reply.integer(0);
  {
    const auto list = call.store.edit<List>(call.key(1), call.args);
    for (const std::string_view element : call.args.subspan(2)) list->push(kEnd, element);
    write_count(call, list->size());
  }
  call.notify(Event::kList, kEnd == List::End::kHead ? "lpush" : "rpush", call.key(1));
}

void llen_command(Call& call) {
  if (const List* list = find_to_read<List>(call)) write_count(call, list->size());
}

// `index` counts from the head, and is at least the size if there is no such element.
bool read_list_index(Call& call, const List& list, size_t& index) {
  int64_t given = 0;
  if (!read_integer(call, 2, given)) return false;
  index = given < 0 ? list.size() - list_distance(given) : list_distance(given);
  return true;
}

void lindex_command(Call& call) {
  const List* list = find_to_read<List>(call);
  size_t index = 0;
  if (list == nullptr || (!list->empty() && !read_list_index(call, *list, index))) return;
  index < list->size() ? call.reply.bulk(list->at(List::End::kHead, index)) : call.reply.null();
}

void lset_command(Call& call) {
  const List* list = find_to_write<List>(call);
  if (list == nullptr) return;
  if (list->empty()) return call.reply.error(errors::kNoSuchKey);
  size_t index = 0;
  if (!read_list_index(call, *list, index)) return;
  if (index >= list->size()) return call.reply.error("ERR index out of range");
  call.store.edit<List>(call.key(1), call.args)->replace(index, call.args[3]);
  call.notify(Event::kList, "lset", call.key(1));
  call.reply.ok();
}

void lrange_command(Call& call) {
  int64_t start = 0;
  int64_t stop = 0;
  if (!read_integer(call, 2, start) || !read_integer(call, 3, stop)) return;
  const List* list = find_to_read<List>(call);
  if (list == nullptr) return;
  Ranks range = Ranks::of_elements(start, stop, list->size());
  call.reply.array(range.count);
  if (range.count == 0) return;
  list->walk(List::End::kHead, range.first, [&](std::string_view element) {
    call.reply.bulk(element);
    return --range.count > 0;
  });
}

void ltrim_command(Call& call) {
  int64_t start = 0;
  int64_t stop = 0;
  if (!read_integer(call, 2, start) || !read_integer(call, 3, stop)) return;
  const List* held = find_to_write<List>(call);
  if (held == nullptr) return;
  if (held->empty()) return call.reply.ok();
  {
    const auto list = call.store.edit<List>(call.key(1), call.args);
    const Ranks kept = Ranks::of_elements(start, stop, list->size());
    list->drop(List::End::kTail, list->size() - kept.end());
    list->drop(List::End::kHead, kept.first);
  }
  call.notify_taken(Event::kList, "ltrim", call.key(1));
  call.reply.ok();
}

void linsert_command(Call& call) {
  const bool after = is_option(call, 2, "after");
  if (!after && !is_option(call, 2, "before")) return call.reply.error(errors::kSyntax);
  const List* held = find_to_write<List>(call);
  if (held == nullptr) return;
  if (held->empty()) return call.reply.integer(0);
  size_t pivot = 0;
  held->walk(List::End::kHead, 0, [&](std::string_view element) {
    if (element == call.args[3]) return false;
    ++pivot;
    return true;
  });
  if (pivot == held->size()) return call.reply.integer(-1);
  write_count(call, held->size() + 1);
  call.store.edit<List>(call.key(1), call.args)->insert(after ? pivot + 1 : pivot, call.args[4]);
  call.notify(Event::kList, "linsert", call.key(1));
}

void lrem_command(Call& call) {
  int64_t count = 0;
  if (!read_integer(call, 2, count)) return;
  const List* held = find_to_write<List>(call);
  if (held == nullptr) return;
  if (held->empty()) return call.reply.integer(0);
  size_t removed = 0;
  {
    auto list = call.store.edit<List>(call.key(1), call.args);
    const size_t limit = count == 0 ? list->size() : list_distance(count);
    removed = list->remove(list_end_by_sign(count), call.args[3], limit);
    if (removed == 0) list.unchanged();
  }
  if (removed > 0) call.notify_taken(Event::kList, "lrem", call.key(1));
  write_count(call, removed);
}

struct ListSearch {
  int64_t rank = 1;
  int64_t count = -1;    // negative: one match, and not in an array; zero: all
  int64_t max_seen = 0;  // zero: all
};

bool read_list_search(Call& call, ListSearch& search) {
  for (size_t i = 3; i < call.args.size(); i += 2) {
    if (is_option(call, i, "rank", 1)) {
      if (!read_integer(call, i + 1, search.rank)) return false;
      if (search.rank != 0) continue;
      return fail(call,
                  "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second "
                  "... or use negative to start from the end of the list");
    }
    if (is_option(call, i, "count", 1)) {
      if (!read_at_least(call, i + 1, 0, "ERR COUNT can't be negative", search.count)) return false;
    } else if (!is_option(call, i, "maxlen", 1)) {
      return fail(call, errors::kSyntax);
    } else if (!read_at_least(call, i + 1, 0, "ERR MAXLEN can't be negative", search.max_seen)) {
      return false;
    }
  }
  return true;
}

void lpos_command(Call& call) {
  ListSearch search;
  if (!read_list_search(call, search)) return;
  const List* list = find_to_read<List>(call);
  if (list == nullptr) return;
  const size_t wanted = search.count == 0 ? list->size() : list_distance(search.count);
  std::vector<size_t> found;
  size_t matches = 0;
  int64_t seen = 0;
  list->walk(list_end_by_sign(search.rank), 0, [&](std::string_view element) {
    if (element == call.args[2] && ++matches >= list_distance(search.rank)) {
      found.push_back(search.rank < 0 ? list->size() - 1 - seen : seen);
    }
    return ++seen != search.max_seen && found.size() < wanted;
  });
  if (search.count >= 0) {
    call.reply.array(found.size());
  } else if (found.empty()) {
    call.reply.null();
  }
  for (const size_t index : found) write_count(call, index);
}

}  // namespace

void add_list_commands(Registry& registry) {
  registry.add("lpush", push_command<List::End::kHead, false>);
  registry.add("rpush", push_command<List::End::kTail, false>);
  registry.add("lpushx", push_command<List::End::kHead, true>);
  registry.add("rpushx", push_command<List::End::kTail, true>);
  registry.add("llen", llen_command);
  registry.add("lindex", lindex_command);
  registry.add("lset", lset_command);
  registry.add("lrange", lrange_command);
  registry.add("ltrim", ltrim_command);
  registry.add("linsert", linsert_command);
  registry.add("lrem", lrem_command);
  registry.add("lpos", lpos_command);
}

}  // namespace stele::server
