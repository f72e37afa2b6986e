#include "common/settings/tls.h"

namespace stele::settings {
namespace {

constexpr std::string_view kClientChecks[] = {"no", "yes", "optional"};

Value list_text(std::string& field) {
  Value value = text(field, "LIST");
  value.several_words = true;
  return value;
}

Value passphrase(std::string& field) {
  return password([&field](std::string_view given) { field = given; });
}

}  // namespace

Table tls_settings(net::TlsSettings& tls) {
  return {
      {"tls-port", port_number(tls.port), kAtStart, "TCP port for TLS; 0 for none"},
      {"tls-cert-file", text(tls.identity.cert_file, "FILE"), kLive,
       "Its certificate and chain, in PEM format"},
      {"tls-key-file", text(tls.identity.key_file, "FILE"), kLive, "That certificate's key"},
      {"tls-key-file-pass", passphrase(tls.identity.key_file_pass), kLive, "The key's passphrase"},
      {"tls-client-cert-file", text(tls.client_identity.cert_file, "FILE"), kLive,
       "Another certificate, for the connections that it opens"},
      {"tls-client-key-file", text(tls.client_identity.key_file, "FILE"), kLive,
       "That certificate's key"},
      {"tls-client-key-file-pass", passphrase(tls.client_identity.key_file_pass), kLive,
       "The key's passphrase"},
      {"tls-ca-cert-file", text(tls.ca_cert_file, "FILE"), kLive,
       "The authorities that vouch for clients and servers"},
      {"tls-ca-cert-dir", text(tls.ca_cert_dir, "PATH"), kLive, "A hashed folder of them"},
      {"tls-auth-clients", choice(tls.auth_clients, kClientChecks), kLive,
       "Clients need a certificate: yes, no or optional"},
      {"tls-replication", yes_or_no(tls.replication), kLive, "A server reaches its master by TLS"},
      {"tls-protocols", list_text(tls.protocols), kLive, "Versions, if not 'TLSv1.2 TLSv1.3'"},
      {"tls-ciphers", list_text(tls.ciphers), kLive, "OpenSSL's cipher list, up to TLS 1.2"},
      {"tls-ciphersuites", list_text(tls.ciphersuites), kLive, "Likewise for TLS 1.3"},
      {"tls-prefer-server-ciphers", yes_or_no(tls.prefer_server_ciphers), kLive,
       "Choose by their order, not the client's"},
      {"tls-dh-params-file", text(tls.dh_params_file, "FILE"), kLive,
       "Parameters for DHE ciphers, if not OpenSSL's"},
      {"tls-session-caching", yes_or_no(tls.session_caching), kLive, "Let clients resume sessions"},
      {"tls-session-cache-size", count(tls.session_cache_size, 0, INT32_MAX), kLive,
       "Sessions kept; 0 for no bound"},
      {"tls-session-cache-timeout", count(tls.session_cache_timeout_seconds, 0, INT32_MAX), kLive,
       "Seconds for which one can be resumed"},
  };
}

bool is_tls_setting(std::string_view name) { return lower_case(name.substr(0, 4)) == "tls-"; }

}  // namespace stele::settings
