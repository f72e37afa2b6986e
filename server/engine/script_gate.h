// What other clients get, and can do, while a script runs.
//
// A long script lets the host serve other connections, or the proxies' leases would run out. No
// other command may see the store meanwhile: requests wait until the script ends or, once it has
// run past the busy threshold, are let through to be answered BUSY.
#pragma once

#include <string_view>
#include <vector>

#include "common/resp/text.h"
#include "server/config/config.h"
#include "server/engine/client.h"
#include "server/engine/host.h"

namespace stele::server {

class ScriptGate {
 public:
  // What is running. Its views are valid until end().
  struct Task {
    // Loading libraries has a time limit instead, so nobody gets BUSY.
    enum Kind { kScript, kFunction, kLoading };
    Kind kind = kScript;
    std::string_view name;
    resp::Args request;
    int64_t started_ns = 0;
  };

  ScriptGate(const Config& config, Host& host) : config_(config), host_(host) {}

  void begin(Client& caller, const Task& task);
  // The script calls this often, at points where other connections can be served.
  void pause_if_due(int64_t now_ns);
  void end();

  // Of the script that is running.
  const Task& task() const { return task_; }
  void note_write() { has_written_ = true; }
  bool has_written() const { return has_written_; }
  void kill() { killed_ = true; }
  bool must_stop() const { return killed_ || shutting_down_; }
  // From now on every script must stop at once, whatever it has written.
  void shut_down() { shutting_down_ = true; }

  std::string_view busy_error() const;
  // Null if no script is running.
  Client* caller() const { return caller_; }
  bool running() const { return caller_ != nullptr; }
  // While a script is running. A client that is not admitted is woken when it may try again.
  bool admits(Client& client);
  // Wakes the client when the script ends, and perhaps before.
  void wake_later(Client& client);
  void forget(Client& client);

 private:
  void wake_waiting();

  const Config& config_;
  Host& host_;
  Client* caller_ = nullptr;
  Task task_;
  int64_t busy_at_ns_ = 0;
  int64_t pause_at_ns_ = 0;
  bool busy_ = false;
  bool has_written_ = false;
  bool killed_ = false;
  bool shutting_down_ = false;
  std::vector<Client*> waiting_;
};

}  // namespace stele::server
