#include "server/replication/sync_protocol.h"

#include "common/protocol/snapshot_transfer.h"

namespace stele::server {
namespace {

constexpr size_t kSyncIdBytes = 40;

// It is printed in INFO.
bool is_sync_id(std::string_view text) {
  return text.size() == kSyncIdBytes && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

}  // namespace

SyncHandshake::SyncHandshake(const ReplicationConfig& config, SyncPosition position,
                             resp::Output& output)
    : position_(std::move(position)) {
  if (config.password.empty()) {
    ask(Awaited::kCapabilities, output);
  } else if (config.user.empty()) {
    resp::write_request(output, {"AUTH", config.password});
  } else {
    resp::write_request(output, {"AUTH", config.user, config.password});
  }
}

SyncHandshake::Outcome SyncHandshake::take(std::string_view line, resp::Output& output) {
  if (awaited_ == Awaited::kAuth && line != "+OK") return Outcome::kRefused;
  if (awaited_ != Awaited::kSync) {
    // A primary need not know an option. What else is wrong, it will say again to PSYNC.
    if (!line.starts_with('+') && !line.starts_with('-')) return Outcome::kRefused;
    ask(static_cast<Awaited>(static_cast<int>(awaited_) + 1), output);
    return Outcome::kGoesOn;
  }
  if (!position_.history.empty() && take_prefix(line, "+CONTINUE")) {
    // After a failover, the history goes on under a new name.
    if (take_prefix(line, " ") && is_sync_id(line)) position_.history = line;
    return Outcome::kContinue;
  }
  if (!take_prefix(line, "+FULLRESYNC ") || line.size() <= kSyncIdBytes) return Outcome::kRefused;
  position_ = {std::string(line.substr(0, kSyncIdBytes)),
               resp::parse_integer(line.substr(kSyncIdBytes + 1)).value_or(-1)};
  const bool sound =
      is_sync_id(position_.history) && position_.offset >= 0 && position_.offset < INT64_MAX / 2;
  return sound ? Outcome::kFullSync : Outcome::kRefused;
}

// It names no listening port. Sentinel would find the server by it, and make it a replica again
// after the cut-over, which would wipe out its writes.
void SyncHandshake::ask(Awaited next, resp::Output& output) {
  awaited_ = next;
  if (next == Awaited::kCapabilities) {
    resp::write_request(output, {"REPLCONF", "capa", "eof", "capa", "psync2"});
  } else if (next == Awaited::kVersion) {
    // Valkey would otherwise hang up on meeting a field's time to live, and not say why.
    resp::write_request(output, {"REPLCONF", "version", "9.0.0"});
  } else if (position_.history.empty()) {
    resp::write_request(output, {"PSYNC", "?", "-1"});
  } else {
    resp::write_request(output, {"PSYNC", position_.history, std::to_string(position_.offset + 1)});
  }
}

std::optional<SnapshotFrame> SnapshotFrame::announced_by(std::string_view line) {
  SnapshotFrame frame;
  if (take_prefix(line, protocol::kMarkPrefix) && line.size() == protocol::kMarkBytes) {
    frame.mark_ = line;
  } else if (take_prefix(line, "$") && resp::parse_integer(line) > 0) {
    frame.missing_bytes_ = *resp::parse_integer(line);
  } else {
    return std::nullopt;
  }
  return frame;
}

SnapshotFrame::Part SnapshotFrame::take(std::string_view input) {
  if (mark_.empty()) {
    const std::string_view bytes = input.substr(0, missing_bytes_);
    missing_bytes_ -= bytes.size();
    return {bytes, bytes.size(), missing_bytes_ == 0};
  }
  if (const size_t end = input.find(mark_); end != input.npos) {
    return {input.substr(0, end), end + mark_.size(), true};
  }
  // The rest may be the beginning of the mark.
  const size_t certain = input.size() - std::min(input.size(), mark_.size() - 1);
  return {input.substr(0, certain), certain, false};
}

}  // namespace stele::server
