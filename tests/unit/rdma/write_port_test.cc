// What every write port promises. Both ends are in this process.
#include <cstring>
#include <list>
#include <random>

#include "rdma/efa_writes.h"
#include "tests/unit/rdma/processes.h"
#include "tests/unit/rdma/writing.h"

namespace stele::rdma::harness {
namespace {

// The dialer's --fabric, and the acceptor's.
using Choices = std::pair<std::string, std::string>;

std::vector<Choices> choices_under_test() {
  std::vector<Choices> choices;
  const std::vector<std::string> fabrics = fabrics_under_test();
  for (const std::string& fabric : fabrics) {
    if (fabric != "shm") choices.emplace_back(fabric, fabric);
  }
  if (std::ranges::count(fabrics, "efa") > 0 && std::ranges::count(fabrics, "srd") > 0) {
    choices.insert(choices.end(), {{"efa", "srd"}, {"srd", "efa"}});
  }
  return choices;
}

class Writes : public ::testing::TestWithParam<Choices> {
 protected:
  void SetUp() override {
    if (std::getenv("STELE_TEST_FABRICS") == nullptr && on_efa()) {
      GTEST_SKIP() << "libstele-fake-efa.so has not been built";
    }
    open_ports();
    if (GetParam().first == "efa" || GetParam().second == "efa") {
      if (dialing_->name() == "srd" && accepting_->name() == "srd") {
        GTEST_SKIP() << "this libfabric has no efa-direct that may be used";
      }
    }
  }

  void open_ports(size_t max_pairs = 4) {
    dialing_ = open_port(GetParam().first, false, max_pairs);
    accepting_ = open_port(GetParam().second, true, max_pairs);
  }

  static bool on_efa() { return GetParam().first == "efa" || GetParam().first == "srd"; }
  bool drive_ports(const std::vector<End*>& ends, const std::function<bool()>& done) {
    return drive({dialing_.get(), accepting_.get()}, ends, done);
  }

  std::unique_ptr<WritePort> dialing_;
  std::unique_ptr<WritePort> accepting_;
};

TEST_P(Writes, AreOfOneFamilyAndStartOnZeroedPages) {
  EXPECT_EQ(dialing_->family(), on_efa() ? "efa" : GetParam().first);
  EXPECT_EQ(accepting_->family(), dialing_->family());
  Connection rings(*dialing_, *accepting_, 3 * 4096);
  for (End* end : {&rings.dialer, &rings.acceptor}) {
    for (const std::span<const char> ring : {end->pair->inbox(), {end->pair->outbox()}}) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(ring.data()) % 4096, 0U);
      EXPECT_EQ(std::string(ring.begin(), ring.end()), std::string(3 * 4096, '\0'));
    }
  }
}

// Several times as many as there are receives, so those must be posted again.
TEST_P(Writes, AreInPlaceWhenTheyAreSignalledInBothDirections) {
  open_ports(1);
  Connection rings(*dialing_, *accepting_);
  std::mt19937 random(1);
  for (size_t round = 0; round < 12; ++round) {
    End& from = round % 2 == 0 ? rings.dialer : rings.acceptor;
    End& to = round % 2 == 0 ? rings.acceptor : rings.dialer;
    const size_t count = round < 2 ? 2 : kMaxWritesUnderWay;
    const auto share = static_cast<uint32_t>(kTestRingBytes / count);
    // No signal reads the same with its bytes swapped, and the last has every bit but one.
    const auto first = static_cast<uint16_t>(0xffff - count - round * 0x1234);
    std::vector<Write> writes;
    for (const uint16_t signal : signals(first, count)) {
      const uint32_t bytes = round < 2 ? share : 1 + random() % share;
      const auto offset = static_cast<uint32_t>((writes.size() + 1) * share - bytes);
      std::memset(&from.pair->outbox()[offset], static_cast<int>(1 + random() % 255), bytes);
      writes.push_back({offset, bytes, signal});
    }
    to.check_arrival = [&](uint16_t signal) {
      const auto [offset, bytes, own] = writes.at(signal - first);
      EXPECT_EQ(std::memcmp(&to.pair->inbox()[offset], &from.pair->outbox()[offset], bytes), 0);
    };
    from.pair->post(writes);
    ASSERT_TRUE(rings.drive([&] { return rings.settled(from, to, count); }));
    EXPECT_EQ(sorted(std::exchange(to.arrivals, {})), signals(first, count));
    EXPECT_EQ(sorted(std::exchange(from.written, {})),
              signals(first, dialing_->mapped() ? 0 : count));
    EXPECT_TRUE(std::ranges::equal(to.pair->inbox(), from.pair->outbox()));
  }
  EXPECT_TRUE(rings.dialer.failures.empty() && rings.acceptor.failures.empty());
}

