#include "server/persistence/snapshot.h"

#include "server/codec/file_writer.h"
#include "server/codec/write_value.h"

namespace stele::server {
namespace {

// They bound the time for a chunk, where little is found to write.
constexpr int kScanStepsPerChunk = 32;
constexpr int kValueStepsPerChunk = 512;

}  // namespace

Snapshot::Snapshot(Store& store, EvictionPolicy policy, rdb::Chunk preamble)
    : store_(store), policy_(policy) {
  if (store.has_foreign_keys()) slots_ = *store.slots();
  const rdb::Encoder output(preamble);
  for (int db = 0; db < protocol::kDatabases; ++db) {
    const Database& database = store.database(db);
    if (database.index.empty()) continue;
    rdb::write_database_number(db, output);
    rdb::write_database_sizes(database.index.size(), database.expiring, output);
  }
  enqueue(std::move(preamble));
  store_.capture().begin(*this);
}

Snapshot::~Snapshot() {
  store_.capture().end();
  writing_.reset();
  while (!borrowed_.empty()) give_back(borrowed_.begin());
}

bool Snapshot::done() const {
  return store_.capture().complete() && !has_enough() && open_.bytes.empty() && part_.bytes.empty();
}

rdb::Chunk Snapshot::next() {
  if (!part_.bytes.empty()) {
    backlog_bytes_ -= part_.bytes.size();
    return std::exchange(part_, {});
  }
  if (!writing_) {
    scan();
    if (!ready_.empty()) {
      rdb::Chunk chunk = std::move(ready_.front());
      ready_.pop_front();
      backlog_bytes_ -= chunk.bytes.size();
      return chunk;
    }
    if (borrowed_.empty()) return {};
    writing_.emplace(write_borrowed(borrowed_.front(), part_));
  }
  for (int i = 0; i < kValueStepsPerChunk && writing_ && part_.bytes.size() < kChunkBytes; ++i) {
    if (writing_->step()) continue;
    writing_.reset();
    give_back(borrowed_.begin());
  }
  return std::exchange(part_, {});
}

size_t Snapshot::backlog_bytes() const {
  return backlog_bytes_ - (borrowed_.empty() ? 0 : borrowed_.front().backlog_bytes);
}

bool Snapshot::needs(Key key) { return by_object_.contains(store_.capture_early(key)); }

void Snapshot::keep(int db, const Entry& entry, bool early) {
  if (slots_ && !slots_->test(protocol::slot_of(entry.key()))) return;
  if (Records::memory_bytes(entry) - entry.footprint() >= kBorrowedBytes) {
    return borrow(db, entry, early);
  }
  if (open_.bytes.empty()) open_.bytes.reserve(kChunkBytes + kChunkBytes / 4);
  const rdb::Encoder output(open_);
  if (std::exchange(open_db_, db) != db) rdb::write_database_number(db, output);
  write_start(entry, output);
  rdb::write_value(entry, store_.records().arena(), output);
  if (open_.bytes.size() >= kChunkBytes) close_chunk();
}

void Snapshot::before_edit(const Object& object) {
  const auto found = by_object_.find(&object);
  if (found == by_object_.end()) return;
  const Queue::iterator value = found->second;
  if (writing_ && value == borrowed_.begin()) {
    assert(part_.bytes.empty());
    writing_->finish();
    writing_.reset();
    backlog_bytes_ += part_.bytes.size();
  } else {
    rdb::Chunk whole;
    write_borrowed(*value, whole).finish();
    enqueue(std::move(whole));
  }
  give_back(value);
}

void Snapshot::take_over(std::unique_ptr<Object>& object) {
  const auto found = by_object_.find(object.get());
  if (found == by_object_.end()) return;
  Borrowed& value = *found->second;
  value.backlog_bytes = object->memory_bytes();
  backlog_bytes_ += value.backlog_bytes;
  value.owned = std::move(object);
}

// As Redis does, it saves what the policy goes by.
void Snapshot::write_start(const Entry& entry, rdb::Encoder output) const {
  rdb::KeyHeader key{entry.key(), entry.expires_at_ms()};
  const int64_t now_ms = store_.now_ms();
  if (is_lfu(policy_)) {
    key.frequency = static_cast<uint8_t>(store_.access().frequency(entry, now_ms));
  } else if (policy_ == EvictionPolicy::kAllKeysLru || policy_ == EvictionPolicy::kVolatileLru) {
    key.idle_seconds = (now_ms - AccessClock::used_at_ms(entry, now_ms)) / 1000;
  }
  rdb::write_key(key, rdb::form_of(entry), output);
}

void Snapshot::borrow(int db, const Entry& entry, bool early) {
  const auto value =
      borrowed_.insert(borrowed_.end(), {.type = entry.type(), .object = entry.object()});
  rdb::write_database_number(db, rdb::Encoder(value->start));
  write_start(entry, rdb::Encoder(value->start));
  if (entry.type() == Type::kString) {
    store_.string(entry).for_each_piece(0, SIZE_MAX, [&](std::string_view piece, Shared* owner) {
      value->pieces.emplace_back(piece, Ref<Shared>(owner));
    });
  }
  if (value->object != nullptr) {
    by_object_.emplace(value->object, value);
  } else if (early) {
    value->backlog_bytes = entry.blob()->size();
    backlog_bytes_ += value->backlog_bytes;
  }
}

// LZF takes a string whole, so a long one is not compressed.
rdb::Steps Snapshot::write_borrowed(const Borrowed& value, rdb::Chunk& chunk) {
  chunk = value.start;
  rdb::Encoder output(chunk);
  if (value.type != Type::kString) {
    for (const rdb::Steps rest = rdb::write_value(value.type, *value.object, output);
         rest.step();) {
      co_yield {};
    }
    co_return;
  }
  size_t bytes = 0;
  for (const auto& piece : value.pieces) bytes += piece.first.size();
  output.length(bytes);
  for (const auto& piece : value.pieces) {
    for (size_t offset = 0; offset < piece.first.size(); offset += kChunkBytes) {
      output.raw(piece.first.substr(offset, kChunkBytes));
      co_yield {};
    }
  }
}

void Snapshot::give_back(Queue::iterator value) {
  by_object_.erase(value->object);
  backlog_bytes_ -= value->backlog_bytes;
  if (value->owned) store_.disposer().add(std::move(value->owned), store_.used_bytes());
  borrowed_.erase(value);
}

void Snapshot::scan() {
  Capture& capture = store_.capture();
  for (int i = 0; i < kScanStepsPerChunk && !has_enough() && !capture.complete(); ++i)
    capture.step();
  if (capture.complete() && !open_.bytes.empty()) close_chunk();
}

void Snapshot::close_chunk() {
  enqueue(std::exchange(open_, {}));
  open_db_ = -1;
}

void Snapshot::enqueue(rdb::Chunk chunk) {
  backlog_bytes_ += chunk.bytes.size();
  ready_.push_back(std::move(chunk));
}

}  // namespace stele::server
