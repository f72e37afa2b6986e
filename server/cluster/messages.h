// What a cluster's servers say to each other. The one that dials sends STELE PEER with the
// cluster's secret, and from then on both send frames:
//
//   type (1 byte)  length (8)  one of these structures  its tail, if it has one
//
// Numbers are little-endian. A frame of an unknown type is passed over.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "common/base/shared.h"
#include "server/log/log.h"

namespace stele::server::peer {

inline constexpr int64_t kVersion = 1;

// From the primary that has dialled. It is answered by Welcome or Decline.
struct Hello {
  static constexpr uint8_t kType = 1;
  enum class Purpose : int64_t {
    kFollow,  // to a member of its shard
    kJoin,    // to a spare
    kImport,  // to the primary of another shard, which is the one named here. Tail: the slots
  };

  int64_t version = kVersion;
  Purpose purpose;
  uint64_t shard;
  int64_t epoch;
  int64_t callee_id;
};
struct Welcome {
  static constexpr uint8_t kType = 2;
  LogPosition end;  // for kFollow
};
// At any time, in either direction. Tail: why.
struct Decline {
  static constexpr uint8_t kType = 3;
  int64_t reserved = 0;
};

// A part of a copy. Tail: changes.
struct Changes {
  static constexpr uint8_t kType = 4;
  uint64_t sent_bytes;  // of all parts so far
};
// The marker: a joiner's copy is whole, it is the log up to here, and the primary waits for it.
struct Start {
  static constexpr uint8_t kType = 5;
  LogPosition position;
};
// Tail: changes.
struct Batch {
  static constexpr uint8_t kType = 6;
  LogPosition position;
  uint64_t committed;
};
struct Heartbeat {
  static constexpr uint8_t kType = 7;
  int64_t sent_ns;
  uint64_t committed;
};
// From a replica or a joiner, it is also a promise not to serve.
struct Ack {
  static constexpr uint8_t kType = 8;
  int64_t batch = -1;        // the end of its log; negative if it has none yet
  int64_t heartbeat_ns = 0;  // the last that it has had; zero if none
  uint64_t copied_bytes = 0;
};
// Only says that the sender is there.
struct Alive {
  static constexpr uint8_t kType = 9;
  int64_t reserved = 0;
};

// The source of a move has sent all.
struct Seal {
  static constexpr uint8_t kType = 10;
  int64_t reserved = 0;
};
// The target has committed all, and keeps it for as long as its record has this revision.
struct Sealed {
  static constexpr uint8_t kType = 11;
  int64_t revision;
};

struct Frame {
  static constexpr size_t kHeaderBytes = 9;

  // If it is such a message, that is taken off the body, which leaves the tail.
  template <typename Message>
  std::optional<Message> take() {
    if (type != Message::kType || body.size() < sizeof(Message)) return std::nullopt;
    Message message{};
    std::memcpy(&message, body.data(), sizeof message);
    body.remove_prefix(sizeof message);
    return message;
  }

  uint8_t type;
  std::string_view body;
  Shared* owner;  // keeps the body as it is
  size_t bytes;   // with the header
};

}  // namespace stele::server::peer
