// A thread of the proxy, as the commands that are about all clients see it. Only its own thread may
// call it; visit_all() is the way to the others.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "common/connection/identity.h"
#include "proxy/frontend/info.h"

namespace stele::proxy {

class Thread {
 public:
  // Runs `each` on every thread, one after another, and later `done` on this one. Neither may hold
  // anything that belongs to one thread, except what only `done` uses. Concurrent visits reach all
  // threads in the same order.
  virtual void visit_all(std::function<void(Thread&)> each, std::function<void()> done) = 0;

  virtual int64_t now_ns() = 0;
  virtual void for_each_client(
      const std::function<void(const connection::ClientReport&)>& each) = 0;
  // As Listening::receive(), for a client of any thread. True if it is not this one's.
  virtual bool prepare_receiver(uint64_t id) = 0;
  // These two are for a client of this thread.
  virtual connection::ClientReport client_report(uint64_t id) = 0;
  // Only during a visit, which is then not done until no server can run a command of that client.
  virtual void kill_client(uint64_t id) = 0;

  // Settings that change_settings() has accepted.
  virtual void configure(std::span<const std::string> pairs) = 0;
  virtual void add_to(ProxyReport& report) = 0;
  virtual void reset_stats() = 0;

 protected:
  ~Thread() = default;
};

}  // namespace stele::proxy
