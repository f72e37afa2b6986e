// Reads keys of one database, and gives for each a value, a miss or "ask the server".
//
//   batch.add(keys, owner);           // once for each group, such as the keys of one MGET
//   batch.start(now_ns);              // if it is not done() on return, its Owner is told later
//   batch.groups(), batch.result(i)   // for the keys of the first groups()
//
// The steps are:
//
//   plan   fix a descriptor for every key that has one
//   pause  if one is stale, let the loop bring any that has been pushed, and plan again
//   fetch  ask for the others over RESP, all at one instant
//   read   the records, only now that the fetch has been answered
//
// A record whose descriptor was fixed before the fetch, and which is seen current after it, was
// current throughout. So the answers that come from one server are a snapshot of it.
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

#include "proxy/reader/record_reads.h"

namespace stele::proxy {

struct ReadResult {
  enum class Kind : uint8_t { kValue, kMissing, kOtherType, kAskServer };

  Kind kind;
  // Why the server was asked, or must be. kNone if the answer cost it nothing.
  Fallback fallback;
  bool from_near_cache;
  std::span<char> value;
  // If null, the value goes with the batch. Otherwise it stays while this is referenced, and has
  // margins (value_memory.h), into which every user must write the same bytes.
  Shared* owner;
};

// The keys that servers have looked up for fetches. They count each as a GET.
struct FetchCounts {
  uint64_t hits = 0;
  uint64_t misses = 0;
};

class ReadBatch final : RecordReads::Owner {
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

  void set_owner(Owner& owner) { owner_ = &owner; }
  void set_database(int db) { db_ = db; }
  // The keys' bytes stay as they are for as long as `owner` is referenced, which may be null.
  void add(std::span<const std::string_view> keys, Shared* owner);
  size_t keys() const { return keys_.size(); }
  // A group whose values come to more than `max_group_bytes` is left to the server.
  void start(int64_t now_ns, size_t max_group_bytes = SIZE_MAX);

  bool in_progress() const { return stage_ != Stage::kFilling && stage_ != Stage::kDone; }
  bool done() const { return stage_ == Stage::kDone; }
  size_t groups() const { return group_ends_.size(); }
  ReadResult result(size_t key) const;
  // Not while in_progress().
  void clear();

 private:
  enum class Stage : uint8_t { kFilling, kPausing, kFetching, kReading, kDone };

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
  void plan(int64_t now_ns);
  void plan_key(KeyRead& key, int64_t now_ns);
  void limit_groups();
  void keep_groups(size_t count);
  void on_pause_over();
  void fetch(int64_t now_ns);
  void follow_if_hot(const KeyRead& key);
  void on_fetched(ShardFetch& fetch, std::string_view reply, int64_t requested_ns);
  void take_fetched(KeyRead& key, const protocol::Fetched& fetched, int64_t requested_ns);
  void read();
  void on_validated() override;
  void conclude();
  void mark_stale(const KeyRead& key);
  void leave_to_server(size_t first_key, size_t end_key, Fallback reason);
  void tell_owner_if_done();

  size_t group_begin(size_t group) const { return group == 0 ? 0 : group_ends_[group - 1]; }
  size_t group_of(size_t key) const;

  net::Loop& loop_;
  const SessionSet& sessions_;
  DescriptorCache& descriptors_;
  NearCache& near_cache_;
  FetchCounts& fetch_counts_;
  Owner* owner_ = nullptr;
  RecordReads record_reads_;
  std::vector<std::unique_ptr<ShardFetch>> fetches_;
  std::unique_ptr<net::Timer> pause_timer_;

  int db_ = 0;
  Stage stage_ = Stage::kFilling;
  int attempts_ = 0;
  size_t max_group_bytes_ = 0;
  size_t fetches_out_ = 0;
  std::vector<KeyRead> keys_;
  std::vector<size_t> group_ends_;
  std::vector<Ref<Shared>> key_owners_;
  std::string fetched_values_;
};

inline ReadResult ReadBatch::result(size_t key) const {
  using Kind = ReadResult::Kind;
  using Source = KeyRead::Source;
  assert(done() && key < keys_.size());
  const KeyRead& read = keys_[key];
  if (read.source == Source::kServer) return {Kind::kAskServer, read.refusal};
  assert(read.refusal == Fallback::kNone && read.source != Source::kUnknown);
  if (read.source == Source::kMissing) return {Kind::kMissing, read.why_fetched};
  if (read.source == Source::kOtherType) return {Kind::kOtherType, read.why_fetched};
  return {Kind::kValue,
          read.why_fetched,
          read.source == Source::kNearCopy,
          {read.value, read.descriptor.value_bytes},
          read.owner.get()};
}

}  // namespace stele::proxy
