#include "server/store/store.h"

#include <algorithm>
#include "common/protocol/safeguards.h"

namespace stele::server {
namespace {

// Stamps start from the time, at more per microsecond than a server can use up.
constexpr int kStampsPerMicrosecondShift = 10;
// A string that is read this often with no edit between is taken to have stopped changing.
constexpr uint32_t kReadsToSettle = 3;
// Some 8,000 keys, or a few hundred microseconds.
constexpr size_t kRevocationStepBuckets = 2048;

}  // namespace

Store::Store(std::span<char> memory, size_t slab_bytes, const MemoryConfig& config, int64_t unix_us)
    : records_(memory, slab_bytes,
               (static_cast<uint64_t>(unix_us) << kStampsPerMicrosecondShift) + 1),
      random_(unix_us),
      access_(config, random_),
      now_ms_(unix_us / 1000) {
  for (auto& database : databases_) database = std::make_unique<Database>();
}

Store::~Store() {
  for (const auto& database : databases_) {
    database->index.for_each([this](Entry& entry) { records_.destroy(entry); });
  }
}

void Store::set(Key key, std::string_view value, int64_t expires_at_ms) {
  const uint64_t hash = hash_bytes(key.name);
  Entry* old = unexpired(key, hash);
  const bool in_place = old != nullptr && records_.overwrite(*old, value);
  Entry* entry = in_place ? old : records_.make(key.name, value, Claim::kWrite);
  install(key.db, hash, old, entry, expires_at_ms);
  record_write(key.db, *entry);
}

void Store::set(Key key, std::unique_ptr<Blob> value, int64_t expires_at_ms) {
  put(key, records_.make(key.name, std::move(value), Claim::kWrite), expires_at_ms);
}

void Store::set(Key key, Type type, std::unique_ptr<Object> value) {
  if (value->empty()) {
    erase(key);
  } else {
    put(key, records_.make(key.name, type, std::move(value)), kNoExpiry);
  }
}

bool Store::erase(Key key) {
  Entry* entry = locate(key, Lookup::kPeek);
  if (entry != nullptr) remove(key.db, *entry, Effect::Kind::kDeleted);
  return entry != nullptr;
}

void Store::set_expiry(Key key, int64_t at_ms) {
  const uint64_t hash = hash_bytes(key.name);
  Entry* entry = slot(key, hash);
  assert(entry != nullptr);
  records_.restamp(*entry);
  install(key.db, hash, entry, entry, at_ms);
  record_write(key.db, *entry);
}

void Store::rename(Key from, Key to) {
  assert(holds(from) && (from.db != to.db || from.name != to.name));
  Entry& source = *slot(from, hash_bytes(from.name));
  const int64_t expires_at_ms = source.expires_at_ms();
  unlink(from.db, source);
  record_removal(from, Effect::Kind::kDeleted);
  put(to, records_.move(source, to.name, Claim::kWrite), expires_at_ms);
}

void Store::copy(Key from, Key to) {
  assert(holds(from) && (from.db != to.db || from.name != to.name));
  const Entry& source = *slot(from, hash_bytes(from.name));
  Entry* made = nullptr;
  if (const Object* object = source.object()) {
    made = records_.make(to.name, source.type(), object->clone());
  } else if (const Blob* blob = source.blob()) {
    auto twin = std::make_unique<Blob>(records_.arena(), blob->size(), Claim::kWrite);
    for (const Blob::Piece& piece : blob->pieces()) {
      twin->append({piece.bytes.data(), piece.bytes.size()});
    }
    made = records_.make(to.name, std::move(twin), Claim::kWrite);
  } else {
    made = records_.make(to.name, source.payload(), Claim::kWrite);
  }
  put(to, made, source.expires_at_ms());
}

void Store::flush(int db) {
  journal_.record({Effect::Kind::kDatabaseLeaving, {db}});
  revoke_all(db);
  if (databases_[db]->index.empty()) return;
  std::unique_ptr<Database> flushed = std::exchange(databases_[db], std::make_unique<Database>());
  stats_.changes += flushed->index.size();
  index_bytes_ -= flushed->index.memory_bytes();
  const size_t kept_bytes = used_bytes() - flushed->entry_bytes;
  disposer_.add(std::move(flushed), kept_bytes);
}

void Store::swap(int a, int b) {
  if (a == b) return;
  for (const int db : {a, b}) {
    journal_.record({Effect::Kind::kDatabaseLeaving, {db}});
    revoke_all(db);
  }
  std::swap(databases_[a], databases_[b]);
  ++stats_.changes;
  for (const int db : {a, b}) journal_.record({Effect::Kind::kDatabaseArrived, {db}});
}

bool Store::described(DatabaseSet databases) const {
  for (int db = 0; db < protocol::kDatabases; ++db) {
    if (databases[db] && databases_[db]->described) return true;
  }
  return false;
}

// An entry that is made or moved meanwhile is unpublished, so the scan need not see it.
void Store::revoke_some(DatabaseSet databases) {
  const auto revoke = [this](Entry& entry) {
    if (entry.published()) records_.restamp(entry);
  };
  size_t buckets = 0;
  for (int db = 0; db < protocol::kDatabases; ++db) {
    Database& database = *databases_[db];
    while (databases[db] && database.described && buckets < kRevocationStepBuckets) {
      database.revocation_cursor = database.index.scan_batch(database.revocation_cursor, revoke);
      database.described = database.revocation_cursor != 0;
      buckets += Database::Index::kScanBatch;
    }
  }
}

void Store::revoke_all(int db) {
  while (databases_[db]->described) revoke_some(DatabaseSet().set(db));
}

uint64_t Store::scan(int db, uint64_t cursor, std::vector<const Entry*>& found) {
  std::vector<Entry*> overdue;
  cursor = databases_[db]->index.scan(cursor, [&](Entry& entry) {
    expired(entry) ? overdue.push_back(&entry) : found.push_back(&entry);
  });
  for (Entry* entry : overdue) expire(db, *entry);
  return cursor;
}

const Entry* Store::random_entry(int db) {
  while (!databases_[db]->index.empty()) {
    Entry& entry = databases_[db]->index.random(random_);
    if (!expired(entry)) return &entry;
    expire(db, entry);
  }
  return nullptr;
}

bool Store::publish(int db, const Entry*& entry, protocol::Grant& grant) {
  assert(updating() && entry->type() == Type::kString);
  if (withheld_[db]) return false;
  // Entries are const only towards commands.
  auto* record = const_cast<Entry*>(entry);
  if (!records_.publishable(*record)) {
    entry = record = settle(db, *record);
    if (!records_.publishable(*record)) return false;
  }
  records_.publish(*record, grant);
  databases_[db]->described = true;
  databases_[db]->revocation_cursor = 0;
  grant.descriptor.ttl_ms =
      record->expires() ? record->expires_at_ms() - now_ms_ : protocol::kNoTtl;
  return true;
}

void Store::expire(int db, Entry& entry) {
  ++stats_.expired;
  remove(db, entry, Effect::Kind::kExpired);
}

void Store::evict(int db, Entry& entry) {
  ++stats_.evicted;
  remove(db, entry, Effect::Kind::kEvicted);
}

void Store::relocate(Entry& entry, Claim claim) {
  assert(updating());
  // A record does not say which database it is in, or SWAPDB would have to rewrite them all.
  const uint64_t hash = entry.hash();
  for (const auto& database : databases_) {
    if (!database->index.contains(hash, &entry)) continue;
    const Entry* old = &entry;
    Entry* moved = records_.move(entry, entry.key(), claim);
    return database->index.replace(hash, old, moved, moved->expires());
  }
  // Every live record is in an index. Only the simulator has dead ones that look alive.
  assert(!protocol::enforced(protocol::Safeguard::kStampChanges));
}

Entry* Store::slot(Key key, uint64_t hash) const {
  return databases_[key.db]->index.find(
      hash, [&](const Entry& entry) { return entry.key() == key.name; });
}

Entry* Store::unexpired(Key key, uint64_t hash) {
  assert(updating());
  Entry* entry = slot(key, hash);
  if (entry == nullptr || !expired(*entry)) return entry;
  expire(key.db, *entry);
  return nullptr;
}

Entry* Store::locate(Key key, Lookup lookup) {
  Entry* entry = unexpired(key, hash_bytes(key.name));
  if (lookup == Lookup::kRead || lookup == Lookup::kInspect) {
    ++(entry != nullptr ? stats_.hits : stats_.misses);
  }
  if (entry != nullptr && (lookup == Lookup::kRead || lookup == Lookup::kWrite)) {
    access_.touch(*entry, now_ms_);
  }
  return entry;
}

void Store::install(int db, uint64_t hash, Entry* old, Entry* entry, int64_t expires_at_ms) {
  Database& database = *databases_[db];
  const int64_t old_expiry = old != nullptr ? old->expires_at_ms() : kNoExpiry;
  entry->set_expiry(expires_at_ms == kKeepExpiry ? old_expiry : expires_at_ms);
  database.expiring += (entry->expires() ? 1 : 0) - (old_expiry != kNoExpiry ? 1 : 0);
  if (old != entry) database.entry_bytes += Records::memory_bytes(*entry);

  if (old == nullptr) {
    access_.start(*entry, now_ms_);
    index_bytes_ -= database.index.memory_bytes();
    database.index.insert(hash, entry, entry->expires());
    index_bytes_ += database.index.memory_bytes();
  } else {
    entry->set_access(old->access());
    access_.touch(*entry, now_ms_);
    database.index.replace(hash, old, entry, entry->expires());
    if (old == entry) return;
    database.entry_bytes -= Records::memory_bytes(*old);
    destroy(*old);
  }
}

void Store::put(Key key, Entry* entry, int64_t expires_at_ms) {
  const uint64_t hash = hash_bytes(key.name);
  install(key.db, hash, unexpired(key, hash), entry, expires_at_ms);
  record_write(key.db, *entry);
}

// Swaps in another form of the same value, which is no change to anyone watching.
Entry* Store::convert(int db, Entry& entry, Entry* converted) {
  converted->set_expiry(entry.expires_at_ms());
  converted->set_access(entry.access());
  databases_[db]->index.replace(entry.hash(), &entry, converted, entry.expires());
  databases_[db]->entry_bytes += Records::memory_bytes(*converted) - Records::memory_bytes(entry);
  destroy(entry);
  return converted;
}

void Store::unlink(int db, Entry& entry) {
  Database& database = *databases_[db];
  if (entry.expires()) --database.expiring;
  database.entry_bytes -= Records::memory_bytes(entry);
  index_bytes_ -= database.index.memory_bytes();
  database.index.erase(entry.hash(), &entry);
  index_bytes_ += database.index.memory_bytes();
}

void Store::destroy(Entry& entry) {
  if (std::unique_ptr<Object> object = records_.destroy(entry)) {
    disposer_.add(std::move(object), used_bytes());
  }
}

void Store::remove(int db, Entry& entry, Effect::Kind why) {
  unlink(db, entry);
  record_removal({db, entry.key()}, why);
  destroy(entry);
}

void Store::record_write(int db, const Entry& entry) {
  ++stats_.changes;
  journal_.record({Effect::Kind::kWritten, {db, entry.key()}, &entry});
}

void Store::record_removal(Key key, Effect::Kind why) {
  ++stats_.changes;
  journal_.record({why, key});
}

Entry& Store::open(Key key, Type type, std::unique_ptr<Object> (*make_empty)()) {
  Entry* entry = locate(key, Lookup::kPeek);
  if (entry == nullptr) {
    entry = records_.make(key.name, type, make_empty());
    // Whether this was a change is only known when the edit ends.
    install(key.db, hash_bytes(key.name), nullptr, entry, kNoExpiry);
  } else if (entry->object() == nullptr) {
    auto text = std::make_unique<Text>();
    text->bytes.reserve(string(*entry).size());
    string(*entry).for_each_piece(0, std::string_view::npos,
                                  [&](std::string_view piece, auto*) { text->bytes += piece; });
    entry = convert(key.db, *entry, records_.make(key.name, Type::kString, std::move(text)));
  }
  assert(entry->type() == type);
  if (type == Type::kString) static_cast<Text*>(entry->object())->reads_since_edit = 0;
  return *entry;
}

void Store::close(int db, Entry& entry, size_t bytes_before, bool changed) {
  const size_t bytes_after = entry.object()->memory_bytes();
  records_.account_edit(bytes_before, bytes_after);
  databases_[db]->entry_bytes += bytes_after - bytes_before;
  if (entry.object()->empty()) {
    unlink(db, entry);
    if (changed) record_removal({db, entry.key()}, Effect::Kind::kDeleted);
    destroy(entry);
  } else if (changed) {
    record_write(db, entry);
  }
}

// Brings a string that is being read into the arena, if it has stopped changing and there is room.
Entry* Store::settle(int db, Entry& entry) {
  if (!records_.fits_arena(entry.key())) return &entry;
  auto* text = static_cast<Text*>(entry.object());
  if (text != nullptr && ++text->reads_since_edit < kReadsToSettle) return &entry;
  const Blob* blob = entry.blob();
  const size_t bytes = blob != nullptr ? blob->heap_bytes() : string(entry).size();
  if (!records_.arena().has_room(bytes, Claim::kPublish)) return &entry;

  if (blob == nullptr) {
    const std::string_view value = text != nullptr ? text->bytes : entry.payload();
    return convert(db, entry, records_.make(entry.key(), value, Claim::kPublish));
  }
  records_.move_pieces(entry, nullptr, Claim::kPublish);
  if (!records_.arena().contains(&entry)) relocate(entry, Claim::kPublish);
  return blob->owner;
}

}  // namespace stele::server
