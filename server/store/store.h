// The sixteen databases, and the one way to change them.
//
// Commands get only const entries, so every change comes through a method here, and each of those
// lets a capture have the old value, opens the key's bucket, changes the stamp and tells the
// journal. An expired key is deleted as soon as anything sees it, so even a look-up needs an
// Update.
//
// The store does no I/O and reads no clock. It belongs to the server's one thread.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string_view>

#include "common/protocol/databases.h"
#include "common/protocol/slots.h"
#include "server/records/records.h"
#include "server/records/string_value.h"
#include "server/store/access_clock.h"
#include "server/store/capture.h"
#include "server/store/database.h"
#include "server/store/disposer.h"
#include "server/store/exposure.h"
#include "server/store/journal.h"
#include "server/store/recorder.h"

namespace stele::server {

// What a look-up does besides finding the key.
enum class Lookup : uint8_t {
  kRead,     // counts a hit or miss, and marks the key as used
  kWrite,    // marks the key as used
  kInspect,  // counts a hit or miss, as EXISTS, TYPE and TTL do
  kPeek,     // nothing
};

// How much of a value a command has read.
enum class Reading : uint8_t { kPart, kWhole };

inline constexpr int64_t kKeepExpiry = -2;

struct StoreStats {
  uint64_t hits = 0;
  uint64_t misses = 0;
  uint64_t expired = 0;
  uint64_t evicted = 0;
  uint64_t changes = 0;
};

template <typename T>
class Edit;

class Store {
 public:
  using Database = server::Database;

  // Hears of what keyspace notifications report and the journal does not. It may not use the store.
  class Observer {
   public:
    virtual void on_created(Key key) = 0;
    virtual void on_missed(Key key) = 0;

   protected:
    ~Observer() = default;
  };

  // What used_bytes() starts at.
  static constexpr size_t kEmptyBytes =
      protocol::kDatabases * (sizeof(Database) + KeyIndex::kEmptyBytes);

  // `memory` and `config` must outlive the store. `unix_us` keeps stamps apart from a
  // predecessor's.
  Store(std::span<char> memory, size_t slab_bytes, const MemoryConfig& config, int64_t unix_us,
        size_t bucket_slots = protocol::Bucket::kSlots);
  ~Store();

  Journal& journal() { return journal_; }
  // It may be null.
  void set_observer(Observer* observer) { observer_ = observer; }
  void set_recorder(Recorder* recorder) { recorder_ = recorder; }
  // Makes an empty store that of a cluster's server, which owns no slot at first. A key in a slot
  // that it does not own is on its way in or out: it neither expires nor is evicted, and no scan
  // finds it. `uncommitted` must outlive the store's last update.
  void join_cluster(Uncommitted& uncommitted);
  void set_slots(const protocol::SlotSet& slots);
  // Null outside a cluster.
  const protocol::SlotSet* slots() const { return slots_.get(); }
  bool owns(std::string_view key) const { return !slots_ || (*slots_)[protocol::slot_of(key)]; }
  bool has_foreign_keys() const;
  // Whether the replicas know all that this store does of the key, be it there or not.
  bool is_committed(Key key) const {
    return uncommitted_ == nullptr || databases_[key.db]->index.is_committed(hash_bytes(key.name));
  }
  // While it is set, reads pass over an expired key and leave it there.
  void keep_expired(bool keep) { keeps_expired_ = keep; }
  // While it is set, nothing but the primary's commands removes a key, even an expired one.
  void follow_primary(bool follow) { follows_primary_ = follow; }
  bool follows_primary() const { return follows_primary_; }
  // While it is set, the updates are a primary's. They ran there at some other time, so to them no
  // key has expired.
  void set_replaying(bool replaying) { replaying_ = replaying; }
  bool replaying() const { return replaying_; }
  bool updating() const { return journal_.open(); }
  // The time of the update.
  int64_t now_ms() const { return now_ms_; }
  // Whether giving a key this expiry deletes it.
  bool is_past(int64_t at_ms) const { return at_ms <= now_ms_ && !replaying_; }

