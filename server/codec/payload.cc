#include "server/codec/payload.h"

#include "common/protocol/snapshot_transfer.h"
#include "server/codec/decoder.h"
#include "server/codec/encoder.h"
#include "server/codec/format.h"

namespace stele::server::rdb {

void append_footer(std::string& body) {
  Encoder footer(body);
  footer.little_endian(kVersion);
  footer.little_endian(protocol::crc64(body));
}

std::optional<std::string_view> body_of(std::string_view payload) {
  constexpr size_t kFooterBytes = sizeof kVersion + sizeof(uint64_t);
  if (payload.size() < kFooterBytes) return std::nullopt;
  const std::string_view body = payload.substr(0, payload.size() - kFooterBytes);
  Decoder footer(payload.substr(body.size()), {});
  if (!is_readable(footer.little_endian<uint16_t>()) ||
      footer.little_endian<uint64_t>() !=
          protocol::crc64(payload.substr(0, body.size() + sizeof kVersion))) {
    return std::nullopt;
  }
  return body;
}

}  // namespace stele::server::rdb
