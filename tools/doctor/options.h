#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/net/address.h"
#include "common/net/tls_settings.h"

namespace stele::doctor {

struct Options {
  std::string fabric = "auto";
  std::string device;
  uint64_t arena_bytes = uint64_t{1} << 30;  // what memlock and huge pages are judged against
  std::optional<net::Address> server;
  std::string user;  // empty: the default one
  std::optional<std::string> password;
  net::TlsSettings tls;
  int64_t timeout_ms = 5000;
  bool json = false;
};

// The --fabric that gives the fabric of this name.
inline std::string flag_for(const std::string& fabric) {
  return fabric == "efa-direct" ? "efa" : fabric;
}

// Empty once --help or --version has been answered. Throws settings::Error.
std::optional<Options> parse_options(int argc, char** argv);

}  // namespace stele::doctor
