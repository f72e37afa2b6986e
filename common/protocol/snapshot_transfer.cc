#include "common/protocol/snapshot_transfer.h"

#include <isa-l/crc64.h>

namespace stele::protocol {

uint64_t crc64(std::string_view bytes, uint64_t before) {
  // ISA-L inverts the sum on its way in and out, and Redis does not.
  return ~crc64_jones_refl(~before, reinterpret_cast<const unsigned char*>(bytes.data()),
                           bytes.size());
}

void SnapshotWish::take(resp::Args args, resp::Writer reply) {
  if (args.size() % 2 == 0) return reply.error("ERR syntax error");
  for (size_t i = 1; i < args.size(); i += 2) {
    if (resp::is_word(args[i], "rdb-only")) snapshot_only = args[i + 1] == "1";
    if (resp::is_word(args[i], "rdb-filter-only")) {
      part = resp::is_word(args[i + 1], "keys") ? Part::kKeys : Part::kFunctions;
    }
  }
  reply.ok();
}

}  // namespace stele::protocol
