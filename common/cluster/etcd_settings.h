// How to reach etcd. An empty text is one that was not given.
#pragma once

#include <string>
#include <vector>

#include "common/net/address.h"

namespace stele::cluster {

struct EtcdSettings {
  std::vector<net::Address> endpoints;  // empty: no cluster
  std::string prefix = "/stele/";
  std::string user;
  std::string password;
  std::string ca_cert_file;
  std::string cert_file;
  std::string key_file;
};

}  // namespace stele::cluster
