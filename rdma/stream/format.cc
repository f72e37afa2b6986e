#include "rdma/stream/format.h"

#include <algorithm>

#include "common/base/hash.h"
#include "common/protocol/checksum.h"
#include "common/protocol/safeguards.h"

namespace stele::rdma::stream {

// Several fit, so that one is read while the next is on its way.
size_t Format::longest_chunk_at(size_t offset) const {
  return std::min(ring_bytes / 4, chunk_area_bytes() - offset);
}

uint64_t Format::checksum(uint64_t number, std::string_view payload) const {
  if (!protocol::enforced(protocol::Safeguard::kChunkChecksumCoversPosition)) number = 0;
  const uint64_t sum = protocol::checksum(payload);
  return hash_bytes({reinterpret_cast<const char*>(&sum), sizeof sum}, key + number);
}

}  // namespace stele::rdma::stream
