// Tells proxies of a cluster's map, and ends their sessions when the server has given keys away. No
// I/O.
#pragma once

#include <string>
#include <unordered_set>

namespace stele::server {

class TopologyFeed {
 public:
  // The way to one proxy thread. It must leave before it is destroyed, and not within these.
  class Link {
   public:
    virtual void announce_topology(std::string_view text) = 0;
    // After what has been announced. No request of its is run from now on.
    virtual void end_session() = 0;

   protected:
    ~Link() = default;
  };

  void join(Link& link) { links_.insert(&link); }
  void leave(Link& link) { links_.erase(&link); }

  // As protocol::format_topology() gives it; empty outside a cluster.
  const std::string& text() const { return text_; }
  void publish(std::string text) {
    text_ = std::move(text);
    for (Link* link : links_) link->announce_topology(text_);
  }
  void end_sessions() {
    for (Link* link : links_) link->end_session();
  }

 private:
  std::string text_;
  std::unordered_set<Link*> links_;
};

}  // namespace stele::server
