// What both programs know of handing a snapshot to `redis-cli --rdb`.
//
//   client   REPLCONF rdb-only 1 [rdb-filter-only functions|keys], and then SYNC
//   server   "$EOF:" and a random mark on a line, the RDB file, and the mark again; then it closes
#pragma once

#include <cstdint>
#include <string_view>

#include "common/resp/writer.h"

namespace stele::protocol {

inline constexpr std::string_view kMarkPrefix = "$EOF:";
inline constexpr size_t kMarkBytes = 40;

// The checksum of RDB. `before` is that of the bytes that came before these.
uint64_t crc64(std::string_view bytes, uint64_t before = 0);

// What a client has asked of SYNC.
struct SnapshotWish {
  enum class Part : uint8_t { kAll, kFunctions, kKeys };

  // Runs a REPLCONF. Options for replicas are taken, and mean nothing.
  void take(resp::Args args, resp::Writer reply);

  bool snapshot_only = false;  // it does not want the commands that follow
  Part part = Part::kAll;
};

}  // namespace stele::protocol
