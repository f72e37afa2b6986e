#include "tests/sim/network.h"

#include <array>
#include <utility>

namespace stele::sim {

// One connection. End 0 dialled it.
struct Wire : std::enable_shared_from_this<Wire> {
  struct End {
    Host* host;
    // Its socket's, and null once that is closed.
    net::Timer* on_readable = nullptr;
    net::Timer* on_writable = nullptr;
    std::string incoming;  // sent to this end and not yet read
    size_t arrived_bytes = 0;
    bool finished = false;  // the other end has said that it will send no more
    bool reset = false;
  };

  Wire(World& owner, const Plan& settings, Host& from, Host& to)
      : world(owner), plan(settings), dice(owner.dice().next()), ends{End{&from}, End{&to}} {}

  // Applies `change` to an end, once a packet could have got there.
  template <typename Change>
  void send(size_t to, Change change) {
    const int64_t wait_ns = std::max<int64_t>(blocked_until_ns(to) - world.now_ns(), 0);
    world.after(wait_ns + dice.delay(plan.latency_ns), [wire = shared_from_this(), to, change] {
      if (wire->dropped) return;
      if (wire->world.now_ns() < wire->blocked_until_ns(to)) return wire->send(to, change);
      change(wire->ends[to]);
      wire->wake(to);
    });
  }

  void drop(int64_t first_notice_ns, int64_t second_notice_ns) {
    dropped = true;
    for (const size_t side : {0, 1}) {
      world.after(side == 0 ? first_notice_ns : second_notice_ns,
                  [wire = shared_from_this(), side] {
                    wire->ends[side].reset = true;
                    wire->wake(side);
                  });
    }
  }

  void wake(size_t side) {
    const End& end = ends[side];
    if (end.on_readable == nullptr) {
      if (!end.incoming.empty()) send(1 - side, [](End& other) { other.reset = true; });
      ends[side].incoming.clear();
      return;
    }
    end.on_readable->start(0);
    if (end.reset) end.on_writable->start(0);
  }

  int64_t blocked_until_ns(size_t to) const {
    return std::max({held_until_ns, ends[0].host->cut_off_until_ns,
                     Network::cut_until_ns(*ends[1 - to].host, *ends[to].host)});
  }

  World& world;
  const Plan& plan;
  Dice dice;
  std::array<End, 2> ends;
  int64_t held_until_ns = 0;
  bool dropped = false;
};

namespace {

class Socket final : public net::Stream {
 public:
  Socket(std::shared_ptr<Wire> wire, size_t side)
      : wire_(std::move(wire)),
        side_(side),
        own_(wire_->ends[side]),
        other_(wire_->ends[1 - side]),
        readable_(own_.host->timer([this] { deliver(); })),
        writable_(own_.host->timer([this] {
          if (std::exchange(awaits_room_, false)) handler_->on_writable();
        })) {
    own_.on_readable = readable_.get();
    own_.on_writable = writable_.get();
  }

  ~Socket() override {
    own_.on_readable = own_.on_writable = nullptr;
    if (own_.incoming.empty()) finish_writing();
    wire_->wake(side_);
  }

  void set_handler(Handler& handler) override { handler_ = &handler; }

  void read(std::span<char> into) override {
    if (!into_.empty() || into.empty()) wire_->world.fail("a second read, or a read of nothing");
    into_ = into;
    if (own_.arrived_bytes > 0 || own_.finished || own_.reset) readable_->start(0);
  }

  ptrdiff_t write(std::span<const std::string_view> pieces) override {
    if (own_.reset || finished_ || own_.host->being_killed()) return kBroken;
    size_t bytes = 0;
    for (std::string_view piece : pieces) {
      piece = piece.substr(0, room_bytes());
      other_.incoming += piece;
      bytes += piece.size();
    }
    // Only a count travels, so packets that overtake each other keep the bytes in order.
    const size_t first = bytes > 1 && wire_->dice.one_in(4) ? wire_->dice.below(bytes) : 0;
    for (const size_t part : {first, bytes - first}) {
      if (part > 0) wire_->send(1 - side_, [part](Wire::End& end) { end.arrived_bytes += part; });
    }
    return static_cast<ptrdiff_t>(bytes);
  }

  void await_writable() override {
    awaits_room_ = true;
    if (room_bytes() > 0 || own_.reset) writable_->start(0);
  }

  void finish_writing() override {
    if (std::exchange(finished_, true)) return;
    wire_->send(1 - side_, [](Wire::End& end) { end.finished = true; });
  }

  net::Address peer() const override { return {other_.host->name(), 1}; }
  net::Address local() const override { return {own_.host->name(), 1}; }
  bool peer_is_loopback() const override { return true; }

 private:
  size_t room_bytes() const { return wire_->plan.socket_bytes - other_.incoming.size(); }

