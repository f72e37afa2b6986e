// One round trip: reads for some of a batch's keys, posted together for each server. A key whose
// read fails or times out is given that as its refusal.
//
// It always ends, since reads have a deadline. Once warm it allocates nothing.
#pragma once

#include <memory>
#include <vector>

#include "proxy/reader/key_read.h"
#include "proxy/session/session_set.h"

namespace stele::proxy {

enum class Progress { kDone, kPending };

class ReadRound {
 public:
  class Owner {
   public:
    // Follows kPending. It may begin another round.
    virtual void on_completed() = 0;

   protected:
    ~Owner() = default;
  };

  explicit ReadRound(Owner& owner) : owner_(owner) {}
  ReadRound(const ReadRound&) = delete;
  ReadRound& operator=(const ReadRound&) = delete;

  // For each of the set, in order.
  void add_session(Session& session) {
    shards_.push_back(std::make_unique<ShardReads>(*this, session));
  }

  bool in_flight() const { return shards_in_flight_ > 0; }
  // Whether the session of the key's descriptor is still there to be read from.
  bool attached(const KeyRead& key) const;

  void begin();
  // The key is attached(). It and `into` stay in place until the round is over.
  void add(KeyRead& key, uint64_t offset, void* into, size_t bytes) {
    ShardReads& shard = *shards_[key.shard];
    shard.reads.push_back(
        {&shard.session.peer(), offset, static_cast<char*>(into), static_cast<uint32_t>(bytes), 0});
    shard.keys.push_back(&key);
  }
  Progress post();

 private:
  struct ShardReads final : rdma::Batch {
    ShardReads(ReadRound& all, Session& server) : round(all), session(server) {}
    void on_done() override { round.on_done(*this); }

    ReadRound& round;
    Session& session;
    std::vector<KeyRead*> keys;  // one for each read
  };

  void on_done(ShardReads& reads);

  Owner& owner_;
  std::vector<std::unique_ptr<ShardReads>> shards_;
  size_t shards_in_flight_ = 0;
};

}  // namespace stele::proxy
