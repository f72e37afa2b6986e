// Redis's tls-* settings, with its defaults. An empty text is one that was not given.
#pragma once

#include <cstdint>
#include <string>

namespace stele::net {

struct TlsIdentity {
  std::string cert_file;
  std::string key_file;
  std::string key_file_pass;
};

struct TlsSettings {
  uint16_t port = 0;         // zero: no TLS listener
  bool replication = false;  // a server reaches its master by TLS
  bool to_servers = false;   // not a setting: a proxy has a rediss:// server
  // Nor are these two. They are for errors and the log: how the settings' names start, and whom it
  // connects to.
  std::string prefix = "tls-";
  std::string servers_are = "servers";

  TlsIdentity identity;
  TlsIdentity client_identity;  // for the connections that it opens, in place of `identity`
  std::string ca_cert_file;
  std::string ca_cert_dir;
  std::string auth_clients = "yes";  // or no, or optional

  std::string protocols;
  std::string ciphers;
  std::string ciphersuites;
  bool prefer_server_ciphers = false;
  std::string dh_params_file;

  bool session_caching = true;
  uint64_t session_cache_size = 20'480;
  uint64_t session_cache_timeout_seconds = 300;

  bool accepts() const { return port != 0; }
  bool connects() const { return replication || to_servers; }
};

}  // namespace stele::net
