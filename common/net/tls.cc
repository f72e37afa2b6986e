#include "common/net/tls.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <sstream>
#include <system_error>

#include "common/base/fd.h"
#include "common/base/log.h"

namespace stele::net {
namespace {

using ContextPointer = std::unique_ptr<SSL_CTX, TlsContexts::Free>;

[[noreturn]] void refuse(std::string_view setting, std::string_view value, std::string_view cause) {
  ERR_clear_error();
  throw TlsError(fmt::format("{} '{}': {}", setting, value, cause));
}

// OpenSSL takes a folder for an empty file, and does not look for a folder until it needs one.
void require_readable(std::string_view setting, const std::string& path, bool folder = false) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | (folder ? O_DIRECTORY : 0)));
  char none = 0;
  if (!file || (!folder && read(file.get(), &none, 0) != 0)) {
    refuse(setting, path, std::generic_category().message(errno));
  }
}

[[noreturn]] void refuse_contents(std::string_view setting, const std::string& path,
                                  std::string_view wanted) {
  refuse(setting, path,
         fmt::format("it holds no usable {} in PEM format ({})", wanted, openssl_reason()));
}

struct Passphrase {
  const std::string& text;
  bool asked_for = false;
};

// Without this, OpenSSL would ask at the terminal.
int give_passphrase(char* buffer, int size, int /*writing*/, void* data) {
  auto& passphrase = *static_cast<Passphrase*>(data);
  passphrase.asked_for = true;
  if (passphrase.text.empty() || std::ssize(passphrase.text) > size) return -1;
  return static_cast<int>(passphrase.text.copy(buffer, size));
}

// `prefix` is what the identity's settings start with.
void load_identity(SSL_CTX* context, const TlsIdentity& identity, const std::string& prefix) {
  const std::string cert_setting = prefix + "cert-file";
  const std::string key_setting = prefix + "key-file";
  if (identity.cert_file.empty() || identity.key_file.empty()) {
    throw TlsError(fmt::format("TLS needs both {} and {}", cert_setting, key_setting));
  }
  require_readable(cert_setting, identity.cert_file);
  if (SSL_CTX_use_certificate_chain_file(context, identity.cert_file.c_str()) != 1) {
    refuse_contents(cert_setting, identity.cert_file, "certificate");
  }

  require_readable(key_setting, identity.key_file);
  Passphrase passphrase{identity.key_file_pass};
  const std::unique_ptr<BIO, decltype(&BIO_free)> file(BIO_new_file(identity.key_file.c_str(), "r"),
                                                       BIO_free);
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      file ? PEM_read_bio_PrivateKey(file.get(), nullptr, give_passphrase, &passphrase) : nullptr,
      EVP_PKEY_free);
  if (!key && passphrase.asked_for) {
    refuse(key_setting, identity.key_file,
           fmt::format("it is encrypted, and {}-pass is {}", key_setting,
                       passphrase.text.empty() ? "not set" : "not its passphrase"));
  }
  if (!key) refuse_contents(key_setting, identity.key_file, "private key");
  if (SSL_CTX_use_PrivateKey(context, key.get()) != 1 || SSL_CTX_check_private_key(context) != 1) {
    refuse(key_setting, identity.key_file,
           fmt::format("it is not the key of the certificate in '{}'", identity.cert_file));
  }
}

bool names_authorities(const TlsSettings& settings) {
  return !settings.ca_cert_file.empty() || !settings.ca_cert_dir.empty();
}

void load_authorities(SSL_CTX* context, const TlsSettings& settings) {
  if (const std::string& file = settings.ca_cert_file; !file.empty()) {
    require_readable(settings.prefix + "ca-cert-file", file);
    if (SSL_CTX_load_verify_file(context, file.c_str()) != 1) {
      refuse_contents(settings.prefix + "ca-cert-file", file, "certificate");
    }
  }
  if (const std::string& folder = settings.ca_cert_dir; !folder.empty()) {
    require_readable("tls-ca-cert-dir", folder, /*folder=*/true);
    if (SSL_CTX_load_verify_dir(context, folder.c_str()) != 1) {
      refuse("tls-ca-cert-dir", folder, openssl_reason());
    }
  }
}

