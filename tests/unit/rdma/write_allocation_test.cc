// A write allocates nothing. libfabric is written in C, so on `tcp` every `new` is Stele's own.
#include "tests/allocation_count.h"
#include "tests/unit/rdma/writing.h"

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

  const size_t before = allocation_count;
  rings.dialer.pair->post(writes);
  while (!rings.settled(rings.dialer, rings.acceptor, writes.size())) {
    ASSERT_LT(monotonic_ns(), deadline_ns);
    for (WritePort* port : {dialing.get(), accepting.get()}) {
      if (!port->poll()) port->prepare_wait();
    }
  }
  EXPECT_EQ(allocation_count, before);
  EXPECT_GT(before, 0U);
}

}  // namespace
}  // namespace stele::rdma::harness
