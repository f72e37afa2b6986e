// The latest slow commands, shortened as Redis shortens them and with no password in them.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "common/connection/identity.h"

namespace stele::server {

// Among the arguments of SET, SETEX or PSETEX.
inline size_t staged_value_position(const commands::Command& command) {
  return command.name == "set" ? 2 : 3;
}

class Slowlog {
 public:
  static constexpr size_t kMaxArgumentBytes = 128;

  // What is logged of a SET's value that is not among its arguments.
  struct Excerpt {
    std::string start;
    size_t bytes = 0;  // of the whole value; zero if there is no such value
  };

  void add(const connection::Identity& client, const commands::Command& command, resp::Args args,
           const Excerpt& staged, int64_t unix_seconds, int64_t duration_us);
  void trim(size_t max_entries);

  size_t size() const { return entries_.size(); }
  // The reply to SLOWLOG GET.
  void write(resp::Writer reply, size_t max_entries) const;

 private:
  struct Item {
    int64_t id;
    int64_t unix_seconds;
    int64_t duration_us;
    std::vector<std::string> args;
    std::string address;
    std::string client_name;
  };

  std::deque<Item> entries_;  // newest first
  int64_t next_id_ = 0;
};

}  // namespace stele::server