// The options that turn off the versions that are not listed.
uint64_t unlisted_protocols(const std::string& list) {
  struct Version {
    const char* name;
    uint64_t off;
  };
  static constexpr std::array<Version, 4> kVersions = {{{"TLSv1", SSL_OP_NO_TLSv1},
                                                        {"TLSv1.1", SSL_OP_NO_TLSv1_1},
                                                        {"TLSv1.2", SSL_OP_NO_TLSv1_2},
                                                        {"TLSv1.3", SSL_OP_NO_TLSv1_3}}};
  uint64_t options = SSL_OP_NO_SSL_MASK;
  std::istringstream words(list);
  for (std::string word; words >> word;) {
    const auto* version = std::ranges::find_if(
        kVersions, [&](const Version& each) { return strcasecmp(each.name, word.c_str()) == 0; });
    if (version == kVersions.end()) {
      refuse("tls-protocols", list, "expected some of TLSv1, TLSv1.1, TLSv1.2 and TLSv1.3");
    }
    options &= ~version->off;
  }
  if (options == SSL_OP_NO_SSL_MASK) options &= ~(SSL_OP_NO_TLSv1_2 | SSL_OP_NO_TLSv1_3);
  return options;
}

ContextPointer new_context(const SSL_METHOD* method, const TlsSettings& settings) {
  ERR_clear_error();
  ContextPointer context(SSL_CTX_new(method));
  if (!context) throw TlsError("OpenSSL cannot start: " + openssl_reason());
  SSL_CTX_set_options(context.get(), unlisted_protocols(settings.protocols) |
                                         SSL_OP_NO_COMPRESSION | SSL_OP_NO_RENEGOTIATION);
  if (!settings.ciphers.empty() &&
      SSL_CTX_set_cipher_list(context.get(), settings.ciphers.c_str()) != 1) {
    refuse("tls-ciphers", settings.ciphers, "OpenSSL has no such cipher for TLS 1.2");
  }
  if (!settings.ciphersuites.empty() &&
      SSL_CTX_set_ciphersuites(context.get(), settings.ciphersuites.c_str()) != 1) {
    refuse("tls-ciphersuites", settings.ciphersuites, "OpenSSL has no such suite for TLS 1.3");
  }
  return context;
}

void load_dh_parameters(SSL_CTX* context, const std::string& path) {
  if (path.empty()) {
    SSL_CTX_set_dh_auto(context, 1);
    return;
  }
  require_readable("tls-dh-params-file", path);
  const std::unique_ptr<BIO, decltype(&BIO_free)> file(BIO_new_file(path.c_str(), "r"), BIO_free);
  EVP_PKEY* parameters = file ? PEM_read_bio_Parameters(file.get(), nullptr) : nullptr;
  // The context takes them over only if it accepts them.
  if (parameters == nullptr || EVP_PKEY_is_a(parameters, "DH") != 1 ||
      SSL_CTX_set0_tmp_dh_pkey(context, parameters) != 1) {
    EVP_PKEY_free(parameters);
    refuse_contents("tls-dh-params-file", path, "DH parameters");
  }
}

void set_up_sessions(SSL_CTX* context, const TlsSettings& settings) {
  if (!settings.session_caching) {
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(context, 0);
    return;
  }
  // Without a name, OpenSSL resumes no session whose client it has verified.
  constexpr unsigned char kName[] = "stele";
  SSL_CTX_set_session_id_context(context, kName, sizeof kName);
  SSL_CTX_sess_set_cache_size(context, static_cast<long>(settings.session_cache_size));
  SSL_CTX_set_timeout(context, static_cast<long>(settings.session_cache_timeout_seconds));
}

