// Both ends of a link and a socket beside it, under seeded interleavings. Each direction must
// deliver its bytes once and in order, whichever carrier takes them.
#include <gtest/gtest.h>

#include <string>

#include "common/bypass/application_end.h"
#include "common/bypass/proxy_end.h"
#include "tests/unit/bypass/scheduler.h"

namespace stele::bypass {
namespace {

using ModelLink = BasicLink<ScheduledWord>;

// Each breaks one rule, and must be caught.
enum class Mutant {
  kNone,
  kWritesBehindSocket,    // the application does not wait for its socket bytes to be read
  kReadsAheadOfSocket,    // it takes an offer while the socket holds earlier bytes
  kIgnoresBytesInFlight,  // it takes an empty socket for a drained one
  kSocketBeforeRing,      // the proxy reads the socket while the ring holds requests
  kSleepsWithoutLooking,  // it closes the gate and sleeps
  kNeverTakesBack,        // it leaves an offer to a reader that cannot see it
};

// One direction of a socket. Bytes are accepted, then arrive, then are read.
struct Pipe {
  size_t send(std::string_view more) {
    Scheduler::step();
    const size_t count = std::min(more.size(), capacity - (bytes.size() - read));
    bytes.append(more.substr(0, count));
    return count;
  }
  std::string receive(size_t most) {
    Scheduler::step();
    const size_t count = std::min(most, arrived - read);
    return bytes.substr(std::exchange(read, read + count), count);
  }

  size_t capacity = SIZE_MAX / 2;
  std::string bytes;
  size_t arrived = 0;
  size_t read = 0;
};

class Model {
 public:
  Model(uint64_t seed, Mutant mutant, ModelLink& link)
      : scheduler_(seed), mutant_(mutant), link_(reset(link)), proxy_(link, 0, 0) {
    // A few runs fill the rings and wrap them.
    scale_ = seed % 21 == 0 ? 1500 : 1;
    replies_pipe_.capacity = scale_ * (5 + scheduler_.below(200));
    replies_.resize(600 * scale_);
    std::minstd_rand bytes(seed + 1);
    for (char& byte : replies_) byte = static_cast<char>(bytes() >> 8);
    sees_reads_ = seed % 5 != 0;
  }

  // Returns what went wrong, if anything did.
  std::string run() {
    for (const char writer : {'a', 'b'}) scheduler_.add([=, this] { write_requests(writer); });
    scheduler_.add([this] { read_replies(); });
    scheduler_.add([this] { serve(); });
    scheduler_.add([this] { carry(); });
    scheduler_.run();
    if (received_ != replies_) return "the replies differ";
    return check_requests();
  }

  size_t ring_requests = 0;
  size_t ring_replies = 0;
  size_t taken_back = 0;

 private:
  static constexpr int kRequests = 20;
  static constexpr int kMaxTurns = 200'000;

  struct Socket {
    bool caught_up(uint64_t received) const {
      Scheduler::step();
      return model.mutant_ == Mutant::kWritesBehindSocket ||
             model.requests_pipe_.bytes.size() == received;
    }
    bool drained(uint64_t sent) const {
      const Pipe& pipe = model.replies_pipe_;
      Scheduler::step();
      const bool arrived = pipe.arrived >= sent || model.mutant_ == Mutant::kIgnoresBytesInFlight;
      Scheduler::step();
      return model.mutant_ == Mutant::kReadsAheadOfSocket || (arrived && pipe.read == pipe.arrived);
    }
    Model& model;
  };
  using End = ApplicationEnd<ModelLink, Socket>;

  static ModelLink& reset(ModelLink& link) {
    link.gate = link.requests_taken = link.offer = link.writing = link.socket_drained = {};
    return link;
  }

  bool one_in(size_t count) { return scheduler_.below(count) == 0; }
  size_t some_bytes() { return 1 + scheduler_.below(40 * scale_); }
  bool going() {
    Scheduler::step();
    return ++turns_ < kMaxTurns;
  }
  bool all_delivered() const {
    return writers_done_ == 2 && requests_.size() == written_ &&
           received_.size() >= replies_.size();
  }

  // Like a socket's, a small write must never be split by another thread's.
  void write_requests(char writer) {
    End end(link_, {*this});
    for (int i = 0; i < kRequests; ++i) {
      std::string request = std::string(1, writer) + static_cast<char>('A' + i) +
                            std::string(scheduler_.below(4 * scale_), '.') + '\n';
      const iovec piece{request.data(), request.size()};
      const bool by_ring = !one_in(4) && end.write({&piece, 1}, request.size(), !one_in(8));
      if (!by_ring) requests_pipe_.send(request);
      ring_requests += by_ring;
      written_ += request.size();
      for (size_t pause = scheduler_.below(60); pause > 0; --pause) Scheduler::step();
    }
    ++writers_done_;
  }

  std::string check_requests() const {
    if (requests_.size() != written_) return "requests were lost or never read";
    char next[] = {'A', 'A'};
    for (size_t at = 0; at < requests_.size();) {
      const size_t end = requests_.find_first_not_of('.', at + 2);
      const char writer = requests_[at];
      if ((writer != 'a' && writer != 'b') || requests_[at + 1] != next[writer - 'a']++ ||
          end == std::string::npos || requests_[end] != '\n') {
        return "requests are out of order";
      }
      at = end + 1;
    }
    return {};
  }

