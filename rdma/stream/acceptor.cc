// The acceptor's side of a Negotiation.
#include <fmt/core.h>

#include "common/resp/writer.h"
#include "rdma/stream/negotiation.h"

namespace stele::rdma::stream {
namespace {

constexpr size_t kRingUnitBytes = 4096;
constexpr int kMaxTries = 8;

class Acceptor final : public Negotiation {
 public:
  Acceptor(Hub& hub, net::Channel& accepted, Settled settled)
      : Negotiation(hub, std::move(settled)) {
    socket_.take_over(accepted);
    const std::string id = std::to_string(hub.id());
    std::vector<std::string_view> words = {kFabrics, id, hub.obstacles()};
    for (const auto& driver : hub.best_first()) words.push_back(driver->port().family());
    resp::Writer(socket_.output, resp::Protocol::kResp2).words(words);
    begin();
  }

 private:
  bool awaits_message() const override { return true; }

  void take(const Message& message) override {
    if (message.is(kTry, 4) && ++tries_ <= kMaxTries) {
      answer_offer(message);
    } else if (message.is(kGo, 0) && rings_ && greeted_) {
      verdict_ = {.kind = Verdict::Kind::kRings, .rings = std::move(rings_)};
    } else if (message.is(kStay, 1)) {
      say({kStay});
      verdict_ = {Verdict::Kind::kSocket, message.text(1)};
    } else {
      give_up_on_peer();
    }
  }

  void answer_offer(const Message& message) {
    greeted_ = false;
    rings_.reset();
    try {
      const uint64_t ring_bytes = message.number(2).value_or(0);
      const std::optional<uint64_t> key = message.number(3);
      const size_t most_bytes = hub_.limits().large_ring_bytes;
      if (ring_bytes == 0 || ring_bytes % kRingUnitBytes != 0 || ring_bytes > most_bytes)
        throw Error(fmt::format("a ring must be a multiple of 4 KiB, up to {} bytes", most_bytes));
      if (!key) throw Error("the key is not a number");
      auto rings =
          std::make_unique<Rings>(hub_, driver_of(message.words[1]), WritePort::Role::kAcceptor,
                                  ring_bytes, *key, static_cast<Rings::Owner&>(*this));
      rings->connect(message.words[4], peer_.host);
      say({kTake, rings->offer()});
      rings_ = std::move(rings);
    } catch (const Error& error) {
      say({kRefuse, error.what()});
    }
  }

  PortDriver& driver_of(std::string_view family) const {
    for (const auto& driver : hub_.best_first()) {
      if (driver->port().family() != family) continue;
      check_privacy(driver->port());
      return *driver;
    }
    throw Error("there is no such fabric");
  }

  void watch_rings() override {
    if (greeted_ || !rings_->connected() || !rings_->duplex().heard_from_peer()) return;
    greeted_ = true;
    rings_->duplex().greet();
    rings_->send();
  }

  int tries_ = 0;
  bool greeted_ = false;
};

}  // namespace

std::unique_ptr<Negotiation> Negotiation::accept(Hub& hub, net::Channel& accepted,
                                                 Settled settled) {
  return std::make_unique<Acceptor>(hub, accepted, std::move(settled));
}

}  // namespace stele::rdma::stream