TEST_P(Writes, ReachOnlyTheirOwnPair) {
  std::list<Connection> all;
  while (all.size() < 4) all.emplace_back(*dialing_, *accepting_);
  uint16_t first = 0;
  for (Connection& rings : all) {
    first += 100;
    rings.dialer.pair->outbox()[first] = 'x';
    rings.dialer.post_bytes(first, kMaxWritesUnderWay);
  }
  first = 0;
  for (Connection& rings : all) {
    first += 100;
    ASSERT_TRUE(rings.drive(
        [&] { return rings.settled(rings.dialer, rings.acceptor, kMaxWritesUnderWay); }));
    EXPECT_EQ(sorted(rings.acceptor.arrivals), signals(first, kMaxWritesUnderWay));
    EXPECT_EQ(std::ranges::count(rings.acceptor.pair->inbox(), 'x'), 1);
    EXPECT_EQ(rings.acceptor.pair->inbox()[first], 'x');
  }
}

TEST_P(Writes, GoBothWaysBetweenTwoServers) {
  dialing_ = open_port(GetParam().first, true);
  const Connection there(*dialing_, *accepting_);
  const Connection back(*accepting_, *dialing_);
  EXPECT_TRUE(there.acceptor.connected && back.acceptor.connected);
}

TEST_P(Writes, LeaveAnIdlePortQuiet) {
  Connection idle(*dialing_, *accepting_);
  Connection closed(*dialing_, *accepting_);
  closed.dialer.pair.reset();
  for (WritePort* port : {dialing_.get(), accepting_.get()}) {
    pollfd readable{port->wait_fd(), POLLIN, 0};
    EXPECT_TRUE(eventually(
        [&] { return !port->poll() && port->prepare_wait() && poll(&readable, 1, 20) == 0; }));
  }
}

TEST_P(Writes, AreRefusedByAFullPortUntilAPairGoes) {
  open_ports(1);
  for (int i = 0; i < 3; ++i) {
    const Connection rings(*dialing_, *accepting_);
    EXPECT_THROW(End(*dialing_, WritePort::Role::kDialer), Error);
    EXPECT_THROW(End(*accepting_, WritePort::Role::kAcceptor), Error);
  }
}

TEST_P(Writes, StillArriveAfterTheirPairIsDestroyed) {
  Connection rings(*dialing_, *accepting_);
  std::ranges::fill(rings.dialer.pair->outbox(), 'x');
  constexpr uint32_t kHalf = kTestRingBytes / 2;
  const std::array<Write, 2> writes{{{0, kHalf, 0}, {kHalf, kHalf, 1}}};
  rings.dialer.pair->post(writes);
  rings.dialer.pair.reset();
  ASSERT_TRUE(rings.drive([&] { return rings.acceptor.arrivals.size() == 2; }));
  EXPECT_EQ(std::ranges::count(rings.acceptor.pair->inbox(), 'x'), kTestRingBytes);
  EXPECT_TRUE(rings.dialer.written.empty());
}