ContextPointer accepting_context(const TlsSettings& settings) {
  ContextPointer context = new_context(TLS_server_method(), settings);
  load_identity(context.get(), settings.identity, "tls-");
  load_authorities(context.get(), settings);
  if (settings.auth_clients != "no") {
    // The system's authorities would let in anyone who owns a domain.
    if (!names_authorities(settings)) {
      throw TlsError(
          "clients' certificates cannot be checked without tls-ca-cert-file or tls-ca-cert-dir; "
          "set one, or tls-auth-clients no");
    }
    const int required = settings.auth_clients == "yes" ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | required, nullptr);
  }
  if (settings.prefer_server_ciphers) {
    SSL_CTX_set_options(context.get(), SSL_OP_CIPHER_SERVER_PREFERENCE);
  }
  load_dh_parameters(context.get(), settings.dh_params_file);
  set_up_sessions(context.get(), settings);
  return context;
}

bool is_given(const TlsIdentity& identity) {
  return !identity.cert_file.empty() || !identity.key_file.empty();
}

ContextPointer connecting_context(const TlsSettings& settings) {
  ContextPointer context = new_context(TLS_client_method(), settings);
  if (is_given(settings.client_identity)) {
    load_identity(context.get(), settings.client_identity, "tls-client-");
  } else if (is_given(settings.identity)) {
    load_identity(context.get(), settings.identity, settings.prefix);
  }
  load_authorities(context.get(), settings);
  if (!names_authorities(settings)) SSL_CTX_set_default_verify_paths(context.get());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  return context;
}

std::string date_of(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T UTC", &parts)};
}

// As in Redis, one that is out of date is used all the same: it is the peer that judges it.
void log_certificate(const SSL_CTX* context, std::string_view shown_to) {
  const X509* certificate = context != nullptr ? SSL_CTX_get0_certificate(context) : nullptr;
  if (certificate == nullptr) return;
  std::array<char, 256> subject{};
  X509_NAME_oneline(X509_get_subject_name(certificate), subject.data(), subject.size());
  const std::string start =
      fmt::format("TLS: the certificate for {} is '{}'", shown_to, subject.data());
  const ASN1_TIME* from = X509_get0_notBefore(certificate);
  const ASN1_TIME* until = X509_get0_notAfter(certificate);
  if (X509_cmp_current_time(until) < 0) {
    log::warning("{}, which expired at {}", start, date_of(until));
  } else if (X509_cmp_current_time(from) > 0) {
    log::warning("{}, which is not valid before {}", start, date_of(from));
  } else {
    log::info("{}, valid until {}", start, date_of(until));
  }
}

}  // namespace

// The first error in OpenSSL's queue is the cause, and the others are its callers'.
std::string openssl_reason() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  return reason != nullptr ? reason : "unknown error";
}

void TlsContexts::Free::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }

TlsContexts::TlsContexts(TlsSettings settings)
    : settings_(std::move(settings)),
      accepting_(settings_.accepts() ? accepting_context(settings_) : nullptr),
      connecting_(settings_.connects() ? connecting_context(settings_) : nullptr) {}

std::shared_ptr<const TlsContexts> Tls::contexts() const {
  const std::lock_guard lock(mutex_);
  return contexts_;
}

void Tls::use(std::shared_ptr<const TlsContexts> contexts) {
  {
    const std::lock_guard lock(mutex_);
    contexts_ = contexts;
  }
  log_certificate(contexts->accepting(), "clients");
  log_certificate(contexts->connecting(), contexts->settings().servers_are);
}

void Tls::reload() {
  const TlsSettings settings = contexts()->settings();
  if (!settings.accepts() && !settings.connects()) {
    return log::info("TLS is off, so there is nothing to reload");
  }
  try {
    use(std::make_shared<TlsContexts>(settings));
    log::info("TLS: reloaded");
  } catch (const TlsError& error) {
    log::warning("TLS: not reloaded, so the certificates stay as they were: {}", error.what());
  }
}

}  // namespace stele::net
