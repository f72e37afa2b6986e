// BITFIELD and BITFIELD_RO: integers of any width, at any bit of a string.
#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"

namespace stele::server {
namespace {

// It holds the nine bytes that a field can touch, and the sum of any two fields.
__extension__ using WideInteger = __int128;

// Its highest bit comes first.
struct BitField {
  bool is_signed = false;
  size_t width = 0;
  size_t offset = 0;

  size_t first_byte() const { return offset / 8; }
  size_t end_byte() const { return (offset + width + 7) / 8; }
  size_t bytes() const { return end_byte() - first_byte(); }
  size_t bits_behind() const { return 8 * end_byte() - offset - width; }

  WideInteger mask() const { return (WideInteger{1} << width) - 1; }
  WideInteger max() const { return is_signed ? mask() >> 1 : mask(); }
  WideInteger min() const { return max() - mask(); }
  int64_t wrap(WideInteger value) const {
    return static_cast<int64_t>(((value - min()) & mask()) + min());
  }

  // `from` starts at first_byte(), and counts as padded with zeros.
  int64_t load(std::string_view from) const {
    WideInteger window = 0;
    for (size_t i = 0; i < bytes(); ++i) {
      window = window << 8 | (i < from.size() ? static_cast<uint8_t>(from[i]) : 0);
    }
    return wrap(window >> bits_behind());
  }

  void replace(std::string& text, int64_t old, int64_t value) const {
    WideInteger flips = ((old ^ value) & mask()) << bits_behind();
    for (size_t i = end_byte(); flips != 0; flips >>= 8) text[--i] ^= static_cast<char>(flips);
  }
};

struct BitFieldStep {
  enum class Action : uint8_t { kGet, kSet, kIncrement };
  enum class Overflow : uint8_t { kWrap, kSaturate, kFail };

  // What the field is to hold in place of `old`. Nothing if the step fails.
  std::optional<int64_t> apply(int64_t old) const {
    if (action == Action::kGet) return old;
    const WideInteger exact = action == Action::kSet ? operand : WideInteger{old} + operand;
    if (exact >= field.min() && exact <= field.max()) return static_cast<int64_t>(exact);
    if (overflow == Overflow::kFail) return std::nullopt;
    if (overflow == Overflow::kWrap) return field.wrap(exact);
    // Redis's SET takes these for too large: any negative value if the field is unsigned, and else
    // one whose distance from the maximum overflows.
    const bool looks_large =
        action == Action::kSet && (!field.is_signed || field.max() - exact > INT64_MAX);
    return static_cast<int64_t>(exact > field.max() || looks_large ? field.max() : field.min());
  }

  void answer(resp::Writer reply, int64_t old, std::optional<int64_t> value) const {
    value ? reply.integer(action == Action::kSet ? old : *value) : reply.null();
  }

