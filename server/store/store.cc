#include "server/store/store.h"

#include <algorithm>

#include "common/protocol/safeguards.h"

namespace stele::server {
namespace {

// Stamps start from the time, at more per microsecond than a server can use up.
constexpr int kStampsPerMicrosecondShift = 10;
// A value that is read this often with no edit between is taken to have stopped changing.
constexpr uint32_t kReadsToSettle = 3;
// A smaller hash is packed again after every write.
constexpr size_t kAlwaysPackedBytes = 1024;

}  // namespace

using protocol::enforced;
using protocol::Safeguard;

Store::Store(std::span<char> memory, size_t slab_bytes, const MemoryConfig& config, int64_t unix_us,
             size_t bucket_slots)
    : records_(memory, slab_bytes,
               (static_cast<uint64_t>(unix_us) << kStampsPerMicrosecondShift) + 1),
      bucket_slots_(bucket_slots),
      random_(unix_us),
      access_(config, random_),
      now_ms_(unix_us / 1000) {
  for (auto& database : databases_) database = make_database();
}

Store::~Store() {
  for (const auto& database : databases_) {
    database->index.for_each([this](Entry& entry) { records_.destroy(entry); });
  }
}

void Store::join_cluster(Uncommitted& uncommitted) {
  assert(used_bytes() == kEmptyBytes);
  uncommitted_ = &uncommitted;
  slots_ = std::make_unique<protocol::SlotSet>();
  exposure_.hold_back(uncommitted_);
  for (const auto& database : databases_) database->index.hold_back(uncommitted_);
}

void Store::set_slots(const protocol::SlotSet& slots) {
  *slots_ = slots;
  for (const auto& database : databases_) {
    database->foreign_keys = 0;
    for (size_t slot = 0; slot < database->keys_by_slot.size(); ++slot) {
      if (!slots[slot]) database->foreign_keys += database->keys_by_slot[slot];
    }
  }
}

bool Store::has_foreign_keys() const {
  return std::ranges::any_of(databases_, [](const auto& each) { return each->foreign_keys > 0; });
}

void Store::touch(std::span<const Key> keys) {
  std::array<uint64_t, 16> hashes{};
  while (!keys.empty()) {
    const size_t count = std::min(keys.size(), hashes.size());
    for (size_t i = 0; i < count; ++i) {
      hashes[i] = hash_bytes(keys[i].name);
      databases_[keys[i].db]->index.prefetch_bucket(hashes[i]);
    }
    for (size_t i = 0; i < count; ++i) databases_[keys[i].db]->index.prefetch_entry(hashes[i]);
    for (size_t i = 0; i < count; ++i) {
      if (Entry* entry = slot(keys[i], hashes[i])) access_.touch(*entry, now_ms_);
    }
    keys = keys.subspan(count);
  }
}

void Store::set(Key key, std::string_view value, int64_t expires_at_ms) {
  const uint64_t hash = hash_bytes(key.name);
  Entry* old = replaced(key, hash);
  const bool in_place = old != nullptr && records_.overwrite(*old, value);
  Entry* entry = in_place ? old : records_.make(key.name, value, Claim::kWrite);
  install(key.db, hash, old, entry, expires_at_ms);
  if (recorder_ != nullptr) recorder_->put(key.db, *entry);
  record_write(key.db, *entry);
}

void Store::set(Key key, std::unique_ptr<Blob> value, int64_t expires_at_ms) {
  put(key, records_.make(key.name, std::move(value), Claim::kWrite), expires_at_ms);
}

void Store::set(Key key, Type type, std::unique_ptr<Object> value, int64_t expires_at_ms) {
  if (value->empty()) {
    erase(key);
  } else if (type == Type::kHash && records_.can_pack(key.name, static_cast<Editable&>(*value))) {
    put(key, records_.make_packed(key.name, static_cast<Editable&>(*value), Claim::kWrite),
        expires_at_ms);
  } else {
    put(key, records_.make(key.name, type, std::move(value)), expires_at_ms);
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
  capture_.before_change(*databases_[key.db], *entry);
  databases_[key.db]->index.open_for(hash);
  records_.restamp(*entry);
  install(key.db, hash, entry, entry, at_ms);
  if (recorder_ != nullptr) recorder_->set_expiry(key, at_ms);
  record_write(key.db, *entry);
}

void Store::set_usage(Key key, Usage usage) {
  assert(holds(key));
  access_.restore(*slot(key, hash_bytes(key.name)), usage, now_ms_);
}

void Store::rename(Key from, Key to) {
  assert(holds(from) && (from.db != to.db || from.name != to.name));
  Entry& source = *slot(from, hash_bytes(from.name));
  const int64_t expires_at_ms = source.expires_at_ms();
  capture_.before_change(*databases_[from.db], source);
  unlink(from.db, source);
  if (recorder_ != nullptr) recorder_->remove(from);
  record_removal(from, Effect::Kind::kDeleted);
  put_as_new(to, records_.move(source, to.name, Claim::kWrite), expires_at_ms);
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
    made = records_.copy(source, to.name, Claim::kWrite);
  }
  put_as_new(to, made, source.expires_at_ms());
}

void Store::flush(int db) {
  journal_.record({Effect::Kind::kDatabaseLeaving, {db}});
  exposure_.revoke_all(db);
  if (databases_[db]->index.empty()) return;
  if (recorder_ != nullptr) recorder_->flush(db);
  if (uncommitted_ != nullptr) uncommitted_->note_every_bucket();
  std::unique_ptr<Database> flushed = std::exchange(databases_[db], make_database());
  stats_.changes += flushed->index.size();
  index_bytes_ -= flushed->index.memory_bytes() - KeyIndex::kEmptyBytes;
  if (flushed->captured_as) return disposer_.hold(std::move(flushed));
  const size_t kept_bytes = used_bytes() - flushed->entry_bytes;
  disposer_.add(std::move(flushed), kept_bytes);
}

void Store::swap(int a, int b) {
  if (a == b) return;
  for (const int db : {a, b}) {
    journal_.record({Effect::Kind::kDatabaseLeaving, {db}});
    exposure_.revoke_all(db);
  }
  if (recorder_ != nullptr) recorder_->swap(a, b);
  if (uncommitted_ != nullptr) uncommitted_->note_every_bucket();
  std::swap(databases_[a], databases_[b]);
  ++stats_.changes;
  for (const int db : {a, b}) journal_.record({Effect::Kind::kDatabaseArrived, {db}});
}

uint64_t Store::scan(int db, uint64_t cursor, std::vector<const Entry*>& found) {
  std::vector<Entry*> overdue;
  cursor = databases_[db]->index.scan(cursor, [&](Entry& entry) {
    if (databases_[db]->foreign_keys > 0 && !owns(entry.key())) return;
    expired(entry) ? overdue.push_back(&entry) : found.push_back(&entry);
  });
  if (keeps_expired_ || follows_primary_) return cursor;
  for (Entry* entry : overdue) expire(db, *entry);
  return cursor;
}

const Entry* Store::random_entry(int db) {
  // As in Redis, a replica or a paused server that finds only expired keys gives one of those.
  constexpr int kMaxTries = 100;
  const bool keeps = keeps_expired_ || follows_primary_;
  const bool all_may_expire = databases_[db]->expiring >= databases_[db]->own_keys();
  for (int64_t tries = 1; databases_[db]->own_keys() > 0; ++tries) {
    Entry& entry = databases_[db]->index.random(random_);
    if (!owns(entry.key())) continue;
    if (!expired(entry) || (keeps && all_may_expire && tries >= kMaxTries)) return &entry;
    if (!keeps) expire(db, entry);
  }
  return nullptr;
}

const Object* Store::capture_early(Key key) {
  assert(updating());
  Entry* entry = slot(key, hash_bytes(key.name));
  if (entry == nullptr || entry->object() == nullptr) return nullptr;
  capture_.before_change(*databases_[key.db], *entry);
  return entry->object();
}

void Store::settle(Key key, Reading reading) {
  if (Entry* entry = slot(key, hash_bytes(key.name))) settle(key.db, *entry, reading);
}

bool Store::publish(int db, const Entry*& entry, protocol::Grant& grant) {
  // Entries are const only towards commands.
  entry = settle(db, const_cast<Entry&>(*entry), Reading::kWhole);
  if (!records_.describable(*entry) || !exposure_.admits_grant(db, *entry)) return false;
  records_.describe(*entry, grant);
  grant.descriptor.ttl_ms = entry->expires() ? entry->expires_at_ms() - now_ms_ : protocol::kNoTtl;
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

Entry* Store::relocate(Entry& entry, Claim claim) {
  Database* database = database_of(entry);
  if (database == nullptr) return &entry;
  const uint64_t hash = entry.hash();
  database->index.open_for(hash);
  database->entry_bytes -= Records::memory_bytes(entry);
  const Entry* old = &entry;
  const bool predates_mark = records_.predates_mark(entry);
  Entry* moved = records_.move(entry, entry.key(), claim);
  if (predates_mark) records_.backdate(*moved);
  database->entry_bytes += Records::memory_bytes(*moved);
  database->index.replace(hash, old, moved);
  return moved;
}

size_t Store::move_pieces(Entry& entry, const Slab* slab, Claim claim) {
  if (Database* database = database_of(entry)) database->index.open_for(entry.hash());
  const size_t moved = records_.move_pieces(entry, slab, claim);
  if (enforced(Safeguard::kExtentsListedAfresh)) relocate(entry, claim);
  return moved;
}

// A record does not say which database it is in, or SWAPDB would have to rewrite them all.
Database* Store::database_of(const Entry& entry) const {
  assert(updating());
  const uint64_t hash = entry.hash();
  for (const auto& database : databases_) {
    if (database->index.contains(hash, &entry)) return database.get();
  }
  // Every live record is in an index. Only the simulator has dead ones that look alive.
  assert(!enforced(Safeguard::kStampChanges));
  return nullptr;
}

std::unique_ptr<Database> Store::make_database() {
  auto database = std::make_unique<Database>(records_, bucket_slots_);
  database->index.hold_back(uncommitted_);
  return database;
}

void Store::count_key(Database& database, std::string_view key, int change) const {
  const uint16_t slot = protocol::slot_of(key);
  database.keys_by_slot.resize(protocol::kSlotCount);
  database.keys_by_slot[slot] += change;
  if (!(*slots_)[slot]) database.foreign_keys += change;
}

Entry* Store::slot(Key key, uint64_t hash) const {
  return databases_[key.db]->index.find(
      hash, [&](const Entry& entry) { return entry.key() == key.name; });
}

Entry* Store::replaced(Key key, uint64_t hash) {
  assert(updating());
  Entry* entry = slot(key, hash);
  if (entry == nullptr) return nullptr;
  capture_.before_change(*databases_[key.db], *entry);
  if (!expired(*entry)) return entry;
  expire(key.db, *entry);
  return nullptr;
}

Entry* Store::locate(Key key, Lookup lookup) {
  assert(updating());
  const bool counted = lookup == Lookup::kRead || lookup == Lookup::kInspect;
  Entry* entry = slot(key, hash_bytes(key.name));
  if (entry != nullptr && expired(*entry)) [[unlikely]] {
    if (!follows_primary_ && (!keeps_expired_ || lookup == Lookup::kPeek)) expire(key.db, *entry);
    entry = nullptr;
  }
  if (counted) ++(entry != nullptr ? stats_.hits : stats_.misses);
  if (counted && entry == nullptr && observer_ != nullptr) observer_->on_missed(key);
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
    if (slots_) count_key(database, entry->key(), 1);
    index_bytes_ -= database.index.memory_bytes();
    database.index.insert(hash, entry);
    index_bytes_ += database.index.memory_bytes();
    if (observer_ != nullptr) observer_->on_created({db, entry->key()});
  } else {
    entry->set_access(old->access());
    access_.touch(*entry, now_ms_);
    database.index.replace(hash, old, entry);
    if (old == entry) return;
    if (!enforced(Safeguard::kStampsDieBeforeSeal)) exposure_.commit();
    database.entry_bytes -= Records::memory_bytes(*old);
    destroy(*old);
  }
}

void Store::put(Key key, Entry* entry, int64_t expires_at_ms) {
  const uint64_t hash = hash_bytes(key.name);
  install(key.db, hash, replaced(key, hash), entry, expires_at_ms);
  if (recorder_ != nullptr) recorder_->put(key.db, *entry);
  record_write(key.db, *entry);
}

// Redis counts the target of a rename or a copy as new, whatever it replaces.
void Store::put_as_new(Key key, Entry* entry, int64_t expires_at_ms) {
  if (observer_ != nullptr && replaced(key, hash_bytes(key.name)) != nullptr)
    observer_->on_created(key);
  put(key, entry, expires_at_ms);
}

// Swaps in another form of the same value, which is no change to anyone watching.
Entry* Store::convert(int db, Entry& entry, Entry* converted) {
  converted->set_expiry(entry.expires_at_ms());
  converted->set_access(entry.access());
  if (records_.predates_mark(entry)) records_.backdate(*converted);
  databases_[db]->index.replace(entry.hash(), &entry, converted);
  databases_[db]->entry_bytes += Records::memory_bytes(*converted) - Records::memory_bytes(entry);
  destroy(entry);
  return converted;
}

void Store::unlink(int db, Entry& entry) {
  Database& database = *databases_[db];
  if (entry.expires()) --database.expiring;
  if (slots_) count_key(database, entry.key(), -1);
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
  capture_.before_change(*databases_[db], entry);
  unlink(db, entry);
  if (recorder_ != nullptr && (why != Effect::Kind::kExpired || enforced(Safeguard::kExpiryLogged)))
    recorder_->remove({db, entry.key()});
  record_removal({db, entry.key()}, why);
  destroy(entry);
}

void Store::record_write(int db, const Entry& entry) {
  ++stats_.changes;
  journal_.record({Effect::Kind::kWritten, {db, entry.key()}, &entry});
  if (!enforced(Safeguard::kSealLast)) exposure_.commit();
}

void Store::record_removal(Key key, Effect::Kind why) {
  ++stats_.changes;
  journal_.record({why, key});
}

Entry& Store::open(Key key, Type type, Unpack unpack) {
  Entry* entry = replaced(key, hash_bytes(key.name));
  if (entry == nullptr) {
    entry = records_.make(key.name, type, unpack({}));
    // Whether this was a change is only known when the edit ends.
    install(key.db, hash_bytes(key.name), nullptr, entry, kNoExpiry);
  } else if (entry->kind() == Entry::Kind::kPackedHash) {
    entry = convert(key.db, *entry, records_.make(key.name, type, unpack(entry->payload())));
  } else if (entry->object() == nullptr) {
    auto text = std::make_unique<Text>();
    text->bytes.reserve(string(*entry).size());
    string(*entry).for_each_piece(0, std::string_view::npos,
                                  [&](std::string_view piece, auto*) { text->bytes += piece; });
    entry = convert(key.db, *entry, records_.make(key.name, Type::kString, std::move(text)));
  } else {
    capture_.before_edit(*entry->object());
    // Its bucket stays as it is, but a proxy must not learn from a fetch what the edit did.
    if (uncommitted_ != nullptr && type == Type::kString)
      databases_[key.db]->index.note_change(entry->hash());
  }
  assert(entry->type() == type);
  if (Editable* value = entry->editable()) value->reads_since_edit = 0;
  return *entry;
}

void Store::close(int db, Entry& entry, const EditNotes& notes) {
  const auto [bytes_before, supplied_bytes, changed, described] = notes;
  const bool records_result = recorder_ != nullptr && changed && !described;
  const size_t bytes_after = entry.object()->memory_bytes();
  records_.account_edit(bytes_before, bytes_after);
  databases_[db]->entry_bytes += bytes_after - bytes_before;
  if (entry.object()->empty()) {
    unlink(db, entry);
    if (records_result) recorder_->remove({db, entry.key()});
    if (changed) record_removal({db, entry.key()}, Effect::Kind::kDeleted);
    return destroy(entry);
  }
  const Entry* result = &entry;
  if (entry.kind() == Entry::Kind::kHash) {
    const Editable& hash = *entry.editable();
    const bool cheap =
        hash.text_bytes() < std::min(kAlwaysPackedBytes, records_.max_inline_bytes()) ||
        hash.text_bytes() <= 2 * supplied_bytes;
    if (cheap && records_.can_pack(entry.key(), hash)) {
      result = convert(db, entry, records_.make_packed(entry.key(), hash, Claim::kWrite));
    }
  }
  if (records_result) recorder_->put(db, *result);
  if (changed) record_write(db, *result);
}

Entry* Store::settle(int db, Entry& entry, Reading reading) {
  assert(updating());
  Entry* settled = records_.fits_arena(entry.key()) ? move_in(db, entry, reading) : &entry;
  databases_[db]->index.promote(settled->hash(), settled, random_);
  return settled;
}

// Brings into the arena what has stopped changing, if there is room. A long string is copied only
// for a command that has been through all of it anyway.
Entry* Store::move_in(int db, Entry& entry, Reading reading) {
  const Arena& arena = records_.arena();
  const auto may_copy = [&](size_t bytes) {
    return (bytes < protocol::kLargeValueBytes || reading == Reading::kWhole) &&
           arena.has_room(bytes, Claim::kPublish);
  };
  Editable* value = entry.editable();
  if (value != nullptr && ++value->reads_since_edit >= kReadsToSettle + value->reads_owed &&
      may_copy(value->text_bytes())) {
    if (entry.kind() == Entry::Kind::kText) {
      return convert(db, entry,
                     records_.make(entry.key(), entry.as<Text>().bytes, Claim::kPublish));
    }
    if (records_.can_pack(entry.key(), *value)) {
      return convert(db, entry, records_.make_packed(entry.key(), *value, Claim::kPublish));
    }
  }
  if (const Blob* blob = entry.blob();
      blob != nullptr && !blob->wholly_in_arena() && may_copy(blob->heap_bytes())) {
    move_pieces(entry, nullptr, Claim::kPublish);
    return blob->owner;
  }
  return !arena.contains(&entry) && may_copy(0) ? relocate(entry, Claim::kPublish) : &entry;
}

}  // namespace stele::server
