// PFADD, PFCOUNT and PFMERGE. Opening an edit takes a string off the one-sided path, so each of
// them opens one only when it has something to write.
#include "server/types/hyperloglog.h"

#include <optional>
#include <string>

#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

using ProbeEffect = hll::Probe::Effect;

constexpr std::string_view kCorruptSketchError = "INVALIDOBJ Corrupted HLL object detected";

// `sketch` is left empty if the key is missing, and may be a view of `scratch`.
bool find_sketch(Call& call, size_t position, Lookup lookup, std::string& scratch,
                 std::string_view& sketch) {
  const Entry* entry = nullptr;
  if (!find_string(call, position, lookup, entry)) return false;
  if (entry == nullptr) return true;
  const StringValue value = call.store.string(*entry);
  if (!hll::well_formed(value.flat(scratch, 0, hll::kHeaderBytes), value.size())) {
    return fail(call, "WRONGTYPE Key is not a valid HyperLogLog string value.");
  }
  sketch = value.flat(scratch);
  return true;
}

// Takes elements up to and including the first that has an effect, and returns its probe.
std::optional<hll::Probe> probe_elements(std::string_view sketch, resp::Args& elements) {
  while (!elements.empty()) {
    const hll::Probe probe = hll::probe(sketch, hll::Observation::of(elements.front()));
    elements = elements.subspan(1);
    if (probe.effect != ProbeEffect::kNone) return probe;
  }
  return std::nullopt;
}

void pfadd_command(Call& call) {
  std::string scratch;
  std::string_view held;
  if (!find_sketch(call, 1, Lookup::kWrite, scratch, held)) return;
  const bool is_new = held.empty();
  resp::Args elements = call.args.subspan(2);
  auto probe = probe_elements(is_new ? hll::empty_sketch() : held, elements);
  if (!probe && !is_new) return call.reply.integer(0);

  if (is_new || probe->effect == ProbeEffect::kRaises) {
    const size_t max_sparse_bytes = call.engine.config().hll_sparse_max_bytes;
    auto text = call.store.edit<Text>(call.key(1));
    if (is_new) hll::forget_estimate(text->bytes.assign(hll::empty_sketch()));
    bool changed = is_new;
    while (probe && probe->effect == ProbeEffect::kRaises &&
           hll::raise(text->bytes, *probe, max_sparse_bytes)) {
      changed = true;
      probe = probe_elements(text->bytes, elements);
    }
    if (!changed) text.unchanged();
    if (!probe) text.describe(call.args);
  }
  // As in Redis, what was added before the damage was met stays.
  if (probe) return call.reply.error(kCorruptSketchError);
  call.notify(Event::kString, "pfadd", call.key(1));
  call.reply.integer(1);
}

struct SketchUnion {
  hll::Registers registers{};
  bool any_dense = false;
};

bool unite_sketches(Call& call, SketchUnion& all) {
  std::string scratch;
  for (size_t i = 1; i < call.args.size(); ++i) {
    std::string_view sketch;
    if (!find_sketch(call, i, Lookup::kRead, scratch, sketch)) return false;
    if (sketch.empty()) continue;
    if (!hll::merge_into(all.registers, sketch)) return fail(call, kCorruptSketchError);
    all.any_dense |= hll::is_dense(sketch);
  }
  return true;
}

void count_sketch_union(Call& call) {
  SketchUnion all;
  if (unite_sketches(call, all)) write_count(call, hll::estimate(all.registers));
}

void pfcount_command(Call& call) {
  if (call.args.size() > 2) return count_sketch_union(call);
  std::string scratch;
  std::string_view sketch;
  if (!find_sketch(call, 1, Lookup::kRead, scratch, sketch)) return;
  if (sketch.empty()) return call.reply.integer(0);
  if (const auto cached = hll::cached_estimate(sketch)) return write_count(call, *cached);
  const auto estimate = hll::estimate(sketch);
  if (!estimate) return call.reply.error(kCorruptSketchError);
  hll::cache_estimate(call.store.edit<Text>(call.key(1), call.args)->bytes, *estimate);
  write_count(call, *estimate);
}

void pfmerge_command(Call& call) {
  SketchUnion all;
  if (!unite_sketches(call, all)) return;
  {
    const auto text = call.store.edit<Text>(call.key(1));
    if (text->bytes.empty()) text->bytes = hll::empty_sketch();
    if (all.any_dense) {
      hll::assign_dense(text->bytes, all.registers);
    } else {
      hll::assign_sparse(text->bytes, all.registers, call.engine.config().hll_sparse_max_bytes);
    }
  }
  call.notify(Event::kString, "pfadd", call.key(1));
  call.reply.ok();
}

}  // namespace

void add_hyperloglog_commands(Registry& registry) {
  registry.add("pfadd", pfadd_command);
  registry.add("pfcount", pfcount_command);
  registry.add("pfmerge", pfmerge_command);
}

}  // namespace stele::server
