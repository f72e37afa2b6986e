// Commands on keys of any type, and on whole databases.
#include <string>

#include "common/protocol/databases.h"
#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"
#include "server/types/digits.h"
#include "server/types/hash.h"

namespace stele::server {
namespace {

constexpr std::string_view kSameKeyError = "ERR source and destination objects are the same";

bool check_database_index(Call& call, int64_t db) {
  return (db >= 0 && db < protocol::kDatabases) || fail(call, "ERR DB index is out of range");
}

bool read_target_database(Call& call, size_t position, int& db) {
  int64_t index = 0;
  if (!read_between(call, position, INT32_MIN, INT32_MAX, index)) return false;
  db = static_cast<int>(index);
  return check_database_index(call, index);
}

void del_command(Call& call) {
  size_t erased = 0;
  for (size_t i = 1; i < call.args.size(); ++i) erased += delete_key(call, call.key(i)) ? 1 : 0;
  write_count(call, erased);
}

void count_present_keys(Call& call, Lookup lookup) {
  size_t present = 0;
  for (size_t i = 1; i < call.args.size(); ++i) {
    if (call.store.find(call.key(i), lookup) != nullptr) ++present;
  }
  write_count(call, present);
}

void type_command(Call& call) {
  const Entry* entry = call.store.find(call.key(1), Lookup::kInspect);
  call.reply.status(entry != nullptr ? protocol::type_name(entry->type()) : "none");
}

// A packed hash that no record could hold under the target's name goes there unpacked.
bool copy_unpacked(Call& call, Key target) {
  const Entry& source = *call.store.find(call.key(1), Lookup::kPeek);
  if (source.kind() != Entry::Kind::kPackedHash ||
      call.store.records().fits_record(target.name, source.payload().size())) {
    return false;
  }
  call.store.set(target, Type::kHash, std::make_unique<Hash>(source.payload()),
                 source.expires_at_ms());
  return true;
}

void rename_to(Call& call, Key target) {
  if (copy_unpacked(call, target)) {
    call.store.erase(call.key(1));
  } else {
    call.store.rename(call.key(1), target);
  }
  const bool moved = target.db != call.db();
  call.notify(Event::kGeneric, moved ? "move_from" : "rename_from", call.key(1));
  call.notify(Event::kGeneric, moved ? "move_to" : "rename_to", target);
}

void rename_command(Call& call) {
  if (call.store.find(call.key(1), Lookup::kWrite) == nullptr) {
    return call.reply.error(errors::kNoSuchKey);
  }
  if (call.args[1] != call.args[2]) rename_to(call, call.key(2));
  call.reply.ok();
}

void renamenx_command(Call& call) {
  if (call.store.find(call.key(1), Lookup::kWrite) == nullptr) {
    return call.reply.error(errors::kNoSuchKey);
  }
  const bool free = call.store.find(call.key(2), Lookup::kWrite) == nullptr;
  if (free) rename_to(call, call.key(2));
  call.reply.integer(free ? 1 : 0);
}

void move_command(Call& call) {
  Key target = call.key(1);
  if (!read_target_database(call, 2, target.db)) return;
  if (target.db == call.db()) return call.reply.error(kSameKeyError);
  const bool moves = call.store.find(call.key(1), Lookup::kWrite) != nullptr &&
                     call.store.find(target, Lookup::kWrite) == nullptr;
  if (moves) rename_to(call, target);
  call.reply.integer(moves ? 1 : 0);
}

void copy_command(Call& call) {
  Key target = call.key(2);
  bool replace = false;
  for (size_t i = 3; i < call.args.size(); ++i) {
    if (is_option(call, i, "replace")) {
      replace = true;
    } else if (!is_option(call, i, "db", 1)) {
      return call.reply.error(errors::kSyntax);
    } else if (!read_target_database(call, ++i, target.db)) {
      return;
    }
  }
  if (target.db == call.db() && target.name == call.args[1]) return call.reply.error(kSameKeyError);
  const bool copies = call.store.find(call.key(1), Lookup::kRead) != nullptr &&
                      (replace || call.store.find(target, Lookup::kWrite) == nullptr);
  if (!copies) return call.reply.integer(0);
  if (!copy_unpacked(call, target)) call.store.copy(call.key(1), target);
  call.notify(Event::kGeneric, "copy_to", target);
  call.reply.integer(1);
}

void randomkey_command(Call& call) {
  const Entry* entry = call.store.random_entry(call.db());
  entry != nullptr ? call.reply.bulk(entry->key()) : call.reply.null();
}

void dbsize_command(Call& call) { write_count(call, call.store.database(call.db()).own_keys()); }

void swapdb_command(Call& call) {
  const auto a = resp::parse_integer(call.args[1]);
  const auto b = resp::parse_integer(call.args[2]);
  if (!a || *a != static_cast<int>(*a)) return call.reply.error("ERR invalid first DB index");
  if (!b || *b != static_cast<int>(*b)) return call.reply.error("ERR invalid second DB index");
  if (!check_database_index(call, *a) || !check_database_index(call, *b)) return;
  if (a != b) call.engine.revoke_descriptors(DatabaseSet().set(*a).set(*b));
  call.store.swap(static_cast<int>(*a), static_cast<int>(*b));
  call.reply.ok();
}

// The keys are gone before the reply in any case. With SYNC their memory is free by then too.
void flush_databases(Call& call, DatabaseSet databases) {
  const bool sync = is_option(call, 1, "sync");
  const size_t options = sync || is_option(call, 1, "async") ? 1 : 0;
  if (call.args.size() > 1 + options) return call.reply.error(errors::kSyntax);
  call.engine.revoke_descriptors(databases);
  for (int db = 0; db < protocol::kDatabases; ++db) {
    if (databases[db]) call.store.flush(db);
  }
  constexpr size_t kBlocksAtOnce = 65536;
  for (Disposer& disposer = call.store.disposer(); sync && disposer.has_work();) {
    disposer.step(kBlocksAtOnce);
    call.engine.host().keep_alive();
  }
  if (databases.all()) call.engine.host().on_flushed_all();
  call.reply.ok();
}

// Null, and answered so, if the key is missing.
const Entry* find_inspected_object(Call& call) {
  const Entry* entry = call.store.find(call.key(2), Lookup::kInspect);
  if (entry == nullptr) call.reply.null();
  return entry;
}

// Strings get the name that Redis would give them, since that is what tools know.
void object_encoding_command(Call& call) {
  constexpr size_t kMaxEmbeddedBytes = 44;
  const Entry* entry = find_inspected_object(call);
  if (entry == nullptr) return;
  if (entry->type() == Type::kHash) return call.reply.bulk(HashView(entry).encoding());
  if (entry->type() != Type::kString) return call.reply.bulk(entry->object()->encoding());
  const StringValue value = call.store.string(*entry);
  std::string scratch;
  if (resp::parse_integer(value.flat(scratch, 0, Digits::kMaxBytes + 1))) {
    return call.reply.bulk("int");
  }
  const bool edited = entry->kind() == Entry::Kind::kText;
  call.reply.bulk(edited || value.size() > kMaxEmbeddedBytes ? "raw" : "embstr");
}

bool check_access_tracking(Call& call, bool needs_lfu) {
  if (is_lfu(call.engine.config().memory.policy) == needs_lfu) return true;
  const std::string problem = needs_lfu ? "not selected, access frequency" : "selected, idle time";
  return fail(call, "ERR An LFU maxmemory policy is " + problem +
                        " not tracked. Please note that when switching between policies at runtime "
                        "LRU and LFU data will take some time to adjust.");
}

void object_idletime_command(Call& call) {
  const Entry* entry = find_inspected_object(call);
  if (entry == nullptr || !check_access_tracking(call, false)) return;
  const int64_t now_ms = call.store.now_ms();
  call.reply.integer((now_ms - AccessClock::used_at_ms(*entry, now_ms)) / 1000);
}

void object_freq_command(Call& call) {
  const Entry* entry = find_inspected_object(call);
  if (entry == nullptr || !check_access_tracking(call, true)) return;
  call.reply.integer(call.store.access().frequency(*entry, call.store.now_ms()));
}

// No value is ever shared between keys.
void object_refcount_command(Call& call) {
  if (find_inspected_object(call) != nullptr) call.reply.integer(1);
}

}  // namespace

void add_key_commands(Registry& registry) {
  registry.add("del", del_command);
  registry.add("unlink", del_command);
  registry.add("exists", [](Call& call) { count_present_keys(call, Lookup::kInspect); });
  registry.add("touch", [](Call& call) { count_present_keys(call, Lookup::kRead); });
  registry.add("type", type_command);
  registry.add("rename", rename_command);
  registry.add("renamenx", renamenx_command);
  registry.add("move", move_command);
  registry.add("copy", copy_command);
  registry.add("randomkey", randomkey_command);
  registry.add("dbsize", dbsize_command);
  registry.add("swapdb", swapdb_command);
  registry.add("flushdb", [](Call& call) { flush_databases(call, DatabaseSet().set(call.db())); });
  registry.add("flushall", [](Call& call) { flush_databases(call, DatabaseSet().set()); });
  registry.add("object|encoding", object_encoding_command);
  registry.add("object|idletime", object_idletime_command);
  registry.add("object|freq", object_freq_command);
  registry.add("object|refcount", object_refcount_command);
}

}  // namespace stele::server
