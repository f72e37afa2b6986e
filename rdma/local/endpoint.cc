#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "rdma/local/handover.h"
#include "rdma/local/local.h"
#include "rdma/wire.h"

namespace stele::rdma::local {
namespace {

constexpr uint32_t kCacheLineBytes = 64;
// The CPU's own prefetcher has picked up a longer read by then.
constexpr uint32_t kPrefetchBytes = 8 * kCacheLineBytes;

class LocalPeer final : public Peer {
 public:
  LocalPeer(const Ticket& ticket, uint64_t arena_bytes)
      : ticket_(ticket), arena_bytes_(arena_bytes) {
    advance();
  }

  State state() override {
    if (state_ == State::kConnecting) advance();
    return state_;
  }

  std::string failure() const override { return failure_; }
  const char* mapping() const override { return mapping_.bytes().data(); }

 private:
  void advance() {
    try {
      called_ = called_ || present_token(socket_.get(), ticket_);
      Fd file;
      if (called_ && take_file(socket_.get(), ticket_, arena_bytes_, file)) return map(file);
      if (monotonic_ns() > deadline_ns_) fail("the server did not hand over its arena in time");
    } catch (const Error& error) {
      fail(error.what());
    }
  }

  void map(const Fd& file) {
    const size_t bytes = size_of(file);
    mapping_ = Mapping(bytes, PROT_READ, MAP_SHARED | MAP_NORESERVE, file.get());
    if (!mapping_) throw_errno("cannot map the server's arena");
    madvise(mapping_.bytes().data(), bytes, MADV_HUGEPAGE);
    madvise(mapping_.bytes().data(), bytes, MADV_DONTDUMP);
    socket_ = Fd();
    state_ = State::kReady;
  }

  void fail(std::string why) {
    failure_ = std::move(why);
    socket_ = Fd();
    state_ = State::kFailed;
  }

  Mapping mapping_;
  Ticket ticket_;
  uint64_t arena_bytes_;
  int64_t deadline_ns_ = monotonic_ns() + kConnectNs;
  Fd socket_ = open_socket(SOCK_SEQPACKET);
  bool called_ = false;
  State state_ = State::kConnecting;
  std::string failure_;
};

const char* source_of(const Read& read) {
  return static_cast<const LocalPeer*>(read.peer)->mapping() + read.offset;
}

class LocalEndpoint final : public Endpoint {
 public:
  std::string_view name() const override { return kName; }
  std::string device() const override { return {}; }
  std::string address() const override { return std::string(kName); }
  Limits limits() const override {
    return {.max_read_bytes = 1U << 30, .queue_depth = 1024, .synchronous = true};
  }
  std::span<char> landing() override { return {}; }

  std::unique_ptr<Peer> connect(std::string_view ticket, uint64_t arena_bytes) override {
    return std::make_unique<LocalPeer>(from_wire<Ticket>(kName, "ticket", ticket), arena_bytes);
  }

  size_t post(std::span<const Read> reads) override {
    // Records are scattered, so a batch's cache misses are started together.
    for (const Read& read : reads) {
      const char* source = source_of(read);
      const uint32_t bytes = std::min(read.bytes, kPrefetchBytes);
      for (uint32_t at = 0; at < bytes; at += kCacheLineBytes) __builtin_prefetch(source + at);
      __builtin_prefetch(source + bytes - 1);
    }
    // Arm reorders loads. A stamp must be sampled after the request that it answers was seen, and
    // before the caller checks lease and generation. Among themselves the copies need no order.
    std::atomic_thread_fence(std::memory_order_acquire);
    for (const Read& read : reads) std::memcpy(read.into, source_of(read), read.bytes);
    std::atomic_thread_fence(std::memory_order_acquire);
    return reads.size();
  }

  size_t poll(std::span<Completion> /*completions*/) override { return 0; }
  std::string last_error() const override { return {}; }
  int wait_fd() const override { return -1; }
  bool prepare_wait() override { return false; }
};

}  // namespace

std::unique_ptr<Endpoint> open_endpoint() { return std::make_unique<LocalEndpoint>(); }

}  // namespace stele::rdma::local