// The new inbox is likely to lie where the old one did.
TEST_P(Writes, FailOnceAndLandNowhereAfterTheInboxIsRevoked) {
  Connection rings(*dialing_, *accepting_);
  rings.acceptor.pair.reset();
  Connection next(*dialing_, *accepting_);
  std::ranges::fill(rings.dialer.pair->outbox(), 'x');
  rings.dialer.post_bytes(1, 8);
  ASSERT_TRUE(rings.drive([&] { return !rings.dialer.failures.empty(); }));
  rings.dialer.post_bytes(9, 8);

  next.dialer.post_bytes(100, 1);
  ASSERT_TRUE(next.drive([&] { return next.settled(next.dialer, next.acceptor, 1); }));
  EXPECT_EQ(next.acceptor.arrivals, signals(100, 1));
  EXPECT_EQ(std::ranges::count(next.acceptor.pair->inbox(), 'x'), 0);
  EXPECT_EQ(rings.dialer.failures.size(), 1U);
  EXPECT_TRUE(rings.dialer.written.empty());
  EXPECT_TRUE(next.dialer.failures.empty());
}

TEST_P(Writes, FailAfterTheOtherPortIsGone) {
  Connection rings(*dialing_, *accepting_);
  rings.acceptor.pair.reset();
  accepting_.reset();
  rings.dialer.post_bytes(1, 1);
  EXPECT_TRUE(
      drive({dialing_.get()}, {&rings.dialer}, [&] { return !rings.dialer.failures.empty(); }));
}

TEST_P(Writes, TakeNoMalformedOffer) {
  const End dialer(*dialing_, WritePort::Role::kDialer);
  const End acceptor(*accepting_, WritePort::Role::kAcceptor);
  acceptor.pair->connect(dialer.pair->offer(), "127.0.0.1");
  const std::string offer = acceptor.pair->offer();
  for (const std::string& bad :
       {std::string(), offer + "x", offer.substr(0, offer.size() - 1), "x" + offer.substr(1)}) {
    const End other(*dialing_, WritePort::Role::kDialer);
    EXPECT_THROW(other.pair->connect(bad, "127.0.0.1"), Error);
  }
}

TEST_P(Writes, TakeNoRingOfAnotherSize) {
  End dialer(*dialing_, WritePort::Role::kDialer);
  End acceptor(*accepting_, WritePort::Role::kAcceptor, kTestRingBytes / 2);
  try {
    acceptor.pair->connect(dialer.pair->offer(), "127.0.0.1");
    dialer.pair->connect(acceptor.pair->offer(), "127.0.0.1");
    EXPECT_TRUE(drive_ports({}, [&] { return !dialer.failures.empty(); }));
  } catch (const Error& error) {
    EXPECT_TRUE(mentions(error.what(), "another size"));
  }
  EXPECT_FALSE(dialer.connected);
}

TEST_P(Writes, HonourATokenOnceAndOnlyWhileItsPairLives) {
  if (on_efa()) GTEST_SKIP() << "this fabric has no tokens";
  const auto refused = [&](const std::string& offer) {
    End dialer(*dialing_, WritePort::Role::kDialer);
    dialer.pair->connect(offer, "127.0.0.1");
    drive_ports({}, [&] { return dialer.connected || !dialer.failures.empty(); });
    return !dialer.connected && dialer.failures.size() == 1;
  };
  Connection rings(*dialing_, *accepting_);
  EXPECT_TRUE(refused(rings.acceptor.pair->offer()));

  End acceptor(*accepting_, WritePort::Role::kAcceptor);
  acceptor.pair->connect(rings.dialer.pair->offer(), "127.0.0.1");
  const std::string withdrawn = acceptor.pair->offer();
  acceptor.pair.reset();
  EXPECT_TRUE(refused(withdrawn));

  rings.dialer.post_bytes(1, 1);
  EXPECT_TRUE(rings.drive([&] { return rings.settled(rings.dialer, rings.acceptor, 1); }));
}

