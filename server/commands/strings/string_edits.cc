// Commands that change a string in place. Opening an edit takes the string off the one-sided path,
// so each of them is sure to succeed before it does.
#include <cmath>

#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/numbers.h"
#include "server/commands/registry.h"
#include "server/types/digits.h"

namespace stele::server {
namespace {

void write_into_text(Call& call, size_t offset, std::string_view bytes) {
  if (offset + bytes.size() > max_string_bytes(call)) {
    return call.reply.error("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
  }
  {
    const auto text = call.store.edit<Text>(call.key(1), call.args);
    extend_text(*text, offset + bytes.size());
    bytes.copy(text->bytes.data() + offset, bytes.size());
    write_count(call, text->bytes.size());
  }
  call.notify(Event::kString, call.command.name, call.key(1));
}

void append_command(Call& call) {
  const Entry* entry = nullptr;
  if (!find_string(call, 1, Lookup::kWrite, entry)) return;
  write_into_text(call, entry != nullptr ? call.store.string(*entry).size() : 0, call.args[2]);
}

void setrange_command(Call& call) {
  int64_t offset = 0;
  const Entry* entry = nullptr;
  if (!read_integer(call, 2, offset)) return;
  if (offset < 0) return call.reply.error("ERR offset is out of range");
  if (!find_string(call, 1, Lookup::kWrite, entry)) return;
  if (!call.args[3].empty()) return write_into_text(call, offset, call.args[3]);
  write_count(call, entry != nullptr ? call.store.string(*entry).size() : 0);
}

// The text of the number at the key. A string too long to be one is cut to just over `max_bytes`.
bool find_number_text(Call& call, size_t max_bytes, std::string& scratch, std::string_view& text) {
  const Entry* entry = nullptr;
  if (!find_string(call, 1, Lookup::kWrite, entry)) return false;
  text = entry != nullptr ? call.store.string(*entry).flat(scratch, 0, max_bytes + 1) : "0";
  return true;
}

void add_to_string(Call& call, int64_t increment) {
  std::string scratch;
  std::string_view text;
  if (!find_number_text(call, Digits::kMaxBytes, scratch, text)) return;
  const auto value = resp::parse_integer(text);
  if (!value) return call.reply.error(errors::kNotInteger);
  const auto sum = checked_sum(*value, increment);
  if (!sum) return call.reply.error(errors::kOverflow);
  call.store.edit<Text>(call.key(1), call.args)->bytes = Digits(*sum).view();
  call.notify(Event::kString, "incrby", call.key(1));
  call.reply.integer(*sum);
}

void incrby_command(Call& call) {
  int64_t increment = 0;
  if (read_integer(call, 2, increment)) add_to_string(call, increment);
}

void decrby_command(Call& call) {
  int64_t decrement = 0;
  if (!read_integer(call, 2, decrement)) return;
  if (decrement == INT64_MIN) return call.reply.error("ERR decrement would overflow");
  add_to_string(call, -decrement);
}

void incrbyfloat_command(Call& call) {
  std::string scratch;
  std::string_view text;
  if (!find_number_text(call, kMaxLongRealBytes, scratch, text)) return;
  const auto value = parse_long_real(text);
  const auto increment = parse_long_real(call.args[2]);
  if (!value || !increment) return call.reply.error(errors::kNotFloat);
  if (!std::isfinite(*value + *increment)) return call.reply.error(errors::kNotFinite);
  const std::string sum = format_long_real(*value + *increment);
  call.store.edit<Text>(call.key(1))->bytes = sum;
  call.notify(Event::kString, "incrbyfloat", call.key(1));
  call.reply.bulk(sum);
}

}  // namespace

void add_string_edit_commands(Registry& registry) {
  registry.add("append", append_command);
  registry.add("setrange", setrange_command);
  registry.add("incr", [](Call& call) { add_to_string(call, 1); });
  registry.add("decr", [](Call& call) { add_to_string(call, -1); });
  registry.add("incrby", incrby_command);
  registry.add("decrby", decrby_command);
  registry.add("incrbyfloat", incrbyfloat_command);
}

}  // namespace stele::server