  void deliver() {
    if (into_.empty()) return;
    const size_t bytes = std::min(own_.arrived_bytes, into_.size());
    if (bytes > 0) {
      if (own_.incoming.size() == wire_->plan.socket_bytes && other_.on_writable != nullptr) {
        other_.on_writable->start(0);
      }
      own_.incoming.copy(std::exchange(into_, {}).data(), bytes);
      own_.incoming.erase(0, bytes);
      own_.arrived_bytes -= bytes;
      handler_->on_read(bytes);
    } else if (own_.reset || (own_.finished && own_.incoming.empty())) {
      into_ = {};
      handler_->on_read_end(own_.reset ? "connection reset by peer" : "");
    }
  }

  std::shared_ptr<Wire> wire_;
  size_t side_;
  Wire::End& own_;
  Wire::End& other_;
  std::unique_ptr<net::Timer> readable_;
  std::unique_ptr<net::Timer> writable_;
  Handler* handler_ = nullptr;
  std::span<char> into_;
  bool awaits_room_ = false;
  bool finished_ = false;
};

struct Dial final : net::Operation {
  std::unique_ptr<net::Timer> timer;
};

}  // namespace

std::unique_ptr<net::Operation> Network::dial(Host& from, const std::string& to, int64_t timeout_ns,
                                              net::Loop::Connected done) {
  Host& callee = *hosts_.at(to);
  const int64_t open_ns = std::max({world_.now_ns(), from.cut_off_until_ns,
                                    cut_until_ns(from, callee), cut_until_ns(callee, from)});
  const int64_t wait_ns = open_ns - world_.now_ns() + world_.dice().delay(2 * plan_.latency_ns);
  auto dial = std::make_unique<Dial>();
  dial->timer =
      from.timer([this, &from, &callee, late = wait_ns > timeout_ns, done = std::move(done)] {
        if (late) return done(nullptr, "connection timed out");
        std::unique_ptr<net::Stream> stream = join(from, callee);
        const std::string_view error = stream ? "" : "connection refused";
        done(std::move(stream), error);
      });
  dial->timer->start(std::min(wait_ns, timeout_ns));
  return dial;
}

void Network::cut(Host& from, const Host& to, int64_t duration_ns) {
  int64_t& until_ns = from.unheard_until_ns[&to];
  until_ns = std::max(until_ns, world_.now_ns() + duration_ns);
}

void Network::part(Host& a, Host& b, int64_t duration_ns) {
  cut(a, b, duration_ns);
  cut(b, a, duration_ns);
}

int64_t Network::cut_until_ns(const Host& from, const Host& to) {
  const auto found = from.unheard_until_ns.find(&to);
  return found != from.unheard_until_ns.end() ? found->second : 0;
}

void Network::hold_up_a_connection() {
  const int64_t until_ns = world_.now_ns() + plan_.outage_ns(world_.dice());
  if (const auto wire = any_wire()) wire->held_until_ns = until_ns;
}

void Network::drop_a_connection() {
  Dice& dice = world_.dice();
  const auto notice_ns = [&] {
    return dice.one_in(2) ? plan_.outage_ns(dice) : dice.delay(plan_.latency_ns);
  };
  const std::array<int64_t, 2> notices = {notice_ns(), notice_ns()};
  if (const auto wire = any_wire()) wire->drop(notices[0], notices[1]);
}

void Network::drop_connections(const Host& from, const Host& to) {
  for (const auto& wire : wires_) {
    if (wire->dropped || wire->ends[0].host != &from || wire->ends[1].host != &to) continue;
    wire->drop(plan_.outage_ns(world_.dice()), 1);
  }
}

void Network::drop_connections_of(const Host& host) {
  for (const auto& wire : wires_) {
    if (wire->dropped || (wire->ends[0].host != &host && wire->ends[1].host != &host)) continue;
    const int64_t notice_ns = 2 * plan_.outage_ns(world_.dice());
    wire->drop(notice_ns, notice_ns);
  }
}

std::unique_ptr<net::Stream> Network::join(Host& from, Host& to) {
  if (!to.accept) return nullptr;
  const auto wire = wires_.emplace_back(std::make_shared<Wire>(world_, plan_, from, to));
  // The kernel completes a connection even while the process is paused.
  to.post([&to, waiting = std::make_shared<std::unique_ptr<Socket>>(new Socket(wire, 1))] {
    to.accept(std::move(*waiting));
  });
  return std::make_unique<Socket>(wire, 0);
}

std::shared_ptr<Wire> Network::any_wire() {
  std::erase_if(wires_, [](const auto& wire) {
    return wire->dropped || (!wire->ends[0].on_readable && !wire->ends[1].on_readable);
  });
  return wires_.empty() ? nullptr : wires_[world_.dice().below(wires_.size())];
}

}  // namespace stele::sim