  Action action = Action::kGet;
  Overflow overflow = Overflow::kWrap;
  BitField field;
  int64_t operand = 0;
};

// A type such as "i16", and then an offset in bits or, after "#", in such fields.
bool read_bit_field(Call& call, size_t position, BitField& field) {
  const std::string_view type = call.args[position];
  field.is_signed = type.starts_with('i');
  const int64_t width = field.is_signed || type.starts_with('u')
                            ? resp::parse_integer(type.substr(1)).value_or(0)
                            : 0;
  if (width < 1 || width > (field.is_signed ? 64 : 63)) {
    return fail(call,
                "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not "
                "supported but i64 is.");
  }
  field.width = width;

  const std::string_view place = call.args[position + 1];
  const bool in_fields = place.starts_with('#');
  const WideInteger offset =
      WideInteger{resp::parse_integer(place.substr(in_fields ? 1 : 0)).value_or(-1)} *
      (in_fields ? width : 1);
  if (offset < 0 || offset > INT64_MAX || offset / 8 >= max_string_bytes(call)) {
    return fail(call, "ERR bit offset is not an integer or out of range");
  }
  field.offset = static_cast<size_t>(offset);
  return true;
}

bool read_bit_field_overflow(Call& call, size_t position, BitFieldStep::Overflow& overflow) {
  using Overflow = BitFieldStep::Overflow;
  overflow = is_option(call, position, "sat")    ? Overflow::kSaturate
             : is_option(call, position, "fail") ? Overflow::kFail
                                                 : Overflow::kWrap;
  return overflow != Overflow::kWrap || is_option(call, position, "wrap") ||
         fail(call, "ERR Invalid OVERFLOW type specified");
}

// `written_bytes` is the length that the string needs for the steps that write: zero if none does.
bool read_bit_field_steps(Call& call, std::vector<BitFieldStep>& steps, size_t& written_bytes) {
  using Action = BitFieldStep::Action;
  steps.reserve(call.args.size() / 3);
  BitFieldStep step;
  for (size_t i = 2; i < call.args.size(); ++i) {
    if (is_option(call, i, "overflow", 1)) {
      if (!read_bit_field_overflow(call, ++i, step.overflow)) return false;
      continue;
    }
    step.action = is_option(call, i, "set", 3)      ? Action::kSet
                  : is_option(call, i, "incrby", 3) ? Action::kIncrement
                                                    : Action::kGet;
    const bool writes = step.action != Action::kGet;
    if (!writes && !is_option(call, i, "get", 2)) return fail(call, errors::kSyntax);
    if (!read_bit_field(call, i + 1, step.field)) return false;
    i += 2;
    if (writes) {
      if (!read_integer(call, ++i, step.operand)) return false;
      written_bytes = std::max(written_bytes, step.field.end_byte());
    }
    steps.push_back(step);
  }
  return true;
}

// Answers the first steps, as long as they change nothing, and returns how many. An edit would take
// the string off the one-sided path.
size_t run_unchanging_steps(Call& call, const Entry* entry, std::span<const BitFieldStep> steps) {
  std::string scratch;
  size_t done = 0;
  for (const BitFieldStep& step : steps) {
    int64_t old = 0;
    if (entry != nullptr && step.field.first_byte() < call.store.string(*entry).size()) {
      old = step.field.load(
          call.store.string(*entry).flat(scratch, step.field.first_byte(), step.field.bytes()));
    }
    const auto value = step.apply(old);
    if (value.value_or(old) != old) break;
    step.answer(call.reply, old, value);
    ++done;
  }
  return done;
}

// Whether any step that writes has succeeded.
bool run_editing_steps(Call& call, size_t written_bytes, std::span<const BitFieldStep> steps) {
  const auto text = call.store.edit<Text>(call.key(1), call.args);
  extend_text(*text, written_bytes);
  bool written = false;
  for (const BitFieldStep& step : steps) {
    const std::string_view bytes = text->bytes;
    const int64_t old =
        step.field.load(bytes.substr(std::min(step.field.first_byte(), bytes.size())));
    const auto value = step.apply(old);
    step.answer(call.reply, old, value);
    if (!value || step.action == BitFieldStep::Action::kGet) continue;
    step.field.replace(text->bytes, old, *value);
    written = true;
  }
  return written;
}

void bitfield_command(Call& call) {
  std::vector<BitFieldStep> steps;
  size_t written_bytes = 0;
  if (!read_bit_field_steps(call, steps, written_bytes)) return;
  if (written_bytes > 0 && !call.command.has(commands::kWrite)) {
    return call.reply.error("ERR BITFIELD_RO only supports the GET subcommand");
  }
  const Entry* entry = nullptr;
  if (!find_string(call, 1, written_bytes > 0 ? Lookup::kWrite : Lookup::kRead, entry)) return;

  call.reply.array(steps.size());
  const bool grows = written_bytes > (entry != nullptr ? call.store.string(*entry).size() : 0);
  const size_t done = grows ? 0 : run_unchanging_steps(call, entry, steps);
  if (done < steps.size() &&
      run_editing_steps(call, written_bytes, std::span(steps).subspan(done))) {
    call.notify(Event::kString, "setbit", call.key(1));
  }
}

}  // namespace

void add_bitfield_commands(Registry& registry) {
  registry.add("bitfield", bitfield_command);
  registry.add("bitfield_ro", bitfield_command);
}

}  // namespace stele::server
