// Looks a batch's keys up in their servers' indexes, by reading a bucket for each.
//
// A sealed bucket shows that a record, or an absence, was current between two updates. It is no
// answer yet, since by now it may not be: that takes another read, which is RecordReads's.
//
// A key whose bucket has split, is open or is not where it was thought to be is tried again, after
// a fresh directory if one can be had. It always ends, since reads and requests have deadlines.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "common/protocol/bucket.h"
#include "proxy/reader/read_round.h"

namespace stele::proxy {

class IndexReads final : ReadRound::Owner, Session::Asker {
 public:
  class Owner {
   public:
    // Follows kPending. It may start the look-ups again.
    virtual void on_looked_up() = 0;

   protected:
    ~Owner() = default;
  };

  IndexReads(net::Loop& loop, const SessionSet& sessions, Owner& owner)
      : loop_(loop), sessions_(sessions), owner_(owner), round_(*this) {}

  void add_session(Session& session) { round_.add_session(session); }
  // Gives each key whose source is kIndex another: kCandidate, kLead or kAbsence; kUnknown, with
  // the reason; or kServer, if the fabric timed out. The keys stay in place until then.
  Progress start(int db, std::span<KeyRead> keys, int64_t now_ns);
  // Lets go of memory that an unusually large batch left.
  void trim();

 private:
  struct LookUp {
    // Not zeroed, since every one is read into.
    LookUp(KeyRead& of, const BucketPlace& at) : key(&of), place(at) {}  // NOLINT(*-member-init)

    KeyRead* key;
    BucketPlace place;
    protocol::Bucket bucket;
  };

  Progress run(int64_t now_ns);
  void queue(KeyRead& key, int64_t now_ns);
  void on_completed() override;
  // Returns whether keys are left to try again.
  bool take_buckets(int64_t now_ns);
  void take_bucket(const LookUp& look_up, int64_t now_ns);
  void take_slot(KeyRead& key, protocol::Slot slot);
  // Returns whether any is on its way.
  bool await_directories();
  void on_reply(std::string_view reply, int64_t requested_ns) override;

  net::Loop& loop_;
  const SessionSet& sessions_;
  Owner& owner_;
  ReadRound round_;

  int db_ = 0;
  std::span<KeyRead> keys_;
  int rounds_ = 0;
  uint64_t moves_ = 0;  // the map's, when the keys were given their shards
  size_t directories_awaited_ = 0;
  std::vector<LookUp> look_ups_;
};

}  // namespace stele::proxy