  void read_replies() {
    End end(link_, {*this});
    while (received_.size() < replies_.size() && going()) {
      std::string room(some_bytes(), 0);
      const iovec piece{room.data(), room.size()};
      const End::Take take = one_in(5) ? End::Take::kPeek : End::Take::kClaim;
      const size_t bytes = sees_reads_ && !one_in(6) ? end.read({&piece, 1}, 1, take) : 0;
      room.resize(bytes);
      if (bytes == 0) {
        if (one_in(10)) end.withdraw();
        received_ += replies_pipe_.receive(some_bytes());
      } else if (take == End::Take::kClaim) {
        received_ += room;
        ring_replies += bytes;
      } else if (replies_.compare(received_.size(), bytes, room) != 0) {
        received_ += "a wrong peek";
      }
    }
  }

  void carry() {
    while (!all_delivered() && going()) {
      Pipe& pipe = one_in(2) ? requests_pipe_ : replies_pipe_;
      if (one_in(3)) pipe.arrived = std::min(pipe.bytes.size(), pipe.arrived + some_bytes());
    }
  }

  void serve() {
    while (!all_delivered() && going()) {
      if (one_in(2)) take_requests();
      if (one_in(3)) give_replies();
      if (one_in(30) && mutant_ != Mutant::kNeverTakesBack) take_back();
      if (one_in(20)) sleep();
    }
  }

  void take_requests() {
    if (one_in(2)) proxy_.set_gate(true);
    const bool socket_readable = requests_pipe_.arrived > requests_pipe_.read;
    if (socket_readable && (proxy_.turn_to_socket() || mutant_ == Mutant::kSocketBeforeRing)) {
      const std::string bytes = requests_pipe_.receive(1 + some_bytes() / 8);
      requests_ += bytes;
      return proxy_.count_received(bytes.size());
    }
    std::string room(some_bytes(), 0);
    requests_.append(room, 0, proxy_.read_ring(room).value());
  }

  // Once it has no reply left to give, only the socket wakes it.
  void sleep() {
    if (sent_ < replies_.size() || proxy_.unclaimed() > 0 || proxy_.backlog() > 0) return;
    if (!proxy_.turn_to_socket() && mutant_ != Mutant::kSleepsWithoutLooking) return;
    while (requests_pipe_.arrived == requests_pipe_.read && !all_delivered() && going()) {
    }
  }

  void give_replies() {
    const std::string_view rest = std::string_view(replies_).substr(sent_, 2 * some_bytes());
    if (rest.empty()) return;
    if (proxy_.backlog() == 0 && one_in(3)) proxy_.presume_wanted();
    if (proxy_.backlog() == 0 && proxy_.wanted()) {
      const size_t cut = scheduler_.below(rest.size());
      const std::string_view pieces[] = {rest.substr(0, cut), rest.substr(cut)};
      sent_ += proxy_.write_ring(pieces);
      if (one_in(4)) proxy_.announce_more();
      if (!proxy_.wanted()) take_back();
    } else if (take_back()) {
      const size_t bytes = replies_pipe_.send(rest);
      sent_ += bytes;
      proxy_.count_sent(bytes);
    }
  }

  bool take_back() {
    return proxy_.take_back([this](std::string_view bytes) {
      ++taken_back;
      return replies_pipe_.send(bytes);
    });
  }

  Scheduler scheduler_;
  Mutant mutant_;
  ModelLink& link_;
  ProxyEnd<ModelLink> proxy_;
  Pipe requests_pipe_;
  Pipe replies_pipe_;
  size_t scale_;
  bool sees_reads_;
  int turns_ = 0;

  int writers_done_ = 0;
  size_t written_ = 0;
  std::string requests_;  // as the proxy got them
  std::string replies_;   // as it is to send them
  size_t sent_ = 0;
  std::string received_;
};

constexpr uint64_t kSeeds = 2000;

TEST(Handover, KeepsBothStreamsInOrder) {
  const auto link = std::make_unique<ModelLink>();
  size_t ring_requests = 0;
  size_t ring_replies = 0;
  size_t taken_back = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Model model(seed, Mutant::kNone, *link);
    ASSERT_EQ(model.run(), "") << "seed " << seed;
    ring_requests += model.ring_requests;
    ring_replies += model.ring_replies;
    taken_back += model.taken_back;
  }
  EXPECT_GT(ring_requests, kSeeds);
  EXPECT_GT(ring_replies, kSeeds);
  EXPECT_GT(taken_back, kSeeds);
}

TEST(Handover, NeedsEachOfItsRules) {
  const auto link = std::make_unique<ModelLink>();
  for (const Mutant mutant :
       {Mutant::kWritesBehindSocket, Mutant::kReadsAheadOfSocket, Mutant::kIgnoresBytesInFlight,
        Mutant::kSocketBeforeRing, Mutant::kSleepsWithoutLooking, Mutant::kNeverTakesBack}) {
    uint64_t seed = 0;
    while (seed < kSeeds && Model(seed, mutant, *link).run().empty()) ++seed;
    EXPECT_LT(seed, kSeeds) << "mutant " << static_cast<int>(mutant);
  }
}

}  // namespace
}  // namespace stele::bypass
