// Passwords are kept only as their SHA-256, in the 64 digits that ACL LIST shows.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace stele::acl {

std::string hash_password(std::string_view password);
bool is_password_hash(std::string_view text);
// The time taken does not depend on how much of any hash is right.
bool contains_hash(std::span<const std::string> hashes, std::string_view hash);

// So many hexadecimal digits from the kernel's generator.
std::string random_password(size_t digits);

}  // namespace stele::acl
