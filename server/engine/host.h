#pragma once

#include <cstdint>
#include <string>

namespace stele::server {

// What the engine needs of the process around it.
class Host {
 public:
  virtual int64_t now_ns() = 0;
  virtual int64_t unix_us() = 0;
  // Serves other connections from inside a long script. Any of Engine's methods may be re-entered,
  // but the client whose script it is must not be destroyed.
  virtual void serve_others() = 0;
  // From inside other long work: tells the peers that this server is alive. It re-enters nothing.
  virtual void keep_alive() = 0;
  // Asks for Engine::tick() no later than this.
  virtual void tick_by(int64_t at_ns) = 0;
  // Commands have run, and may have made background work due.
  virtual void after_commands() = 0;
  // FLUSHALL has run.
  virtual void on_flushed_all() = 0;
  // The fields of three of INFO's sections.
  virtual std::string persistence_info() = 0;
  virtual std::string replication_info() = 0;
  virtual std::string stele_info() = 0;

 protected:
  ~Host() = default;
};

}  // namespace stele::server
