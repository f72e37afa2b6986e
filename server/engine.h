// Runs commands against the store, with all that Redis does around them: authentication, maxmemory,
// transactions, blocking, scripts and statistics. It has no sockets and reads no clock of its own.
//
// It belongs to the server's one thread. Clients stay their connections'.
#pragma once

#include <cstdint>
#include <string>

#include "resp/text.h"
#include "server/client.h"
#include "server/config.h"
#include "server/store/evictor.h"
#include "server/store/expirer.h"
#include "server/store/store.h"

namespace stele::server {

// What the engine needs of the process around it.
class Host {
 public:
  virtual int64_t now_ns() = 0;
  virtual int64_t unix_us() = 0;
  // Serves other connections from inside a long script. Engine::execute() may be re-entered.
  virtual void serve_others() = 0;
  // Asks for Engine::tick() no later than this.
  virtual void tick_by(int64_t at_ns) = 0;
  // The fields of INFO's Stele section.
  virtual std::string stele_info() = 0;

 protected:
  ~Host() = default;
};

struct TrafficStats {
  uint64_t connections = 0;
  uint64_t rejected_connections = 0;
  uint64_t input_bytes = 0;
  uint64_t output_bytes = 0;
};

class Engine {
 public:
  // All three must outlive it. CONFIG SET changes `config`.
  Engine(Config& config, Store& store, Host& host);
  ~Engine();

  // Gives the client its id. It must be disconnected before it is destroyed.
  void connect(Client& client);
  void disconnect(Client& client);

  // Reads the clocks. A connection calls it before each batch of requests.
  void begin_batch();
  // Runs one request, which is not empty. Returns false, having done nothing, if it must wait for a
  // script that is not yet BUSY; the client is woken when it may try again.
  bool execute(Client& client, resp::Args args);
  // Refuses a request as execute() does an unknown one: an open transaction is doomed.
  void reject(Client& client, std::string_view error);
  // While true, only execute() may touch the store.
  bool in_script() const;

  // Ends blocking commands that have timed out, and samples rates. Called ten times a second.
  void tick(int64_t now_ns);
  // Counts GETs that a session's first reads ran outside execute().
  void count_gets(uint64_t calls);

  Config& config() { return config_; }
  Store& store() { return store_; }
  Expirer& expirer() { return expirer_; }
  TrafficStats& traffic() { return traffic_; }
  // CONFIG RESETSTAT.
  void reset_stats();

 private:
  Config& config_;
  Store& store_;
  Host& host_;
  Evictor evictor_;
  Expirer expirer_;
  TrafficStats traffic_;
};

}  // namespace stele::server
