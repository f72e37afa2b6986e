// Decides what proxies can see of the databases: it seals the buckets that updates have opened, and
// takes everything back before a flush or a swap.
//
// - A bucket is sealed only between updates, so all that one did is in memory before any shows it.
// - In a cluster, it is sealed only once the replicas have all that it shows.
// - A database's buckets are sealed only once a proxy has asked where they are.
// - Revoking opens every bucket and changes every stamp, in steps. Whatever is sealed or granted
//   meanwhile makes it start over, unless the database is withheld, which stops both.
//
// Leaving a bucket open only sends its readers to the server, so all the rest may be done late.
#pragma once

#include "common/protocol/messages.h"
#include "server/store/database.h"

namespace stele::server {

class Exposure {
 public:
  // Both must outlive it.
  Exposure(const Databases& databases, Records& records)
      : databases_(databases), records_(records) {}

  // From now on the database of that number is kept sealed.
  void list(int db);
  bool listed(int db) const { return listed_[db]; }
  protocol::Directory directory(int db) const;

  // At the end of each update.
  void commit() {
    if (listed_.any() && (uncommitted_ == nullptr || !uncommitted_->any())) seal_opened();
  }
  void hold_back(const Uncommitted* uncommitted) { uncommitted_ = uncommitted; }
  // Less is uncommitted than was. Not during an update.
  void on_replicated() {
    if (listed_.any()) seal_opened();
  }
  // What commits leave: sealing whole databases, and moving their buckets in from the heap.
  bool has_work() const;
  // Not during an update.
  void step();

  // Whether a descriptor may be granted. If so, it is taken to be.
  bool admits_grant(int db, const Entry& entry);
  // Whether a proxy may be able to read a key in any of them, or to tell that it is missing.
  bool described(DatabaseSet databases) const;
  // Revokes the next few thousand keys. That changes no value, so it needs no update.
  void revoke_some(DatabaseSet databases);
  void revoke_all(int db);
  // Until the next call.
  void withhold(DatabaseSet databases) { withheld_ = databases; }
  // Withholds all of them, whatever the other says.
  void hide(bool hidden) { hidden_ = hidden; }

 private:
  bool withheld(int db) const {
    return hidden_ || withheld_[db] || (uncommitted_ != nullptr && uncommitted_->covers_all());
  }
  void seal_opened();
  bool has_work(int db) const;
  void note_described(int db);

  const Databases& databases_;
  Records& records_;
  const Uncommitted* uncommitted_ = nullptr;
  DatabaseSet listed_;
  DatabaseSet withheld_;
  bool hidden_ = false;
};

}  // namespace stele::server
