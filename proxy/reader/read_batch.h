// Reads keys of one database, and gives for each what was needed, a miss or "ask the server".
//
//   batch.add(keys, need, owner);     // for each command
//   batch.end_group();                // after an MGET, say, or after a whole transaction
//   batch.start(now_ns);              // if it is not done() on return, its Owner is told later
//   batch.groups(), batch.result(i)   // for the keys of the first groups()
//
// The steps are these, and a warm batch takes only the first and the last:
//
//   plan     fix a descriptor for every key that has one
//   pause    if one is stale and its server has no index, let the loop bring any that was pushed
//   look up  read the other keys' buckets
//   follow   read the records that must be known before they are read for an answer
//   fetch    ask over RESP for the strings that are left, all at one instant
//   read     the records, and the versions of the buckets that had nothing
//
// Each step waits for the one before. So whatever the last one finds unchanged was current from
// before the fetch until after it, and the answers that come from one server are a snapshot of it.
//
// Invariants:
//   - The results cover at least the first group. Later ones may be left for another batch, to
//     bound memory or because a read before them was refused.
//   - A group is answered whole, or all its keys say "ask the server". So do all that follow it.
//   - Once started it always ends, since fetches and reads have deadlines.
//   - A warm batch allocates nothing.
#pragma once

#include <cassert>
#include <memory>
#include <span>
#include <vector>

#include "proxy/reader/index_reads.h"
#include "proxy/reader/record_reads.h"

namespace stele::proxy {

// The keys that servers have looked up for fetches. They count each as a GET.
struct FetchCounts {
  uint64_t hits = 0;
  uint64_t misses = 0;
};

class ReadBatch final : IndexReads::Owner, RecordReads::Owner {
 public:
  class Owner {
   public:
    // It may clear the batch and start it again.
    virtual void on_done(ReadBatch& batch) = 0;

   protected:
    ~Owner() = default;
  };

  ReadBatch(net::Loop& loop, const Config& config, const SessionSet& sessions,
            DescriptorCache& descriptors, NearCache& near_cache, const ValueMemory& memory,
            FetchCounts& fetch_counts);

  // For each that is added to the set after the batch was made. It may be in progress.
  void add_session(Session& session);
  void set_owner(Owner& owner) { owner_ = &owner; }
  void set_database(int db) { db_ = db; }
  // The keys' bytes stay as they are for as long as `owner` is referenced, which may be null.
  void add(std::span<const std::string_view> keys, Need need, Shared* owner, Scope scope = {});
  void end_group() { group_ends_.push_back(keys_.size()); }
  size_t keys() const { return keys_.size(); }
  // A group whose values come to more than `max_group_bytes` is left to the server.
  void start(int64_t now_ns, size_t max_group_bytes = SIZE_MAX);

  bool in_progress() const { return stage_ != Stage::kFilling && stage_ != Stage::kDone; }
  bool done() const { return stage_ == Stage::kDone; }
  size_t groups() const { return group_ends_.size(); }
  bool left_to_server(size_t key) const { return keys_[key].source == KeyRead::Source::kServer; }
  ReadResult result(size_t key) const {
    assert(done() && key < keys_.size());
    return result_of(keys_[key]);
  }
  // Not while in_progress().
  void clear();

 private:
  enum class Stage : uint8_t {
    kFilling,
    kPausing,
    kLookingUp,
    kFollowing,
    kFetching,
    kReading,
    kDone
  };

  struct ShardFetch final : Session::Asker {
    ShardFetch(ReadBatch& whole, Session& server) : batch(whole), session(server) {}
    void on_reply(std::string_view reply, int64_t requested_ns) override {
      batch.on_fetched(*this, reply, requested_ns);
    }

    ReadBatch& batch;
    Session& session;
    std::vector<KeyRead*> keys;
  };

  void attempt(int64_t now_ns);
  // Returns whether every key has a descriptor.
  bool plan(int64_t now_ns);
  void plan_key(KeyRead& key, CachedDescriptor* guess, int64_t now_ns);
  void on_pause_over();
  void look_up(int64_t now_ns);
  void on_looked_up() override;
  void follow_leads();
  void fetch();
  void prepare_for_fetch(KeyRead& key, int64_t now_ns);
  void follow_if_hot(const KeyRead& key);
  void on_fetched(ShardFetch& fetch, std::string_view reply, int64_t requested_ns);
  void break_order_for_simulator(KeyRead& key);
  void take_fetched(KeyRead& key, const protocol::Fetched& fetched, int64_t requested_ns);
  void read();
  void on_validated() override;
  void conclude();
  void note_refusal(KeyRead& key);

  void limit_groups();
  void leave_stretch_to_server(size_t first_group);
  Fallback refusal_in(size_t group) const;
  void keep_groups(size_t count);
  void leave_to_server(size_t first_key, size_t end_key, Fallback reason);
  void tell_owner_if_done();

  size_t group_begin(size_t group) const { return group == 0 ? 0 : group_ends_[group - 1]; }
  size_t group_of(size_t key) const;

  net::Loop& loop_;
  const SessionSet& sessions_;
  DescriptorCache& descriptors_;
  FetchCounts& fetch_counts_;
  Owner* owner_ = nullptr;
  IndexReads index_reads_;
  RecordReads record_reads_;
  std::vector<std::unique_ptr<ShardFetch>> fetches_;
  std::unique_ptr<net::Timer> pause_timer_;

  int db_ = 0;
  Stage stage_ = Stage::kFilling;
  int attempts_ = 0;
  size_t max_group_bytes_ = 0;
  size_t fetches_out_ = 0;
  std::vector<KeyRead> keys_;
  std::vector<CachedDescriptor*> guesses_;  // by key, within plan()
  std::vector<size_t> group_ends_;
  std::vector<Ref<Shared>> key_owners_;
  std::string fetched_values_;
};

}  // namespace stele::proxy
