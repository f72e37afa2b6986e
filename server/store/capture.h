// Passes on every key as it was at one instant, exactly once, while updates go on.
//
// A scan goes through the databases in steps. A key that is about to change before the scan has
// reached it is passed on at once, and its stamp then tells the scan to leave it out, as the stamps
// of newer keys do. So the capture needs no memory of its own, and changes no stamp of a key that
// is left alone. A database that is flushed meanwhile is kept until the scan is through with it.
#pragma once

#include <vector>

#include "server/store/database.h"
#include "server/store/disposer.h"

namespace stele::server {

class Capture {
 public:
  // None of its methods may change the store.
  class Sink : public Records::Borrower {
   public:
    // The entry is valid during the call. Its object may be read until before_edit(), or for good
    // after take_over(). `early`: the key is about to change.
    virtual void keep(int db, const Entry& entry, bool early) = 0;
    virtual void before_edit(const Object& object) = 0;
    // Whether a step should end here.
    virtual bool has_enough() const = 0;

   protected:
    ~Sink() = default;
  };

  // All three must outlive it.
  Capture(const Databases& databases, Records& records, Disposer& disposer)
      : databases_(databases), records_(records), disposer_(disposer) {}

  // The instant is now, which must not be in the middle of an update's effects. There is one
  // capture at a time, and its sink must last until end().
  void begin(Sink& sink);
  // Scans a few buckets. Only while it is not complete.
  void step();
  bool complete() const { return unscanned_.empty(); }
  void end();

  // The store calls these.
  void before_change(Database& database, Entry& entry) {
    if (database.captured_as) [[unlikely]] {
      keep_early(database, entry);
    }
  }
  void before_edit(const Object& object) {
    if (sink_ != nullptr) [[unlikely]] {
      sink_->before_edit(object);
    }
  }

 private:
  void keep_early(Database& database, Entry& entry);
  void leave_last_database();

  const Databases& databases_;
  Records& records_;
  Disposer& disposer_;
  Sink* sink_ = nullptr;
  std::vector<Database*> unscanned_;  // the last is being scanned
};

}  // namespace stele::server
