#include "rdma/stream/duplex.h"

#include <gtest/gtest.h>

#include <cstring>

#include "common/base/hash.h"
#include "tests/unit/fabric_stream/unordered_fabric.h"

namespace stele::rdma::stream {
namespace {

std::string noise(Random& dice, size_t bytes) {
  std::string text(bytes, '\0');
  for (char& byte : text) byte = static_cast<char>(dice.next());
  return text;
}

void fly_whole(End& from, size_t index, End& to) {
  for (int step = 0; step < 3; ++step) from.advance(index, SIZE_MAX / 2, to);
  to.poll();
}

// Lets all that can still happen, happen in good order.
void settle(End& a, End& b) {
  for (bool moved = true; moved;) {
    moved = false;
    for (const auto& [from, to] : {std::pair(&a, &b), std::pair(&b, &a)}) {
      const size_t before = from->sent_bytes + to->received.size();
      from->write(SIZE_MAX);
      moved |= !from->flights.empty() || !to->arrivals.empty();
      while (!from->flights.empty()) from->advance(0, SIZE_MAX / 2, *to);
      to->poll();
      to->read(to->inbox.size());
      moved |= from->sent_bytes + to->received.size() != before || !to->flights.empty();
    }
  }
}

struct Tally {
  // Whatever the fabric did, a prefix has arrived. Only a fault may keep it from being the whole.
  void judge(const End& from, const End& to) {
    ASSERT_TRUE(from.to_send.starts_with(to.received));
    ASSERT_TRUE(to.overwritten || !to.damaged());
    const bool is_whole = to.received.size() == from.to_send.size();
    ASSERT_TRUE(is_whole || to.damaged() || from.failed || to.failed);
    ++(is_whole ? whole : to.damaged() ? damaged : cut_short);
    survived_overwriting += is_whole && to.overwritten ? 1 : 0;
  }

  int whole = 0;
  int damaged = 0;
  int cut_short = 0;
  int survived_overwriting = 0;
};

// Gives each sequence of choices once, to a function that is run again and again.
class EveryChoice {
 public:
  size_t below(size_t bound) {
    if (depth_ == path_.size()) path_.push_back({0, bound});
    return path_[depth_++].first;
  }
  bool next() {
    depth_ = 0;
    while (!path_.empty() && ++path_.back().first == path_.back().second) path_.pop_back();
    return !path_.empty();
  }

