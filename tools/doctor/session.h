// The doctor's RESP connection to a server. It attaches as a proxy does but never takes a lease, so
// no slab waits for it, and it sends no command that touches a key.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/net/asio_loop.h"
#include "common/net/link.h"
#include "common/protocol/messages.h"
#include "common/protocol/topology.h"
#include "common/resp/reply_parser.h"
#include "rdma/stream/hub.h"
#include "tools/doctor/options.h"

namespace stele::doctor {

// Every call throws std::runtime_error, with the likely cause and fix.
class Session final : net::Link::Owner {
 public:
  explicit Session(const Options& options) : Session(options, {}, {}) {}
  // It moves to one of the ports of `writes` if it can. `login` is another session's.
  Session(const Options& options, const std::string& login, rdma::stream::Setup writes);

  // The request with which the server let this session in. Empty if it took none.
  const std::string& login() const { return login_; }
  rdma::stream::Report stream_report() const;

  uint64_t arena_bytes() const { return greeting_.arena_bytes; }
  const std::vector<std::string>& fabrics() const { return greeting_.fabrics; }
  // Of a server in a cluster: its map, and the slots that it has as a primary.
  const std::optional<protocol::Topology>& topology() const { return topology_; }
  const protocol::SlotSet& slots() const { return greeting_.slots; }
  const std::string& server_ip() const { return server_ip_; }

  // Returns the ticket. It ends the admission from any earlier call.
  std::string attach(std::string_view fabric, std::string_view address);

 private:
  void on_connected() override;
  void on_replies() override;
  void on_lost(std::string_view why) override;
  void fail(std::string_view why);

  // Runs the loop until the reply has come.
  std::string ask(std::initializer_list<std::string_view> words);
  void authenticate(const std::string& user, const std::string& password);
  void greet();

  int64_t timeout_ns_;
  std::unique_ptr<net::AsioLoop> loop_;
  std::unique_ptr<net::Timer> deadline_;
  rdma::stream::Hub streams_;
  net::Link link_;
  std::string login_;
  std::string server_ip_;  // empty until it is connected
  std::string reply_;
  std::string failure_;
  protocol::Greeting greeting_;
  std::optional<protocol::Topology> topology_;
};

}  // namespace stele::doctor
