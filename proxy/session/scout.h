// A connection to a server of a cluster, only to hear its map. It dials again after any failure.
#pragma once

#include "proxy/session/control_connection.h"

namespace stele::proxy {

class Scout final : ControlConnection::Owner {
 public:
  class Owner {
   public:
    // Neither may destroy the scout. A map comes at each change, and a few times a second besides.
    virtual void on_map(const Scout& scout, const protocol::Topology& topology) = 0;
    virtual void on_no_cluster(const Scout& scout) = 0;

   protected:
    ~Owner() = default;
  };

  Scout(net::Loop& loop, const Config& config, ServerConfig server, Owner& owner);

  const ControlConnection& connection() const { return connection_; }

 private:
  void on_greeted() override;
  void on_tick() override;
  void on_message(std::string_view reply_or_push) override;
  void on_failed() override { asked_ = false; }

  void pass_on(const std::optional<protocol::Topology>& topology);

  Owner& owner_;
  ControlConnection connection_;
  bool asked_ = false;
};

}  // namespace stele::proxy
