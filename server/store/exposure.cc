#include "server/store/exposure.h"

#include <bit>

namespace stele::server {
namespace {

// Some 8,000 keys, or a few hundred microseconds.
constexpr size_t kRevocationStepBuckets = 1024;
constexpr size_t kSealingStepBuckets = 4096;

template <typename Visit>
void for_each_database(DatabaseSet databases, Visit visit) {
  for (auto bits = databases.to_ulong(); bits != 0; bits &= bits - 1) visit(std::countr_zero(bits));
}

template <typename Test>
bool any_database(DatabaseSet databases, Test test) {
  bool any = false;
  for_each_database(databases, [&](int db) { any = any || test(db); });
  return any;
}

}  // namespace

void Exposure::list(int db) {
  listed_.set(db);
  records_.arena().expose();
}

protocol::Directory Exposure::directory(int db) const {
  assert(listed(db));
  const BucketArray& buckets = databases_[db]->index.buckets();
  return {hash_seed(), buckets.size(), buckets.slabs()};
}

void Exposure::seal_opened() {
  for_each_database(listed_, [this](int db) {
    KeyIndex& index = databases_[db]->index;
    if (!index.has_opened()) return;
    if (withheld(db)) {
      index.leave_open();
    } else {
      index.seal_opened(db);
      note_described(db);
    }
  });
}

bool Exposure::has_work() const {
  return any_database(listed_, [this](int db) { return has_work(db); });
}

bool Exposure::has_work(int db) const {
  KeyIndex& index = databases_[db]->index;
  return !withheld(db) && (index.has_unsealed() || index.buckets().can_move_in());
}

void Exposure::step() {
  for_each_database(listed_, [this](int db) {
    if (!has_work(db)) return;
    KeyIndex& index = databases_[db]->index;
    if (index.buckets().can_move_in()) index.buckets().move_in();
    index.seal_some(db, kSealingStepBuckets);
    note_described(db);
  });
}

bool Exposure::admits_grant(int db, const Entry& entry) {
  if (withheld(db)) return false;
  if (uncommitted_ != nullptr && !databases_[db]->index.is_committed(entry.hash())) return false;
  records_.arena().expose();
  note_described(db);
  return true;
}

bool Exposure::described(DatabaseSet databases) const {
  return any_database(databases, [this](int db) { return databases_[db]->described; });
}

// An entry that is made or moved meanwhile is in an open bucket, so the scan need not see it.
void Exposure::revoke_some(DatabaseSet databases) {
  size_t buckets = 0;
  for_each_database(databases, [&](int db) {
    Database& database = *databases_[db];
    for (; database.described && buckets < kRevocationStepBuckets;
         buckets += KeyIndex::kBucketsAtOnce) {
      database.revocation_cursor = database.index.revoke(database.revocation_cursor);
      database.described = database.revocation_cursor != 0;
    }
  });
}

void Exposure::revoke_all(int db) {
  while (databases_[db]->described) revoke_some(DatabaseSet().set(db));
}

void Exposure::note_described(int db) {
  databases_[db]->described = true;
  databases_[db]->revocation_cursor = 0;
}

}  // namespace stele::server
