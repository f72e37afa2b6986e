// What a replica and its primary say before the commands begin. No I/O.
//
//   replica   AUTH, REPLCONF, and PSYNC with its position, each after the reply to the last
//   primary   +CONTINUE, and the commands from there on
//         or  +FULLRESYNC with a position, then a snapshot, and the commands from that position on
//
// A primary sends empty lines while it prepares the snapshot.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/resp/output.h"
#include "server/config/config.h"

namespace stele::server {

// A place in a primary's stream of commands.
struct SyncPosition {
  std::string history;  // its replication id; empty if there is no place yet
  int64_t offset = 0;
};

class SyncHandshake {
 public:
  enum class Outcome : uint8_t { kGoesOn, kContinue, kFullSync, kRefused };

  // Writes the first request.
  SyncHandshake(const ReplicationConfig& config, SyncPosition position, resp::Output& output);

  // Takes a reply, without its line break.
  Outcome take(std::string_view line, resp::Output& output);
  // After kContinue or kFullSync: where the commands will begin.
  const SyncPosition& position() const { return position_; }

 private:
  enum class Awaited : uint8_t { kAuth, kCapabilities, kVersion, kSync };

  void ask(Awaited next, resp::Output& output);

  SyncPosition position_;
  Awaited awaited_ = Awaited::kAuth;
};

// Finds the end of a snapshot, which is announced by its length or by a mark that will follow it.
class SnapshotFrame {
 public:
  struct Part {
    std::string_view bytes;  // of the snapshot
    size_t consumed;         // of the input
    bool last;
  };

  // Nothing unless the line is "$LENGTH" or "$EOF:MARK".
  static std::optional<SnapshotFrame> announced_by(std::string_view line);

  // `input` begins after what was consumed before.
  Part take(std::string_view input);

 private:
  std::string mark_;
  uint64_t missing_bytes_ = 0;
};

}  // namespace stele::server
