#include "rdma/stream/fabric_stream.h"

#include <fmt/core.h>

#include <utility>

#include "common/resp/writer.h"
#include "rdma/stream/ring_stream.h"

namespace stele::rdma::stream {
namespace {

// What is left of a connection that ended in its negotiation.
class EndedStream final : public net::Stream {
 public:
  EndedStream(net::Loop& loop, Verdict verdict)
      : verdict_(std::move(verdict)),
        read_timer_(loop.timer([this] { deliver(); })),
        write_timer_(loop.timer([this] { handler_->on_writable(); })) {}

  void set_handler(Handler& handler) override { handler_ = &handler; }
  void read(std::span<char> into) override {
    into_ = into;
    read_timer_->start(0);
  }
  ptrdiff_t write(std::span<const std::string_view> /*pieces*/) override { return kBroken; }
  void await_writable() override { write_timer_->start(0); }
  void finish_writing() override {}

  net::Address peer() const override { return {}; }
  net::Address local() const override { return {}; }
  bool peer_is_loopback() const override { return false; }

 private:
  void deliver() {
    const size_t bytes = verdict_.last_reply.copy(into_.data(), into_.size());
    verdict_.last_reply.erase(0, bytes);
    if (bytes > 0) return handler_->on_read(bytes);
    const std::string error = verdict_.why;
    handler_->on_read_end(error);
  }

  Verdict verdict_;
  std::unique_ptr<net::Timer> read_timer_;
  std::unique_ptr<net::Timer> write_timer_;
  Handler* handler_ = nullptr;
  std::span<char> into_;
};

// Keeps its owner's requests until the negotiation has chosen a stream, and then passes all on.
class FabricStream final : public net::Stream {
 public:
  FabricStream(Hub& hub, std::unique_ptr<net::Stream> socket, const DialOptions& options)
      : FabricStream(hub, *socket) {
    // So it is by default with a server on another host, which should cost no round trip.
    const PortDriver& best = *hub.best_first().front();
    const std::string_view why = hub.recent_failure(peer_.text(), best);
    if (why.empty() || hub.best_first().size() > 1) {
      negotiation_ = Negotiation::dial(hub, std::move(socket), options, settler());
      return;
    }
    outcome_.obstacle = fmt::format("{}: {}: {}{}{}", peer_.text(), best.port().name(), why,
                                    hub.obstacles().empty() ? "" : "; ", hub.obstacles());
    chosen_ = std::move(socket);
  }
  FabricStream(Hub& hub, net::Channel& accepted) : FabricStream(hub, accepted.stream()) {
    negotiation_ = Negotiation::accept(hub, accepted, settler());
  }

  void set_handler(Handler& handler) override {
    handler_ = &handler;
    if (chosen_) chosen_->set_handler(handler);
  }
  void read(std::span<char> into) override {
    if (chosen_) return chosen_->read(into);
    into_ = into;
  }
  bool lends_input() const override { return chosen_ && chosen_->lends_input(); }
  std::string_view peek() override { return chosen_ ? chosen_->peek() : std::string_view(); }
  void skip(size_t bytes) override { chosen_->skip(bytes); }
  ptrdiff_t write(std::span<const std::string_view> pieces) override {
    return chosen_ ? chosen_->write(pieces) : 0;
  }
  void announce(size_t bytes) override {
    if (chosen_) chosen_->announce(bytes);
  }
  size_t relay(Stream& from, size_t bytes, std::string& overflow) override {
    return chosen_ ? chosen_->relay(from, bytes, overflow) : 0;
  }
  void await_writable() override {
    if (chosen_) return chosen_->await_writable();
    awaiting_writable_ = true;
  }
  void finish_writing() override {
    if (chosen_) return chosen_->finish_writing();
    finishing_ = true;
  }

  net::Address peer() const override { return peer_; }
  net::Address local() const override { return local_; }
  bool peer_is_loopback() const override { return peer_is_loopback_; }

 private:
  FabricStream(Hub& hub, const net::Stream& socket)
      : hub_(hub),
        peer_(socket.peer()),
        local_(socket.local()),
        peer_is_loopback_(socket.peer_is_loopback()) {}

  Negotiation::Settled settler() {
    return [this](Verdict verdict, net::Channel& socket) {
      choose(std::move(verdict), socket);
      negotiation_.reset();
      chosen_->set_handler(*handler_);
      if (!into_.empty()) chosen_->read(into_);
      if (awaiting_writable_) chosen_->await_writable();
      if (finishing_) chosen_->finish_writing();
    };
  }

  void choose(Verdict verdict, net::Channel& socket) {
    switch (verdict.kind) {
      case Verdict::Kind::kRings:
        outcome_.fabric = verdict.rings->port().name();
        chosen_ = std::make_unique<RingStream>(hub_, socket, std::move(verdict.rings));
        break;
      case Verdict::Kind::kSocket:
        outcome_.obstacle = fmt::format("{}: {}", peer_.text(), verdict.why);
        chosen_ = socket.release();
        break;
      case Verdict::Kind::kEnded:
        chosen_ = std::make_unique<EndedStream>(hub_.loop(), std::move(verdict));
    }
  }

  Hub& hub_;
  net::Address peer_;
  net::Address local_;
  bool peer_is_loopback_;
  Hub::Outcome outcome_;
  Registry<const Hub::Outcome>::Entry registration_{hub_.outcomes(), outcome_};
  // One of these two.
  std::unique_ptr<Negotiation> negotiation_;
  std::unique_ptr<net::Stream> chosen_;

  Handler* handler_ = nullptr;
  std::span<char> into_;
  bool awaiting_writable_ = false;
  bool finishing_ = false;
};

std::string obstacle_to(const Hub& hub, const net::Channel& channel, int64_t version) {
  if (!hub.has_ports()) return hub.obstacles();
  if (version != kVersion) return fmt::format("streams have version {}", kVersion);
  if (!channel.idle() || !channel.input.empty()) return "the connection is busy";
  return {};
}

}  // namespace

std::unique_ptr<net::Stream> dial(Hub& hub, std::unique_ptr<net::Stream> socket,
                                  const DialOptions& options) {
  if (!hub.has_ports()) return socket;
  return std::make_unique<FabricStream>(hub, std::move(socket), options);
}

void accept(Hub& hub, net::Channel& channel, int64_t version) {
  const std::string obstacle = obstacle_to(hub, channel, version);
  obstacle.empty() ? channel.open(std::make_unique<FabricStream>(hub, channel))
                   : resp::write_request(channel.output, {kStay, obstacle});
}

}  // namespace stele::rdma::stream
