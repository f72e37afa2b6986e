// ACL LOG: the latest requests and logins that were refused, newest first. No clock.
#pragma once

#include <deque>
#include <string>

#include "common/acl/authorize.h"
#include "common/resp/writer.h"

namespace stele::server {

class DenialLog {
 public:
  struct Denied {
    acl::Reason reason;
    acl::Context context;
    std::string_view object;
    std::string_view user;
    std::string_view client;  // its line of CLIENT LIST
  };

  // One that repeats a recent entry is counted there.
  void add(const Denied& denied, int64_t now_ns, size_t max_entries);
  void clear() { entries_.clear(); }
  void write(resp::Writer reply, size_t max_entries, int64_t now_ns) const;

 private:
  struct Item {
    int64_t count;
    acl::Reason reason;
    std::string_view context;
    std::string object;
    std::string user;
    std::string client;
    int64_t at_ns;
  };

  std::deque<Item> entries_;
};

}  // namespace stele::server
