// The proxy's side of stele-run: it hears applications' requests for links, and finds the
// connections that they are about.
//
// Threading: it listens on the first loop. A request then goes from thread to thread until one has
// the connection. It must be made before the loops run, and outlive the streams that it adopts.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "common/net/asio_loop.h"
#include "proxy/bypass/client_stream.h"
#include "proxy/config/config.h"

namespace stele::proxy {

class Bypass {
 public:
  // `served` are the proxy's listening sockets. The loops must outlive it.
  Bypass(std::span<const std::unique_ptr<net::AsioLoop>> loops, std::span<const Fd> served,
         const Config& config);

  // Each of these only on that thread.
  std::unique_ptr<net::Stream> adopt(size_t thread, std::unique_ptr<net::SocketStream> socket);
  BypassStats& stats(size_t thread) { return threads_[thread]->stats; }

 private:
  struct Thread {
    Thread(net::Loop& loop, int64_t spin_ns) : poller(loop), shared{loop, poller, stats, spin_ns} {}

    Poller poller;
    BypassStats stats;
    LinkedStream::Dependencies shared;
    ClientStream::Directory streams;
  };
  // An application that has connected and not yet asked.
  struct Caller {
    Fd socket;
    std::unique_ptr<net::Operation> watch;
  };
  struct Request;

  void listen(const Fd& served);
  void watch();
  void accept_some(int listening);
  void hear(uint64_t caller);
  void find_stream(size_t thread, const std::shared_ptr<Request>& request);

  net::Loop& loop_;
  LinkBudget budget_;
  std::vector<std::unique_ptr<Thread>> threads_;
  std::vector<Fd> sockets_;
  std::vector<std::unique_ptr<net::Operation>> watches_;
  std::unique_ptr<net::Timer> resume_timer_;
  std::unique_ptr<net::Timer> silence_timer_;
  std::map<uint64_t, Caller> callers_;  // oldest first
  uint64_t next_caller_ = 0;
  // Each request that is on its way holds a copy, so this counts them.
  std::shared_ptr<void> request_count_ = std::make_shared<char>();
};

}  // namespace stele::proxy
