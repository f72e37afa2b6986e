// How a connection's two ends agree on a fabric, or on staying with TCP. The dialer tries each
// fabric that both have. It believes in one only when a write has got through in each direction,
// since a fabric can be set up in full and still carry nothing.
//
// The ends take turns, so no message is on its way when the socket passes to its next user.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/net/channel.h"
#include "rdma/stream/messages.h"
#include "rdma/stream/rings.h"

namespace stele::rdma::stream {

// What a dialer wants.
struct DialOptions {
  RingSize size;
  std::string login;   // a whole request that the server needs first, if any
  std::string secret;  // in place of that, the cluster's
  // The owner's patience with a silent connection. A device's trial takes half of that at most, and
  // any other wait is for the owner to end.
  int64_t timeout_ns;
};

struct Verdict {
  enum class Kind : uint8_t { kRings, kSocket, kEnded };

  Kind kind;
  std::string why;         // not the rings. For kEnded, as on_read_end() takes it
  std::string last_reply;  // for kEnded: an error with which the server turned the connection away
  std::unique_ptr<Rings> rings;
};

class Negotiation : net::Channel::Owner, protected Rings::Owner {
 public:
  // Unless it has ended, the socket is neither receiving nor sending, and may be taken over. For
  // kSocket it has no input. The call may destroy the negotiation.
  using Settled = std::function<void(Verdict verdict, net::Channel& socket)>;

  static std::unique_ptr<Negotiation> dial(Hub& hub, std::unique_ptr<net::Stream> socket,
                                           const DialOptions& options, Settled settled);
  static std::unique_ptr<Negotiation> accept(Hub& hub, net::Channel& accepted, Settled settled);

  virtual ~Negotiation() = default;

 protected:
  Negotiation(Hub& hub, Settled settled) : hub_(hub), settled_(std::move(settled)) {}

  // Once the socket is open.
  void begin();
  void on_news() override;

  virtual void take(const Message& message) = 0;
  virtual void watch_rings() = 0;
  virtual bool awaits_message() const = 0;

  void say(std::initializer_list<std::string_view> words);
  // Throws Error, since TLS covers nothing that goes over a fabric.
  void check_privacy(const WritePort& port) const;
  void give_up_on_peer() { verdict_ = {Verdict::Kind::kEnded, std::string(kNonsense)}; }

  Hub& hub_;
  net::Channel socket_{*this};
  net::Address peer_;
  std::unique_ptr<Rings> rings_;
  std::optional<Verdict> verdict_;

 private:
  void on_received(size_t /*bytes*/) override { on_news(); }
  void on_writable() override { on_news(); }
  void on_input_end(std::string_view error) override;

  void send();

  Settled settled_;
};

}  // namespace stele::rdma::stream