  const Entry* find(Key key, Lookup lookup) { return locate(key, lookup); }
  // As Lookup::kWrite of each, but their cache misses overlap.
  void touch(std::span<const Key> keys);
  // For a key that is about to be used.
  void prefetch(Key key) const { databases_[key.db]->index.prefetch_bucket(hash_bytes(key.name)); }
  // Expired or not, and with no side effect.
  bool holds(Key key) const { return slot(key, hash_bytes(key.name)) != nullptr; }
  StringValue string(const Entry& entry) { return {entry, records_.arena()}; }

  // These replace whatever the key held. `expires_at_ms` may be kNoExpiry or kKeepExpiry.
  void set(Key key, std::string_view value, int64_t expires_at_ms = kNoExpiry);
  void set(Key key, std::unique_ptr<Blob> value, int64_t expires_at_ms = kNoExpiry);
  // An empty object deletes the key, and a hash is packed if it can be.
  void set(Key key, Type type, std::unique_ptr<Object> value, int64_t expires_at_ms = kNoExpiry);

  // Opens a value for change, making an empty one if the key is missing. The caller has checked
  // that the key is not of another type. Any string can be edited as Text. `command` is as
  // Edit::describe() takes it.
  template <typename T>
  Edit<T> edit(Key key, resp::Args command = {}) {
    const Unpack unpack = [](std::string_view packed) -> std::unique_ptr<Object> {
      if constexpr (T::kType == Type::kHash) return std::make_unique<T>(packed);
      return std::make_unique<T>();
    };
    return Edit<T>(*this, key.db, open(key, T::kType, unpack), command);
  }
  template <typename T>
  Edit<T> edit(Key key, std::initializer_list<std::string_view> command) {
    return edit<T>(key, resp::Args(command));
  }

  bool erase(Key key);
  // In these four the key or source must exist. A target is replaced, and must not be the source.
  // A packed hash must still fit a record under its new name.
  void set_expiry(Key key, int64_t at_ms);
  void set_usage(Key key, Usage usage);
  void rename(Key from, Key to);
  void copy(Key from, Key to);

  // These two take constant time if the databases are not Exposure::described(). Otherwise they
  // revoke the rest of the keys first.
  void flush(int db);
  void swap(int a, int b);

  // Appends one bucket's unexpired entries, and returns the next cursor: zero at the end.
  uint64_t scan(int db, uint64_t cursor, std::vector<const Entry*>& found);
  const Entry* random_entry(int db);

  // For a key that the server had to read: brings it nearer to where proxies can. Its entry may
  // move.
  void settle(Key key, Reading reading);
  // Settles a string, and fills `grant` if it can be read one-sided. The entry to use afterwards is
  // returned through `entry`.
  bool publish(int db, const Entry*& entry, protocol::Grant& grant);

  // For expiry, eviction and compaction, which choose entries by walking.
  bool expired(const Entry& entry) const {
    return entry.expires() && entry.expires_at_ms() < now_ms_ && !replaying_ && owns(entry.key());
  }
  void expire(int db, Entry& entry);
  void evict(int db, Entry& entry);
  Entry* relocate(Entry& entry, Claim claim);
  // Moves a long string's pieces out of `slab`, or in from the heap if that is null, and then its
  // entry. Returns the bytes moved.
  size_t move_pieces(Entry& entry, const Slab* slab, Claim claim);

  // What maxmemory bounds: the live bytes of all types, and the indexes. What only waits to be
  // freed is the disposer's to count.
  size_t used_bytes() const {
    return records_.live_bytes() - disposer_.entry_bytes() + index_bytes_;
  }
  Capture& capture() { return capture_; }
  // Lets a capture have the key now, if it is still due to. Returns its object, if it has one.
  const Object* capture_early(Key key);
  Exposure& exposure() { return exposure_; }
  Disposer& disposer() { return disposer_; }
  const Disposer& disposer() const { return disposer_; }
  const Database& database(int db) const { return *databases_[db]; }
  const AccessClock& access() const { return access_; }
  Records& records() { return records_; }
  const Records& records() const { return records_; }
  Random& random() { return random_; }
  StoreStats& stats() { return stats_; }

 private:
  template <typename T>
  friend class Edit;
  friend class Update;

  struct EditNotes {
    size_t bytes_before;
    size_t supplied_bytes = 0;
    bool changed = true;
    bool described = false;
  };

  // Makes an object from a packed record's payload, or an empty one from no bytes.
  using Unpack = std::unique_ptr<Object> (*)(std::string_view packed);

