#include "common/acl/password.h"

#include <sha2.h>
#include <sys/random.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

namespace stele::acl {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr size_t kHashDigits = size_t{2} * SHA256_DIGEST_LENGTH;

}  // namespace

std::string hash_password(std::string_view password) {
  char digits[SHA256_DIGEST_STRING_LENGTH];
  return SHA256Data(reinterpret_cast<const uint8_t*>(password.data()), password.size(), digits);
}

bool is_password_hash(std::string_view text) {
  return text.size() == kHashDigits && text.find_first_not_of(kHexDigits) == std::string_view::npos;
}

bool contains_hash(std::span<const std::string> hashes, std::string_view hash) {
  if (hash.size() != kHashDigits) return false;
  bool found = false;
  for (const std::string& known : hashes) {
    volatile int difference = 0;
    for (size_t i = 0; i < kHashDigits; ++i) difference = difference | (known[i] ^ hash[i]);
    found |= difference == 0;
  }
  return found;
}

std::string random_password(size_t digits) {
  std::string password(digits, '\0');
  for (size_t filled = 0; filled < digits;) {
    const ssize_t bytes = getrandom(&password[filled], digits - filled, 0);
    if (bytes < 0 && errno != EINTR) throw std::system_error(errno, std::system_category());
    if (bytes > 0) filled += bytes;
  }
  for (char& c : password) c = kHexDigits[c & 15];
  return password;
}

}  // namespace stele::acl
