// What is particular to the fabrics that stay on one host: `local` and `shm`.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "rdma/local/handover.h"
#include "rdma/local/local.h"
#include "rdma/memory.h"
#include "rdma/wire.h"
#include "tests/unit/rdma/reading.h"

namespace stele::rdma::harness {
namespace {

TEST(SealedMemory, CannotBeChangedThroughItsFile) {
  constexpr size_t kBytes = 2 * kHugePageBytes;
  const Memory memory = map_sealed(kBytes);
  const int file = memory.file.get();
  EXPECT_FALSE(Mapping(kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file));
  EXPECT_EQ(pwrite(file, "x", 1, 0), -1);
  EXPECT_EQ(ftruncate(file, 0), -1);
  EXPECT_EQ(ftruncate(file, 2 * kBytes), -1);
  EXPECT_EQ(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kBytes), -1);

  const Mapping view(kBytes, PROT_READ, MAP_SHARED, file);
  ASSERT_TRUE(view);
  EXPECT_EQ(mprotect(view.bytes().data(), kBytes, PROT_READ | PROT_WRITE), -1);
  memory.mapping.bytes()[5000] = 'y';
  EXPECT_EQ(view.bytes()[5000], 'y');
}

TEST(SealedMemory, IsAllocatedAsItIsTouched) {
  constexpr size_t kBytes = size_t{64} << 20;
  const Memory memory = map_sealed(kBytes);
  if (memory.huge_pages) GTEST_SKIP() << "huge pages are allocated at once";
  const auto page_bytes = static_cast<size_t>(getpagesize());
  std::vector<unsigned char> resident(kBytes / page_bytes);
  ASSERT_EQ(mincore(memory.mapping.bytes().data(), kBytes, resident.data()), 0);
  EXPECT_EQ(std::count(resident.begin(), resident.end(), 1), 0);
}

TEST(Local, FailsAtOnceWhereTheServerIsNot) {
  const auto endpoint = local::open_endpoint();
  const auto peer = endpoint->connect(to_wire("local", local::Ticket{random_u64()}), 4096);
  EXPECT_EQ(peer->state(), Peer::State::kFailed);
  EXPECT_EQ(peer->failure(), "the server is on another host, or in another network namespace");
}

TEST(Local, WaitsForAStoppedServerWithoutBlocking) {
  const Child server("server", "local");
  const auto endpoint = local::open_endpoint();
  const std::string ticket = server.admit(endpoint->address());
  server.stop();
  const auto peer = endpoint->connect(ticket, kTestArenaBytes);
  EXPECT_EQ(peer->state(), Peer::State::kConnecting);
  server.resume();
  EXPECT_TRUE(eventually([&] { return peer->state() == Peer::State::kReady; }));
}

TEST(Local, NeverTakesAPromptAnswerForARefusal) {
  const Child server("server", "local");
  const auto endpoint = local::open_endpoint();
  for (int i = 0; i < 200; ++i) {
    const auto peer = endpoint->connect(server.admit(endpoint->address()), kTestArenaBytes);
    while (peer->state() == Peer::State::kConnecting) sched_yield();
    ASSERT_EQ(peer->failure(), "");
  }
}

TEST(Local, IsNotHeldUpBySilentCallers) {
  const Child server("server", "local");
  const auto endpoint = local::open_endpoint();
  const std::string ticket = server.admit(endpoint->address());
  const local::SocketName name(from_wire<local::Ticket>("local", "ticket", ticket).socket_id);
  std::vector<Fd> silent;
  while (silent.size() < 100) {
    silent.push_back(local::open_socket(SOCK_SEQPACKET));
    ASSERT_EQ(connect(silent.back().get(), name.get(), name.size()), 0);
  }
  EXPECT_TRUE(reads_well(*endpoint, *connect_ready(*endpoint, ticket), server));
  Secret nothing{};
  EXPECT_EQ(local::receive_secret(silent.front().get(), nothing), local::Receipt::kRefused);
}

TEST(Local, RefusesAnArenaFromAnyoneButTheTicketsIssuer) {
  const Child server("server", "local");
  const auto endpoint = local::open_endpoint();
  auto ticket = from_wire<local::Ticket>("local", "ticket", server.admit(endpoint->address()));
  ticket.proof = random_secret();
  EXPECT_THROW(connect_ready(*endpoint, to_wire("local", ticket)), Error);
}

TEST(Shm, LeavesNoFilesOnceConnected) {
  const Child server("server", "shm");
  const Endpoints endpoints = open_endpoints({.fabric = "shm"});
  Endpoint& endpoint = *endpoints.best_first.at(0);
  const std::string ticket = server.admit(endpoint.address());
  unsigned long long link_id = 0;
  std::memcpy(&link_id, ticket.data() + sizeof "shm", sizeof link_id);
  const auto files = [&] {
    int count = 0;
    for (const char* suffix : {"gate", "bell", "server", "reader"}) {
      std::array<char, 64> path{};
      std::snprintf(path.data(), path.size(), "/dev/shm/stele-%016llx.%s", link_id, suffix);
      count += access(path.data(), F_OK) == 0 ? 1 : 0;
    }
    return count;
  };
  EXPECT_EQ(files(), 3);
  const auto peer = connect_ready(endpoint, ticket);
  EXPECT_EQ(files(), 0);
  EXPECT_TRUE(reads_well(endpoint, *peer, server));
}

// As between two services under Ubuntu's default ptrace rules.
TEST(Shm, WorksWhereTheReaderMayNotCopyFromTheServer) {
  const Child server("server", "shm", {"FI_SHM_DISABLE_CMA=1"});
  const Endpoints endpoints = open_endpoints({.fabric = "shm"});
  Endpoint& endpoint = *endpoints.best_first.at(0);
  const auto peer = connect_ready(endpoint, server.admit(endpoint.address()));
  for (const uint32_t bytes : {8U, 5000U, 300'000U}) {
    const std::vector<Wanted> reads(8, {peer.get(), server.pid(), 77, bytes});
    EXPECT_EQ(Batch(endpoint, reads).finish().right, reads.size());
  }
}

}  // namespace
}  // namespace stele::rdma::harness
