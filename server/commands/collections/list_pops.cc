// Commands that take from the ends of lists, waiting or not.
#include <algorithm>
#include <string>

#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"
#include "server/types/digits.h"
#include "server/types/list.h"

namespace stele::server {
namespace {

std::string_view pop_from(List::End end) { return end == List::End::kHead ? "lpop" : "rpop"; }
std::string_view push_to(List::End end) { return end == List::End::kHead ? "lpush" : "rpush"; }

void notify_list_pop(Call& call, Key key, List::End end) {
  call.notify_taken(Event::kList, pop_from(end), key);
}

void pop_element(Call& call, Key key, List::End end) {
  {
    const auto list = call.store.edit<List>(key, {pop_from(end), key.name});
    call.reply.bulk(list->at(end, 0));
    list->drop(end, 1);
  }
  notify_list_pop(call, key, end);
}

// `limit` is not zero.
void pop_elements(Call& call, Key key, List::End end, size_t limit) {
  {
    auto list = call.store.edit<List>(key);
    const size_t count = std::min(limit, list->size());
    list.describe({pop_from(end), key.name, Digits(static_cast<int64_t>(count)).view()});
    call.reply.array(count);
    list->walk(end, 0, [&, left = count](std::string_view element) mutable {
      call.reply.bulk(element);
      return --left > 0;
    });
    list->drop(end, count);
  }
  notify_list_pop(call, key, end);
}

template <List::End kEnd>
void pop_command(Call& call) {
  if (call.args.size() > 3) return fail_arity(call);
  const bool counted = call.args.size() == 3;
  int64_t count = 0;
  if (counted && !read_at_least(call, 2, 0, errors::kNotPositive, count)) return;
  const List* list = find_to_write<List>(call);
  if (list == nullptr) return;
  if (list->empty()) return counted ? call.reply.null_array() : call.reply.null();
  if (!counted) return pop_element(call, call.key(1), kEnd);
  count == 0 ? call.reply.array(0) : pop_elements(call, call.key(1), kEnd, count);
}

template <List::End kEnd>
void blocking_pop_command(Call& call) {
  int64_t timeout_ms = 0;
  if (!read_timeout_ms(call, call.args.size() - 1, timeout_ms)) return;
  const resp::Args keys = call.args.subspan(1, call.args.size() - 2);
  const auto key = find_key_to_pop(call, keys, Type::kList, timeout_ms);
  if (!key) return;
  call.reply.array(2);
  call.reply.bulk(key->name);
  pop_element(call, *key, kEnd);
}

template <bool kBlocks>
void lmpop_command(Call& call) {
  MultiPop pop;
  std::optional<int64_t> timeout_ms;
  if (!read_multi_pop(call, kBlocks ? 2 : 1, "left", "right", pop)) return;
  if (kBlocks && !read_timeout_ms(call, 1, timeout_ms.emplace())) return;
  const auto key = find_key_to_pop(call, pop.keys, Type::kList, timeout_ms);
  if (!key) return;
  call.reply.array(2);
  call.reply.bulk(key->name);
  pop_elements(call, *key, pop.first_side ? List::End::kHead : List::End::kTail, pop.count);
}

// A blocking form's timeout is its last argument.
void move_element(Call& call, List::End from, List::End to) {
  const bool blocks = call.command.has(commands::kBlocking);
  int64_t timeout_ms = 0;
  if (blocks && !read_timeout_ms(call, call.args.size() - 1, timeout_ms)) return;
  const List* source = find_to_write<List>(call);
  if (source == nullptr) return;
  if (source->empty()) {
    if (!blocks || call.nested) return call.reply.null();
    return call.engine.block(call, call.args.subspan(1, 1), Type::kList, timeout_ms);
  }
  if (find_to_write<List>(call, 2) == nullptr) return;

  const std::string element(source->at(from, 0));
  // Pushing first keeps a list that turns on itself alive, and so keeps its expiry.
  call.store.edit<List>(call.key(2), {push_to(to), call.args[2], element})->push(to, element);
  call.notify(Event::kList, push_to(to), call.key(2));
  call.store.edit<List>(call.key(1), {pop_from(from), call.args[1]})->drop(from, 1);
  notify_list_pop(call, call.key(1), from);
  call.reply.bulk(element);
}

bool read_list_end(Call& call, size_t position, List::End& end) {
  end = is_option(call, position, "left") ? List::End::kHead : List::End::kTail;
  return end == List::End::kHead || is_option(call, position, "right") ||
         fail(call, errors::kSyntax);
}

void lmove_command(Call& call) {
  List::End from{};
  List::End to{};
  if (read_list_end(call, 3, from) && read_list_end(call, 4, to)) move_element(call, from, to);
}

void rpoplpush_command(Call& call) { move_element(call, List::End::kTail, List::End::kHead); }

}  // namespace

void add_list_pop_commands(Registry& registry) {
  registry.add("lpop", pop_command<List::End::kHead>);
  registry.add("rpop", pop_command<List::End::kTail>);
  registry.add("blpop", blocking_pop_command<List::End::kHead>);
  registry.add("brpop", blocking_pop_command<List::End::kTail>);
  registry.add("lmpop", lmpop_command<false>);
  registry.add("blmpop", lmpop_command<true>);
  registry.add("lmove", lmove_command);
  registry.add("blmove", lmove_command);
  registry.add("rpoplpush", rpoplpush_command);
  registry.add("brpoplpush", rpoplpush_command);
}

}  // namespace stele::server