// Those that need the fake device's settings or counters.
class EfaWrites : public Writes {
 protected:
  void SetUp() override {
    if (!fake_device_loaded()) GTEST_SKIP() << "the fake EFA device is not loaded";
    Writes::SetUp();
  }

  FakeCounters counters_;
};

TEST_P(EfaWrites, RingOneDoorbellForAPost) {
  Connection rings(*dialing_, *accepting_);
  const auto before = counters_.read();
  rings.dialer.post_bytes(1, kMaxWritesUnderWay);
  ASSERT_TRUE(
      rings.drive([&] { return rings.settled(rings.dialer, rings.acceptor, kMaxWritesUnderWay); }));
  const auto after = counters_.read();
  EXPECT_EQ(after.at("write_doorbells") - before.at("write_doorbells"), 1U);
  EXPECT_EQ(after.at("writes") - before.at("writes"), kMaxWritesUnderWay);
  EXPECT_EQ(after.at("sends"), before.at("sends"));
}

TEST_P(EfaWrites, MakeOnlyInboxesWritableAndHoldNothingAfterwards) {
  const Export arena = export_arena(kTestArenaBytes, {.fabric = "srd"});
  const auto before = counters_.read();
  EXPECT_EQ(before.at("remotely_writable_bytes"), 0U);
  {
    const Connection rings(*dialing_, *accepting_);
    EXPECT_EQ(counters_.read().at("remotely_writable_bytes"), 2 * kTestRingBytes);
  }
  const auto after = counters_.read();
  for (const char* held : {"remotely_writable_bytes", "registered_bytes", "address_handles"}) {
    EXPECT_EQ(after.at(held), before.at(held)) << held;
  }
}

TEST_P(EfaWrites, LeaveAnInboxUnreadableAndTheArenaOutOfReach) {
  const Export arena = export_arena(kTestArenaBytes, {.fabric = "srd"});
  const Endpoints readers = open_endpoints({.fabric = "srd"});
  Endpoint& reader = *readers.best_first.at(0);
  const auto admission = arena.exporters.at(0)->admit(reader.address());
  const auto ticket = from_wire<srd::Ticket>(srd::kName, "ticket", admission->ticket());
  const Connection rings(*dialing_, *accepting_);
  const auto offer = efa::WriteOffer::decode(rings.acceptor.pair->offer(), kTestRingBytes);

  for (const Region& region : {offer.inbox, ticket.arena}) {
    const auto peer = reader.connect(to_wire(srd::kName, srd::Ticket{offer.address, region}), 1);
    const Read read{peer.get(), 0, reader.landing().data(), 1, 0};
    Completion completion{};
    ASSERT_EQ(reader.post({&read, 1}), 1U);
    ASSERT_TRUE(eventually([&] { return reader.poll({&completion, 1}) == 1; }));
    EXPECT_FALSE(completion.ok);
    EXPECT_TRUE(mentions(reader.last_error(), "EFA status 7"));
  }
  for (const srd::Address& through : {offer.address, ticket.server}) {
    End writer(*dialing_, WritePort::Role::kDialer);
    const Region start{ticket.arena.base, kTestRingBytes, ticket.arena.key};
    writer.pair->connect(efa::WriteOffer{through, start, offer.tag}.encode(), "");
    ASSERT_TRUE(drive_ports({}, [&] { return writer.connected; }));
    writer.pair->outbox()[0] = 'x';
    writer.post_bytes(0, 1);
    ASSERT_TRUE(drive_ports({}, [&] { return !writer.failures.empty(); }));
    EXPECT_EQ(arena.arena[0], '\0');
  }
}

