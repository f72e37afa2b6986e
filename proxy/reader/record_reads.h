// The one-sided part of a batch.
//
//   post      the reads of each server together
//   digest    checksum large values a piece at a time, copying them too if the arena is mapped
//   validate  check every read, only now that the last one has completed
//
// It always ends, since reads have a deadline. Once warm it allocates nothing.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "common/protocol/checksum.h"
#include "proxy/reader/key_read.h"
#include "proxy/reader/session_set.h"

namespace stele::proxy {

class RecordReads {
 public:
  enum class Progress { kDone, kPending };

  class Owner {
   public:
    // Follows kPending. It may start the reads again.
    virtual void on_validated() = 0;

   protected:
    ~Owner() = default;
  };

  RecordReads(net::Loop& loop, const Config& config, const SessionSet& sessions,
              NearCache& near_cache, const ValueMemory& memory, Owner& owner);
  RecordReads(const RecordReads&) = delete;
  RecordReads& operator=(const RecordReads&) = delete;

  // Gives each key whose source is kRecord a `value` or a `refusal`. The keys stay in place until
  // then, and the short values until the next start() or trim().
  Progress start(std::span<KeyRead> keys);
  // Lets go of memory that an unusually large batch left.
  void trim();

 private:
  struct ShardReads final : rdma::Batch {
    ShardReads(RecordReads& all, Session& server) : parent(all), session(server) {}
    void on_done() override { parent.on_completed(*this); }

    RecordReads& parent;
    Session& session;
    std::vector<KeyRead*> keys;  // one for each read
  };

  // How far digesting has come.
  struct Cursor {
    size_t key = 0;
    size_t extent = 0;
    size_t extent_bytes = 0;
    size_t value_bytes = 0;
  };

  void find_space();
  void find_large_space(KeyRead& key);
  void queue_reads(KeyRead& key);
  void on_completed(ShardReads& reads);
  Progress digest();
  // Returns the bytes dealt with.
  size_t digest_some(KeyRead& key, size_t budget_bytes);
  void continue_digest();
  void validate();
  Fallback check(const KeyRead& key, int64_t now_ns) const;
  void update_near_cache(KeyRead& key, int64_t now_ns);
  bool attached(const KeyRead& key) const;

  net::Loop& loop_;
  NearCache& near_cache_;
  const ValueMemory& memory_;
  Owner& owner_;
  bool verify_checksums_;
  std::vector<std::unique_ptr<ShardReads>> shards_;
  std::unique_ptr<net::Timer> turn_timer_;

  std::span<KeyRead> keys_;
  size_t shards_in_flight_ = 0;
  std::vector<char> short_records_;
  Cursor cursor_;
  protocol::RunningChecksum checksum_;
};

}  // namespace stele::proxy
