// Copies batches of remote ranges into ordinary memory, within an Endpoint's limits.
//
// A device writes only into the endpoint's landing area, and bytes are copied out of that when
// their read has completed. So a batch that is given up on leaves the caller's memory alone, while
// its landing space and tags stay reserved until the completions arrive.
//
// Those may never come, so each server has a queue of its own and a Quota of both. What a server's
// earlier peers left in flight counts against it. A silent server thus holds up only itself.
//
// It reads no clock and never waits: the owner calls poll() for as long as busy() holds.
#pragma once

#include <atomic>
#include <cassert>
#include <limits>
#include <span>
#include <vector>

#include "rdma/quota.h"
#include "rdma/transport.h"

namespace stele::rdma {

// Reads from one peer, posted together. It must stay in place until it is done or cancelled.
class Batch {
 public:
  // Offsets are multiples of 8, and a read may be of any length. Reader sets `tag`.
  std::vector<Read> reads;
  // The outcome: the positions of the reads that failed, or that none can be relied on.
  std::vector<uint32_t> failed;
  bool timed_out = false;

  // Called from Reader::poll(). It may start other batches, and this one again.
  virtual void on_done() = 0;

 protected:
  ~Batch() = default;

 private:
  friend class Reader;

  size_t server_ = 0;
  Batch* next_uncut_ = nullptr;
  size_t next_read_ = 0;
  uint32_t next_byte_ = 0;
  uint32_t in_flight_ = 0;
  int64_t progress_ns_ = 0;
};

struct ReadCounts {
  ReadCounts& operator+=(const ReadCounts& other) {
    reads += other.reads;
    bytes += other.bytes;
    doorbells += other.doorbells;
    errors += other.errors;
    return *this;
  }

  uint64_t reads = 0;
  uint64_t bytes = 0;
  uint64_t doorbells = 0;
  uint64_t errors = 0;  // reads that failed while their batch still waited
};

class Reader {
 public:
  // A batch times out after `timeout_ns` without progress. One provider reports success without
  // writing, so `poison`, a random number, goes into the landing space before each read, and a
  // read that leaves it there has failed. Zero turns that off. Servers are numbered from 0.
  Reader(Endpoint& endpoint, int64_t timeout_ns, uint64_t poison, size_t servers);

  // No fewer than before.
  void set_servers(size_t servers);

  bool synchronous() const { return limits_.synchronous; }
  // Only if synchronous().
  void read_now(std::span<const Read> reads);
  // Only if the peer has a mapping(). As read_now(), but `copy` is given the bytes and moves them.
  template <typename Copy>
  void read_mapped(const Peer& peer, uint64_t offset, size_t bytes, Copy copy) {
    assert(peer.mapping() != nullptr);
    std::atomic_thread_fence(std::memory_order_acquire);
    copy(std::string_view(peer.mapping() + offset, bytes));
    std::atomic_thread_fence(std::memory_order_acquire);
    ++counts_.doorbells;
    ++counts_.reads;
    counts_.bytes += bytes;
  }

  // Only if not synchronous(). `batch` has at least one read.
  void start(Batch& batch, size_t server, int64_t now_ns);
  // Returns whether anything completed.
  bool poll(int64_t now_ns);
  bool busy() const { return !active_.empty(); }
  // Times out the peer's batches at the next poll(). Call it before destroying a peer.
  void forget(const Peer& peer);
  // Drops the batch, if it is under way, without calling it.
  void cancel(Batch& batch);
  void cancel_all() {
    while (busy()) cancel(*active_.back());
  }

  const ReadCounts& counts() const { return counts_; }
  void reset_counts() { counts_ = {}; }

 private:
  // One request to the device; its position is its tag.
  struct Operation {
    Batch* batch;  // null if it was given up on
    uint32_t read;
    uint32_t bytes;
    char* landing;  // null if the tag is free
    char* into;
    uint32_t server;
    uint32_t page;
  };

  static constexpr size_t kNoPage = std::numeric_limits<size_t>::max();

  // One server's reads on their way to the device.
  struct Lane {
    // The batches with reads left to cut into operations, oldest first.
    Batch* first_uncut = nullptr;
    Batch* last_uncut = nullptr;
    std::vector<Read> unposted;
    size_t page = kNoPage;  // the one that it is filling
    size_t page_used_bytes = 0;
    int64_t last_completion_ns = 0;
  };

  void post_more(Lane& lane);
  bool cut_operation(Batch& batch);
  char* take_landing(size_t server, size_t bytes);
  void complete(const Completion& completion, int64_t now_ns);
  void release(uint32_t tag);
  void give_up(Batch& batch);
  void stop_cutting(Batch& batch);
  int64_t last_progress_ns(const Batch& batch) const;
  void finish_batches(int64_t now_ns);

  Endpoint& endpoint_;
  Limits limits_;
  int64_t timeout_ns_;
  uint64_t poison_;
  ReadCounts counts_;

  // Landing space is cut into pages. One server fills a page from its start, and it is free again
  // when its reads are done.
  std::span<char> landing_;
  size_t page_bytes_ = 0;
  std::vector<uint32_t> page_users_;
  std::vector<size_t> free_pages_;
  Quota page_quota_;

  std::vector<Operation> operations_;
  std::vector<uint32_t> free_tags_;
  Quota tag_quota_;

  std::vector<Lane> lanes_;     // by server
  std::vector<Batch*> active_;  // oldest first; at most one for each client and server
  std::vector<Batch*> finished_;
  int64_t last_completion_ns_ = 0;
};

}  // namespace stele::rdma
