// Runs a real server, proxy and socket in one thread, and counts the allocations of warm GETs.
#include <gtest/gtest.h>
#include <sys/socket.h>

#include "common/connection/listener.h"
#include "common/net/asio_loop.h"
#include "common/net/socket_address.h"
#include "proxy/worker.h"
#include "rdma/fabrics.h"
#include "server/server.h"
#include "tests/allocation_count.h"

namespace stele::proxy {
namespace {

uint16_t unused_port() {
  const Fd probe(socket(AF_INET, SOCK_STREAM, 0));
  const net::SocketAddress any = net::resolve({"127.0.0.1", 0}, true).addresses.at(0);
  EXPECT_EQ(bind(probe.get(), any.get(), any.length), 0);
  return net::SocketAddress::local_of(probe.get()).numeric().port;
}

class WarmPathTest : public testing::TestWithParam<size_t> {
 protected:
  WarmPathTest() {
    listener_.start(*loop_,
                    [this](Fd fd, bool /*tls*/) { server_.accept(loop_->adopt(std::move(fd))); });
    int pair[2];
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    application_ = Fd(pair[0]);
    worker_.accept(loop_->adopt(Fd(pair[1])));
  }

  void converse(std::string_view request, size_t reply_bytes) {
    const int64_t deadline_ns = loop_->now_ns() + 60 * kSecond;
    while (reply_bytes > 0) {
      ASSERT_LT(loop_->now_ns(), deadline_ns);
      const int fd = application_.get();
      request.remove_prefix(std::max<ssize_t>(send(fd, request.data(), request.size(), 0), 0));
      loop_->poll();
      reply_bytes -= std::max<ssize_t>(recv(fd, sink_.data(), sink_.size(), 0), 0);
    }
  }

  void expect_no_allocation();

  const std::unique_ptr<net::AsioLoop> loop_ = net::AsioLoop::make();
  const server::Config config_{.connections = {.port = unused_port()}, .lease_ms = 200};
  connection::Listener listener_{config_.connections};
  const rdma::Export exported_ = rdma::export_arena(size_t{128} << 20, {.fabric = "local"});
  server::Server server_{*loop_, config_, exported_.arena, exported_.exporters};
  WorkerGroup group_{
      {.servers = {{{"127.0.0.1", config_.connections.port}}}, .near_cache_bytes = 0}, 0};
  Worker worker_{*loop_, group_, rdma::open_endpoints({.fabric = "local"}).best_first};
  Fd application_;
  std::vector<char> sink_ = std::vector<char>(size_t{1} << 20);
};

void WarmPathTest::expect_no_allocation() {
  const std::string value =
      "$" + std::to_string(GetParam()) + "\r\n" + std::string(GetParam(), 'v') + "\r\n";
  converse("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n" + value, 5);
  const std::string_view batch = "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n*2\r\n$4\r\nMGET\r\n$1\r\nk\r\n";

  // Renewals allocate in the background, so it is the usual batch that counts.
  int clean_batches = 0;
  for (int i = 0; i < 100; ++i) {
    const size_t allocations = allocation_count;
    const uint64_t one_sided = worker_.stats().reads.get_keys.one_sided();
    converse(batch, 2 * value.size() + 4);
    const bool warm = worker_.stats().reads.get_keys.one_sided() == one_sided + 2;
    clean_batches += warm && allocation_count == allocations ? 1 : 0;
  }
  EXPECT_GT(allocation_count, 0);
  EXPECT_GT(clean_batches, 50);
}

TEST_P(WarmPathTest, AWarmGetAllocatesNothing) { expect_no_allocation(); }

TEST_P(WarmPathTest, NorDoesOneOfAUserWithAKeyPattern) {
  converse("ACL SETUSER app on nopass +@all ~k*\r\nAUTH app x\r\n", 10);
  expect_no_allocation();
}

INSTANTIATE_TEST_SUITE_P(ValueBytes, WarmPathTest, testing::Values(256, 65'536, 300'000));

}  // namespace
}  // namespace stele::proxy