// Each of three writers has its full share under way, for a port that was sized for one.
TEST_P(EfaWrites, WaitForReceivesWhileUnknownTagsFloodThePort) {
  accepting_ = open_port(GetParam().second, true, 1);
  Connection rings(*dialing_, *accepting_);
  auto offer = efa::WriteOffer::decode(rings.acceptor.pair->offer(), kTestRingBytes);
  std::list<End> strangers;
  while (strangers.size() < 3) {
    End& stranger = strangers.emplace_back(*dialing_, WritePort::Role::kDialer);
    offer.tag = static_cast<uint16_t>(offer.tag + 1);
    stranger.pair->connect(offer.encode(), "");
    ASSERT_TRUE(drive({dialing_.get()}, {}, [&] { return stranger.connected; }));
  }
  const uint64_t refusals = counters_.read().at("receiver_not_ready");
  for (const End& stranger : strangers) stranger.post_bytes(100, kMaxWritesUnderWay);
  ASSERT_TRUE(eventually([&] { return counters_.read().at("receiver_not_ready") > refusals; }));
  rings.dialer.post_bytes(1, 1);
  ASSERT_TRUE(rings.drive([&] {
    return rings.settled(rings.dialer, rings.acceptor, 1) &&
           std::ranges::all_of(strangers, [](const End& stranger) {
             return stranger.written.size() == kMaxWritesUnderWay;
           });
  }));
  EXPECT_EQ(rings.acceptor.arrivals, signals(1, 1));
}

std::string choices_name(const ::testing::TestParamInfo<Choices>& choices) {
  const auto& [dialer, acceptor] = choices.param;
  return dialer == acceptor ? dialer : dialer + "_to_" + acceptor;
}

INSTANTIATE_TEST_SUITE_P(All, Writes, ::testing::ValuesIn(choices_under_test()), choices_name);
INSTANTIATE_TEST_SUITE_P(Fake, EfaWrites,
                         ::testing::Values(Choices{"srd", "srd"}, Choices{"efa", "efa"}),
                         choices_name);

// One test for all fabrics, since it takes the whole of kLingerNs.
TEST(Lingering, CountsAgainstThePortUntilItsTimeIsUp) {
  struct Stalled {
    std::unique_ptr<WritePort> dialing;
    std::unique_ptr<WritePort> accepting;
    std::unique_ptr<Connection> rings;
  };
  const auto has_room = [](const Stalled& stalled) {
    stalled.dialing->poll();
    try {
      const End end(*stalled.dialing, WritePort::Role::kDialer);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  std::vector<Stalled> all;
  const int64_t start_ns = monotonic_ns();
  for (const auto& [fabric, other] : choices_under_test()) {
    const bool needs_fake = fabric == "efa" || fabric == "srd";
    if (fabric == "local" || fabric != other) continue;
    if (needs_fake && std::getenv("STELE_TEST_FABRICS") == nullptr) continue;
    Stalled& stalled =
        all.emplace_back(Stalled{open_port(fabric, false, 1), open_port(fabric, true, 1)});
    stalled.rings = std::make_unique<Connection>(*stalled.dialing, *stalled.accepting);
    // The acceptor is no longer polled. A device goes on without that until its receives run out.
    End& dialer = stalled.rings->dialer;
    for (int round = 0; round < (fabric == "tcp" ? 0 : 2); ++round) {
      dialer.post_bytes(0, kMaxWritesUnderWay);
      ASSERT_TRUE(drive({stalled.dialing.get()}, {},
                        [&] { return dialer.written.size() == kMaxWritesUnderWay; }));
      dialer.written.clear();
    }
    dialer.post_bytes(0, 2);
    dialer.pair.reset();
    EXPECT_FALSE(has_room(stalled)) << fabric;
  }
  for (Stalled& stalled : all) {
    SCOPED_TRACE(stalled.dialing->name());
    EXPECT_TRUE(eventually([&] { return usleep(10'000) == 0 && has_room(stalled); }));
    EXPECT_GE(monotonic_ns() - start_ns, WritePort::kLingerNs);
    // The writes that were given up on now meet a port that has forgotten them.
    stalled.rings.reset();
    EXPECT_NO_THROW(Connection(*stalled.dialing, *stalled.accepting));
  }
}

}  // namespace
}  // namespace stele::rdma::harness
