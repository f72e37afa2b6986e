// Turns a --fabric choice into open back ends.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rdma/options.h"
#include "rdma/transport.h"

namespace stele::rdma {

// What a server offers. Member order makes the exporters go before the memory that they register.
struct Export {
  std::shared_ptr<void> mapping;
  std::span<char> arena;  // zeroed, page-aligned, and touched lazily unless a device pins it
  std::vector<std::unique_ptr<Exporter>> exporters;
  std::vector<std::string> warnings;  // devices that `auto` passed over, and why
  bool huge_pages = false;
};

struct Endpoints {
  std::vector<std::unique_ptr<Endpoint>> best_first;
  std::vector<std::string> warnings;
};

// A fabric that was named outright cannot be had.
class Unavailable : public Error {
 public:
  Unavailable(const std::string& fabric, const std::string& cause)
      : Error("fabric " + fabric + " is not available: " + cause), cause_bytes_(cause.size()) {}

  std::string_view cause() const {
    const std::string_view message = what();
    return message.substr(message.size() - cause_bytes_);
  }

 private:
  size_t cause_bytes_;
};

// Both throw Error if a fabric that was named outright cannot be had. Call the first of them before
// the process starts any thread: they set the providers' environment variables.
Export export_arena(size_t bytes, const Options& options);
Endpoints open_endpoints(const Options& options);

// Whether reads over the fabric of this name can cross a network.
inline bool leaves_host(std::string_view fabric) { return fabric != "local" && fabric != "shm"; }

// True if libstele-fake-efa.so stands in for the hardware in this process.
bool fake_device_loaded();

}  // namespace stele::rdma
