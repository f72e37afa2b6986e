// A write allocates nothing. libfabric is written in C, so on `tcp` every `new` is Stele's own.
#include <cstdlib>
#include <new>

#include "tests/unit/rdma/writing.h"

namespace {

thread_local size_t allocations = 0;

}  // namespace

// NOLINTBEGIN(*-no-malloc): these stand in for the allocator
[[gnu::noinline]] void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
// NOLINTEND(*-no-malloc)

namespace stele::rdma::harness {
namespace {

TEST(WritePath, AllocatesNothing) {
  const auto dialing = open_port("tcp", false);
  const auto accepting = open_port("tcp", true);
  Connection rings(*dialing, *accepting);
  const std::vector<Write> writes(kMaxWritesUnderWay, {0, 100, 7});
  rings.dialer.written.reserve(writes.size());
  rings.acceptor.arrivals.reserve(writes.size());
  const int64_t deadline_ns = monotonic_ns() + 20 * kSecond;

  const size_t before = allocations;
  rings.dialer.pair->post(writes);
  while (!rings.settled(rings.dialer, rings.acceptor, writes.size())) {
    ASSERT_LT(monotonic_ns(), deadline_ns);
    for (WritePort* port : {dialing.get(), accepting.get()}) {
      if (!port->poll()) port->prepare_wait();
    }
  }
  EXPECT_EQ(allocations, before);
  EXPECT_GT(before, 0U);
}

}  // namespace
}  // namespace stele::rdma::harness
