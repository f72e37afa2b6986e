// Certificates and keys as OpenSSL holds them, and their replacement in a running program.
#pragma once

#include <memory>
#include <mutex>
#include <stdexcept>

#include "common/net/tls_settings.h"

struct ssl_ctx_st;

namespace stele::net {

// It names the setting, its file and the cause, and never a passphrase.
class TlsError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Why this thread's last call of OpenSSL failed.
std::string openssl_reason();

// What one reading of the files gave. It never changes, and any thread may use it.
class TlsContexts {
 public:
  // Reads only the files that settings.accepts() and settings.connects() call for, so none if TLS
  // is off. Throws TlsError.
  explicit TlsContexts(TlsSettings settings);

  const TlsSettings& settings() const { return settings_; }
  // Each is null unless the settings call for it.
  ssl_ctx_st* accepting() const { return accepting_.get(); }
  ssl_ctx_st* connecting() const { return connecting_.get(); }

  struct Free {
    void operator()(ssl_ctx_st* context) const;
  };

 private:
  TlsSettings settings_;
  std::unique_ptr<ssl_ctx_st, Free> accepting_;
  std::unique_ptr<ssl_ctx_st, Free> connecting_;
};

// The contexts that new connections get. A process has one, which all its threads share, so they
// change together and a client can resume its session at any of them. An open connection keeps
// what it began with.
class Tls {
 public:
  // Throws TlsError.
  explicit Tls(const TlsSettings& settings) { use(std::make_shared<TlsContexts>(settings)); }

  std::shared_ptr<const TlsContexts> contexts() const;
  // Logs which certificates are now in use, and until when they hold.
  void use(std::shared_ptr<const TlsContexts> contexts);
  // Reads the same files again. On failure it logs the cause and changes nothing.
  void reload();

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const TlsContexts> contexts_;
};

}  // namespace stele::net
