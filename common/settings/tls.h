// The tls-* settings.
#pragma once

#include <string_view>

#include "common/net/tls_settings.h"
#include "common/settings/table.h"

namespace stele::settings {

// Their files are not looked at until TLS is used, since a redis.conf may name some and not use it.
Table tls_settings(net::TlsSettings& tls);

// In any letter case.
bool is_tls_setting(std::string_view name);

}  // namespace stele::settings
