#include "server/codec/payload.h"

#include <isa-l/crc64.h>

#include "server/codec/decoder.h"
#include "server/codec/encoder.h"
#include "server/codec/format.h"

namespace stele::server::rdb {

uint64_t crc64(std::string_view bytes, uint64_t before) {
  // ISA-L inverts the sum on its way in and out, and Redis does not.
  return ~crc64_jones_refl(~before, reinterpret_cast<const unsigned char*>(bytes.data()),
                           bytes.size());
}

void append_footer(std::string& body) {
  Encoder footer(body);
  footer.little_endian(kVersion);
  footer.little_endian(crc64(body));
}

std::optional<std::string_view> body_of(std::string_view payload) {
  constexpr size_t kFooterBytes = sizeof kVersion + sizeof(uint64_t);
  if (payload.size() < kFooterBytes) return std::nullopt;
  const std::string_view body = payload.substr(0, payload.size() - kFooterBytes);
  Decoder footer(payload.substr(body.size()), {});
  if (footer.little_endian<uint16_t>() > kNewestReadableVersion ||
      footer.little_endian<uint64_t>() != crc64(payload.substr(0, body.size() + sizeof kVersion))) {
    return std::nullopt;
  }
  return body;
}

}  // namespace stele::server::rdb
