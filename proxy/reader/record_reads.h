// The reads of a batch that give its answers, and those of the leads that come before.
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
#include "proxy/reader/read_round.h"

namespace stele::proxy {

class RecordReads final : ReadRound::Owner {
 public:
  // Which keys are read: those whose source is kLead, or those that are one_sided().
  enum class Which : uint8_t { kLeads, kAnswers };

  class Owner {
   public:
    // Follows kPending. It may start the reads again.
    virtual void on_validated() = 0;

   protected:
    ~Owner() = default;
  };

  RecordReads(net::Loop& loop, const Config& config, const SessionSet& sessions,
              NearCache& near_cache, const ValueMemory& memory, Owner& owner);

  void add_session(Session& session) { round_.add_session(session); }
  // Gives each of them a `refusal`, or else a real descriptor and a `value`. The keys stay in place
  // until then, and the short values until the next start() or trim().
  Progress start(std::span<KeyRead> keys, Which which);
  // Lets go of memory that an unusually large batch left.
  void trim();

 private:
  // How far digesting has come.
  struct Cursor {
    size_t key = 0;
    size_t extent = 0;
    size_t extent_bytes = 0;
    size_t value_bytes = 0;
  };

  bool is_read(const KeyRead& key) const {
    return which_ == Which::kAnswers ? key.one_sided() : key.source == KeyRead::Source::kLead;
  }
  void find_space();
  void find_large_space(KeyRead& key);
  void queue_reads(KeyRead& key);
  void on_completed() override;
  Progress digest();
  // Returns the bytes dealt with.
  size_t digest_some(KeyRead& key, size_t budget_bytes);
  void validate();
  Fallback check(KeyRead& key, int64_t now_ns);
  Fallback check_value(const KeyRead& key) const;
  Fallback adopt(KeyRead& key, int64_t now_ns);
  Fallback count_seconds_left(KeyRead& key, int64_t now_ns) const;
  void update_near_cache(KeyRead& key, int64_t now_ns);

  net::Loop& loop_;
  const SessionSet& sessions_;
  NearCache& near_cache_;
  const ValueMemory& memory_;
  Owner& owner_;
  bool verify_checksums_;
  ReadRound round_;
  std::unique_ptr<net::Timer> turn_timer_;

  std::span<KeyRead> keys_;
  Which which_ = Which::kAnswers;
  std::vector<char> short_records_;
  Cursor cursor_;
  protocol::RunningChecksum checksum_;
};

}  // namespace stele::proxy