  std::unique_ptr<Database> make_database();
  void count_key(Database& database, std::string_view key, int change) const;
  Entry* slot(Key key, uint64_t hash) const;
  // What a write is about to replace.
  Entry* replaced(Key key, uint64_t hash);
  Entry* locate(Key key, Lookup lookup);
  // Puts `entry` where `old`, which may be null or `entry` itself, is.
  void install(int db, uint64_t hash, Entry* old, Entry* entry, int64_t expires_at_ms);
  void put(Key key, Entry* entry, int64_t expires_at_ms);
  Entry* convert(int db, Entry& entry, Entry* converted);
  void unlink(int db, Entry& entry);
  void destroy(Entry& entry);
  // Null only in the simulator.
  Database* database_of(const Entry& entry) const;
  void remove(int db, Entry& entry, Effect::Kind why);
  void put_as_new(Key key, Entry* entry, int64_t expires_at_ms);
  void record_write(int db, const Entry& entry);
  void record_removal(Key key, Effect::Kind why);
  Entry& open(Key key, Type type, Unpack unpack);
  void close(int db, Entry& entry, const EditNotes& notes);
  Entry* settle(int db, Entry& entry, Reading reading);
  Entry* move_in(int db, Entry& entry, Reading reading);

  Records records_;
  size_t bucket_slots_;
  Disposer disposer_{records_};
  Random random_;
  AccessClock access_;
  Databases databases_;
  Exposure exposure_{databases_, records_};
  Capture capture_{databases_, records_, disposer_};
  size_t index_bytes_ = kEmptyBytes;
  Journal journal_;
  Observer* observer_ = nullptr;
  Recorder* recorder_ = nullptr;
  Uncommitted* uncommitted_ = nullptr;
  std::unique_ptr<protocol::SlotSet> slots_;
  bool keeps_expired_ = false;
  bool follows_primary_ = false;
  bool replaying_ = false;
  int64_t now_ms_;
  StoreStats stats_;
};

// One update, as journal.h defines it: it begins when this is made, and commits when it ends. Time
// stands still within it, so a transaction or a script sees one instant.
class Update {
 public:
  Update(Store& store, int64_t unix_ms) : store_(store) {
    store_.journal_.begin();
    store_.now_ms_ = unix_ms;
  }
  Update(const Update&) = delete;
  Update& operator=(const Update&) = delete;
  ~Update() {
    store_.exposure_.commit();
    store_.journal_.commit();
  }

  // For changes that were made elsewhere, each at a time of its own.
  void set_time(int64_t unix_ms) const { store_.now_ms_ = unix_ms; }

 private:
  Store& store_;
};

// Access to one value for changing it. When it ends, the store counts the value's new size and
// deletes the key if the value is empty, or packs a hash if that is cheap. Until then the key must
// not be used in any other way.
template <typename T>
class Edit {
 public:
  Edit(const Edit&) = delete;
  Edit& operator=(const Edit&) = delete;
  ~Edit() { store_.close(db_, entry_, notes_); }

  T& operator*() const { return static_cast<T&>(*entry_.object()); }
  T* operator->() const { return &**this; }

  // Says that nothing was changed after all, so that no WATCH fails.
  void unchanged() { notes_.changed = false; }
  // Says how much of the value the command has brought, and so has paid to have copied.
  void supplied(size_t bytes) { notes_.supplied_bytes += bytes; }
  // Gives commands that make the same change, as Recorder::edit() defines them. Without any, a
  // replica is sent the whole value, unless it is unchanged().
  void describe(resp::Args command) {
    if (!recorded()) return;
    notes_.described = true;
    store_.recorder_->edit({db_, entry_.key()}, command);
  }
  void describe(std::initializer_list<std::string_view> command) { describe(resp::Args(command)); }
  // If not, describing it is wasted.
  bool recorded() const { return store_.recorder_ != nullptr; }

 private:
  friend class Store;

  Edit(Store& store, int db, Entry& entry, resp::Args command)
      : store_(store), db_(db), entry_(entry), notes_{entry.object()->memory_bytes()} {
    if (!command.empty()) describe(command);
  }

  Store& store_;
  int db_;
  Entry& entry_;
  Store::EditNotes notes_;
};

}  // namespace stele::server
