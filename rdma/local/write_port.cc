// Both rings of a pair lie in one memory file, which the acceptor makes. The Unix socket that hands
// it over then carries the signals, so the kernel orders them behind the bytes and wakes the other
// end. Nothing in the file is relied on, and it is never used for another pair.
#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cerrno>
#include <optional>

#include "common/base/registry.h"
#include "rdma/local/dispenser.h"
#include "rdma/local/local.h"
#include "rdma/wire.h"

namespace stele::rdma::local {
namespace {

class LocalPair;

// What a port lends to its pairs.
struct Handovers {
  FdSet watched;
  std::optional<Dispenser> dispenser;
  Registry<LocalPair> pairs;
};

class LocalPair final : public RingPair {
 public:
  LocalPair(Handovers& port, WritePort::Role role, size_t ring_bytes, Handler& handler)
      : port_(port),
        accepting_(role == WritePort::Role::kAcceptor),
        ring_bytes_(ring_bytes),
        handler_(handler) {}
  ~LocalPair() override {
    if (accepting_) port_.dispenser->withdraw(ticket_);
  }

  std::string offer() const override {
    return accepting_ ? to_wire(kName, ticket_) : std::string();
  }
  void connect(std::string_view offer, std::string_view /*peer_ip*/) override {
    accepting_ ? make_file() : dial(from_wire<Ticket>(kName, "offer", offer));
  }

  std::span<const char> inbox() const override { return ring(accepting_); }
  std::span<char> outbox() override { return ring(!accepting_); }

  void post(std::span<const Write> writes) override {
    assert(writes.size() <= kMaxWritesUnderWay);
    std::array<uint16_t, kMaxWritesUnderWay> signals;
    std::ranges::transform(writes, signals.begin(), &Write::signal);
    const auto bytes = static_cast<ssize_t>(writes.size() * sizeof signals[0]);
    // Credit keeps the socket from filling. If it does, poll() finds the end.
    if (send(socket_.get(), signals.data(), bytes, MSG_NOSIGNAL) != bytes)
      shutdown(socket_.get(), SHUT_RDWR);
  }

  int wait_fd() const override { return socket_.get(); }

  void poll() override {
    if (state_ != State::kConnected) return;
    std::array<uint16_t, 2 * kMaxWritesUnderWay> signals;
    const ssize_t bytes = recv(socket_.get(), signals.data(), sizeof signals, 0);
    if (bytes < 0 && errno == EAGAIN) return;
    if (bytes <= 0) return fail("it closed the connection");
    if (bytes % sizeof signals[0] != 0) return fail("it sent half a signal");
    for (const uint16_t signal : std::span(signals).first(bytes / sizeof signals[0]))
      handler_.on_arrival(signal);
  }

  void await_file() {
    if (state_ != State::kDialing) return;
    try {
      if (!take_file(socket_.get(), ticket_, 2 * ring_bytes_, file_)) return;
      map_file();
    } catch (const Error& error) {
      socket_ = Fd();
      return fail(error.what());
    }
    port_.watched.remove(socket_.get());
    finish_handover();
  }

 private:
  enum class State { kWaiting, kDialing, kConnected, kFailed };

  std::span<char> ring(bool second) const {
    return mapping_.bytes().subspan(second ? ring_bytes_ : 0, ring_bytes_);
  }

  void make_file() {
    file_ = Fd(memfd_create("stele-rings", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file_ || ftruncate(file_.get(), static_cast<off_t>(2 * ring_bytes_)) != 0 ||
        fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
      throw_errno("cannot make a memory file");
    }
    map_file();
    ticket_ = port_.dispenser->issue(file_.get(), [this](Fd& caller) {
      socket_ = std::move(caller);
      finish_handover();
    });
  }

  void dial(const Ticket& ticket) {
    ticket_ = ticket;
    socket_ = open_socket(SOCK_STREAM);
    if (!present_token(socket_.get(), ticket_)) throw Error("the server has too many callers");
    port_.watched.add(socket_.get());
    state_ = State::kDialing;
  }

  void map_file() {
    mapping_ = Mapping(2 * ring_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get());
    if (!mapping_) throw_errno("cannot map the rings");
  }

  void finish_handover() {
    file_ = Fd();
    state_ = State::kConnected;
    handler_.on_connected();
  }

  void fail(std::string_view why) {
    state_ = State::kFailed;
    handler_.on_failure(why);
  }

  Handovers& port_;
  Registry<LocalPair>::Entry registration_{port_.pairs, *this};
  bool accepting_;
  size_t ring_bytes_;
  Handler& handler_;
  State state_ = State::kWaiting;
  Ticket ticket_{};
  Fd file_;  // until it has been handed over
  Mapping mapping_;
  Fd socket_;
};

class LocalWritePort final : public WritePort {
 public:
  LocalWritePort(bool accepts, size_t max_pairs) : max_pairs_(max_pairs) {
    if (accepts) handovers_.dispenser.emplace(SOCK_STREAM, handovers_.watched);
  }

  std::string_view name() const override { return kName; }
  bool mapped() const override { return true; }

  std::unique_ptr<RingPair> open(Role role, size_t ring_bytes,
                                 RingPair::Handler& handler) override {
    assert(role == Role::kDialer || handovers_.dispenser);
    if (handovers_.pairs.size() >= max_pairs_) throw Error("there are too many rings");
    return std::make_unique<LocalPair>(handovers_, role, ring_bytes, handler);
  }

  bool poll() override {
    for (LocalPair* pair : handovers_.pairs) pair->await_file();
    return handovers_.dispenser && handovers_.dispenser->progress() == 0;
  }
  int wait_fd() const override { return handovers_.watched.get(); }
  bool prepare_wait() override { return true; }

 private:
  size_t max_pairs_;
  Handovers handovers_;
};

}  // namespace

std::unique_ptr<WritePort> open_write_port(bool accepts, size_t max_pairs) {
  return std::make_unique<LocalWritePort>(accepts, max_pairs);
}

}  // namespace stele::rdma::local
