// What DUMP and FUNCTION DUMP give: a body, then RDB's version and a checksum of both.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stele::server::rdb {

// Makes a body into a payload.
void append_footer(std::string& body);

// Null if the checksum is wrong, or the version too new.
std::optional<std::string_view> body_of(std::string_view payload);

}  // namespace stele::server::rdb