 private:
  std::vector<std::pair<size_t, size_t>> path_;
  size_t depth_ = 0;
};

// Five chunks go round a ring that holds three.
TEST(Duplex, GivesAPrefixInEveryOrderWithAnyOneFault) {
  const Format format{.ring_bytes = 4 * kLineBytes, .key = 7};
  Random dice(1);
  const std::string text = noise(dice, 5 * (kLineBytes - sizeof(ChunkHeader)));
  Tally tally;
  EveryChoice choice;
  do {
    End a(format);
    End b(format);
    a.to_send = text;
    bool may_fault = true;
    for (a.write(SIZE_MAX); !a.failed && b.received != text && !b.damaged(); a.write(SIZE_MAX)) {
      std::vector<std::function<void()>> moves;
      for (size_t i = 0; i < a.flights.size(); ++i)
        moves.emplace_back([&, i] { fly_whole(a, i, b); });
      for (size_t i = 0; i < b.flights.size(); ++i)
        moves.emplace_back([&, i] { fly_whole(b, i, a); });
      if (b.duplex.receiver().readable()) moves.emplace_back([&] { b.read(text.size()); });
      const size_t sound_moves = moves.size();
      ASSERT_GT(sound_moves, 0U) << "it is stuck";
      for (size_t i = 0; may_fault && i < a.flights.size(); ++i)
        moves.emplace_back([&, i] { a.fail(i); });
      for (size_t i = 0; may_fault && i < a.ghosts.size(); ++i)
        moves.emplace_back([&, i] { a.haunt(i, 0, SIZE_MAX, b), b.poll(); });
      for (size_t i = 0; may_fault && i < b.ghosts.size(); ++i)
        moves.emplace_back([&, i] { b.haunt(i, 0, SIZE_MAX, a), a.poll(); });
      const size_t chosen = choice.below(moves.size());
      may_fault &= chosen < sound_moves;
      moves[chosen]();
    }
    if (a.failed) a.haunt(a.ghosts.size() - 1, 0, SIZE_MAX, b);
    settle(a, b);
    ASSERT_NO_FATAL_FAILURE(tally.judge(a, b));
  } while (choice.next());
  EXPECT_GT(tally.whole, 1000);
  EXPECT_GT(tally.damaged, 0);
  EXPECT_GT(tally.cut_short, 0);
  EXPECT_GT(tally.survived_overwriting, 0);
}

struct Faults {
  uint64_t ghosts_per_thousand = 0;
  uint64_t failures_per_thousand = 0;
};

void take_step(Random& dice, const Faults& faults, size_t longest, End& from, End& to) {
  const uint64_t fault = dice.below(1000);
  if (fault < faults.ghosts_per_thousand && !from.ghosts.empty()) {
    const size_t index = dice.below(from.ghosts.size());
    const size_t start = dice.below(2) * dice.below(from.ghosts[index].bytes.size());
    return from.haunt(index, start, dice.below(2) == 0 ? SIZE_MAX : dice.below(longest), to);
  }
  if (999 - fault < faults.failures_per_thousand && !from.flights.empty())
    return from.fail(dice.below(from.flights.size()));
  const uint64_t move = dice.below(12);
  if (move == 0) from.write(1 + dice.below(longest));
  if (move == 1) to.read(1 + dice.below(2 * longest));
  if (move == 2) to.poll();
  if (move > 2 && !from.flights.empty())
    from.advance(dice.below(from.flights.size()), 1 + dice.below(2 * longest), to);
}

// Both ends talk. Each direction goes at a pace of its own, so windows and rings fill and drain.
void converse(uint64_t seed, const Faults& faults, Tally& tally) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  Random dice(seed);
  const Format format{.ring_bytes = size_t{256} << dice.below(7), .key = dice.next()};
  const size_t longest = size_t{4} << dice.below(10);
  End a(format);
  End b(format);
  a.to_send = noise(dice, 60 * longest);
  b.to_send = noise(dice, dice.below(60 * longest));
  for (int phase = 0; phase < 10; ++phase) {
    for (uint64_t burst = dice.below(2) * 50; burst > 0; --burst) a.write(1 + dice.below(longest));
    const uint64_t share_of_a = dice.below(11);
    for (int step = 0; step < 200; ++step) {
      dice.below(10) < share_of_a ? take_step(dice, faults, longest, a, b)
                                  : take_step(dice, faults, longest, b, a);
      if (faults.ghosts_per_thousand > 0) continue;
      ASSERT_LE(std::max(a.arrivals.size(), b.arrivals.size()), 2 * kMaxWritesUnderWay);
    }
  }
  settle(a, b);
  tally.judge(a, b);
  tally.judge(b, a);
}

TEST(Duplex, DeliversEverythingHoweverWritesAreCutAndReordered) {
  Tally tally;
  for (uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) converse(seed, {}, tally);
  EXPECT_EQ(tally.whole, 600);
}

TEST(Duplex, NeverGivesAWrongByteWhenWritesFailOrLandLate) {
  Tally tally;
  for (uint64_t seed = 0; seed < 600 && !HasFailure(); ++seed)
    converse(seed, {.ghosts_per_thousand = 1 + seed % 20, .failures_per_thousand = seed % 2},
             tally);
  EXPECT_GT(tally.whole, 100);
  EXPECT_GT(tally.damaged, 100);
  EXPECT_GT(tally.cut_short, 100);
  EXPECT_GT(tally.survived_overwriting, 10);
}

TEST(Duplex, GoesOnWhenTheSignalsNumbersWrap) {
  const Format format{.ring_bytes = 4096, .key = 1};
  Random dice(2);
  End a(format);
  End b(format);
  a.to_send = noise(dice, 2 * (kNumberMask + 1) + 100);
  while (a.sent_bytes < a.to_send.size()) {
    for (int i = 0; i < 20; ++i) a.write(1);
    while (!a.flights.empty()) fly_whole(a, a.flights.size() - 1, b);
    b.read(100);
    while (!b.flights.empty()) fly_whole(b, 0, a);
  }
  EXPECT_EQ(a.duplex.sent_chunks(), a.to_send.size());
  EXPECT_TRUE(b.received == a.to_send);
}

TEST(Duplex, RefusesAWholeChunkOfAnotherLapOrStream) {
  const Format format{.ring_bytes = 4 * kLineBytes, .key = 7};
  for (const bool other_stream : {false, true}) {
    End a(format);
    End b({.ring_bytes = format.ring_bytes, .key = other_stream ? 8U : 7U});
    a.to_send = "abcd";
    for (int chunk = 0; chunk < 4; ++chunk) {
      a.write(1);
      while (!a.flights.empty()) fly_whole(a, 0, b);
      if (chunk == 3) a.haunt(0, 0, SIZE_MAX, b);
      b.read(10);
      while (!b.flights.empty()) fly_whole(b, 0, a);
    }
    EXPECT_EQ(b.received, other_stream ? "" : "abc");
    EXPECT_TRUE(b.damaged());
  }
}

TEST(Duplex, SendsCreditWithRequestsAndReplies) {
  const Format format{.ring_bytes = 64 << 10, .key = 3};
  End a(format);
  End b(format);
  a.to_send = b.to_send = std::string(100'000, 'x');
  for (int trip = 0; trip < 1000; ++trip) {
    for (const auto& [from, to] : {std::pair(&a, &b), std::pair(&b, &a)}) {
      from->write(100);
      while (!from->flights.empty()) fly_whole(*from, 0, *to);
      to->read(1000);
      ASSERT_TRUE(to->flights.empty()) << "a credit took a doorbell of its own";
    }
  }
  EXPECT_TRUE(a.received == b.to_send);
}

TEST(Duplex, KeepsNoMoreThanAWindowBackWhateverItIsCredited) {
  End end({.ring_bytes = 64 << 10, .key = 1, .mapped = true});
  const std::string_view byte[] = {"x"};
  for (uint16_t chunk = 1; chunk <= 2 * kWindow; ++chunk) {
    EXPECT_EQ(end.duplex.write(byte), chunk <= kWindow ? 1U : 0U);
    end.duplex.on_arrival(kCreditBit | chunk);
  }
  EXPECT_TRUE(end.duplex.pressed());
  EXPECT_EQ(end.duplex.take_writes().size(), kWindow);
}

// The sanitizers judge its accesses.
TEST(Duplex, StaysInsideItsRingsWhateverThePeerSends) {
  int read_something = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    Random dice(seed);
    End end({.ring_bytes = 1024, .key = seed, .mapped = seed % 4 != 0});
    end.to_send = noise(dice, 4000);
    for (int step = 0; step < 100 && !end.damaged(); ++step) {
      for (size_t line = 0; line < end.inbox.size(); line += kLineBytes) {
        const ChunkHeader header{dice.next(), dice.below(30) == 0 ? dice.next() : dice.below(250)};
        std::memcpy(&end.inbox[line], &header, sizeof header);
      }
      const uint64_t near = end.duplex.receiver().chunks() + dice.below(3);
      end.duplex.on_arrival(static_cast<uint16_t>(dice.below(2) == 0 ? near : dice.next()));
      end.duplex.on_arrival(kCreditBit | dice.below(40));
      end.write(dice.below(300));
      end.read(1 + dice.below(300));
      end.flights.clear();
    }
    ASSERT_TRUE(seed % 4 != 0 || end.received.empty()) << "noise passed a checksum";
    read_something += end.received.empty() ? 0 : 1;
  }
  EXPECT_GT(read_something, 100);
}

}  // namespace
}  // namespace stele::rdma::stream
