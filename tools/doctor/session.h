// The doctor's RESP connection to a server. It attaches as a proxy does but never takes a lease, so
// no slab waits for it, and it sends no command that touches a key.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tools/doctor/options.h"

struct redisContext;
struct redisReply;

namespace stele::doctor {

// Every call throws std::runtime_error, with the likely cause and fix.
class Session {
 public:
  explicit Session(const Options& options);

  uint64_t arena_bytes() const { return arena_bytes_; }
  const std::vector<std::string>& fabrics() const { return fabrics_; }
  std::string server_ip() const;

  // Returns the ticket. It ends the admission from any earlier call.
  std::string attach(std::string_view fabric, std::string_view address);

 private:
  struct Free {
    void operator()(redisContext* context) const;
    void operator()(redisReply* reply) const;
  };
  using Reply = std::unique_ptr<redisReply, Free>;

  Reply ask(std::initializer_list<std::string_view> words);
  void authenticate(const std::string& password);
  void greet();

  std::unique_ptr<redisContext, Free> context_;
  uint64_t arena_bytes_ = 0;
  std::vector<std::string> fabrics_;
};

}  // namespace stele::doctor
