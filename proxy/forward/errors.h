// The error replies that the proxy itself gives. No server sees them, so they are counted here for
// INFO, and the first refusal of each command is logged.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "common/commands/table.h"
#include "proxy/forward/request.h"

namespace stele::proxy {

// One for the process. Any thread may call it.
class RefusalLog {
 public:
  void note(const Request& request, std::string_view error);

 private:
  std::mutex mutex_;
  std::set<std::string> logged_;
  size_t unknown_names_ = 0;
};

struct ErrorCounts {
  struct OfCommand {
    uint64_t rejected = 0;  // before it ran
    uint64_t failed = 0;
  };

  void add(std::string_view code, uint64_t count);
  void add(const ErrorCounts& other);

  // The codes are the proxy's own or a server's, never a client's text, so they are few.
  std::map<std::string, uint64_t, std::less<>> by_code;
  std::vector<OfCommand> by_command = std::vector<OfCommand>(commands::all_commands().size());
};

// One for each thread. An error starts with its code, as in "ERR syntax error".
class Errors {
 public:
  explicit Errors(RefusalLog& log) : log_(log) {}

  void count(std::string_view error) { counts_.add(error.substr(0, error.find(' ')), 1); }
  void count_refusal(const Request& request, std::string_view error);
  void count_failure(const commands::Command& command, std::string_view error);
  void log_refusal(const Request& request, std::string_view error) { log_.note(request, error); }

  const ErrorCounts& counts() const { return counts_; }
  void reset() { counts_ = {}; }

 private:
  RefusalLog& log_;
  ErrorCounts counts_;
};

}  // namespace stele::proxy
