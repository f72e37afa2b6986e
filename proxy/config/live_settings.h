// CONFIG GET and CONFIG SET of the settings that the proxy has in common with a server. An
// application sees one Redis, so where it listens and how it limits clients are the proxy's.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "common/net/tls.h"
#include "proxy/config/config.h"

namespace stele::proxy {

// Nothing if the setting is not one of those.
std::optional<std::string> show_setting(const Config& config, std::string_view name);

// Applies those of the names and values, in turn, that are for live settings. Returns whether all
// of them were valid; if not, `config` may have been changed in part.
bool change_settings(Config& config, std::span<const std::string> pairs);

// For a `config` that change_settings() has changed by `pairs`: reads its certificates, to be used
// once the servers have agreed to their share. Null unless a TLS setting is named. Throws
// net::TlsError, whose text is the reply.
std::shared_ptr<const net::TlsContexts> load_certificates(const Config& config,
                                                          std::span<const std::string> pairs);

// TLS, and the bounds on the sum of a program's connections: a server's are not the application's.
bool is_for_proxy_alone(std::string_view name);

}  // namespace stele::proxy
