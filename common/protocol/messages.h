// The session protocol: the subcommands of STELE that a proxy sends on its session's connection,
// and the server's answers. docs/protocol.md lists them. Parsers trust nothing, and give no result
// for a malformed message. They skip elements at the end of an array that they do not know.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/time.h"
#include "common/protocol/capabilities.h"
#include "common/protocol/descriptor.h"
#include "common/protocol/record.h"
#include "common/protocol/restriction.h"
#include "common/protocol/slots.h"
#include "common/resp/output.h"
#include "common/resp/reply_parser.h"

namespace stele::protocol {

inline constexpr std::string_view kCommand = "STELE";
inline constexpr int64_t kProtocolVersion = 1;

inline constexpr size_t kMaxFetchKeys = 65536;
inline constexpr size_t kMaxFollowedKeyBytes = 256;
inline constexpr size_t kMaxSampleKeys = 1024;
inline constexpr size_t kMaxSampleBytes = size_t{64} << 10;

// Two hosts' clocks may run at rates that differ by one part in this many.
inline constexpr int64_t kClockTolerance = 10;

// How much longer than a lease the server waits before it counts on the lease having run out.
constexpr int64_t margin_ns(int64_t lease_ns) { return lease_ns / kClockTolerance + kMillisecond; }

// STELE HELLO. Every version begins its answer with the version and the slots; if the version is
// another, the rest is left unread.
struct Greeting {
  int64_t version = kProtocolVersion;
  SlotSet slots;  // in a cluster, those that it has as a primary
  int64_t lease_ms = 0;
  uint64_t arena_bytes = 0;
  uint64_t slab_bytes = 0;
  std::vector<std::string> fabrics;
  Capabilities capabilities = Capabilities::all();
  std::string users;     // an acl::Notice; empty unless both sides have Capability::kUsers
  std::string topology;  // as topology.h has it; empty unless both have Capability::kCluster
};
void write_greeting(resp::Output& output, const Greeting& greeting);
std::optional<Greeting> parse_greeting(std::string_view reply);

// STELE PING is answered with this status, rather than PONG, by a server in a cluster that is not a
// serving primary.
inline constexpr std::string_view kStandby = "STANDBY";

// STELE RENEW. A session without Capability::kIndex is told only the first of these.
struct Renewal {
  int64_t granted_us;
  int64_t unix_us = 0;    // the server's wall clock
  bool evicting = false;  // it has lately, so it needs to hear of reads soon
};
void write_renewal(resp::Output& output, const Renewal& renewal, Capabilities session);
std::optional<Renewal> parse_renewal(std::string_view reply);

// STELE INDEX db: where that database's buckets lie. They fill one slab after another.
struct Directory {
  static constexpr uint32_t kOnHeap = UINT32_MAX;

  uint64_t seed = 0;  // of the keys' hashes
  uint64_t buckets = 0;
  std::vector<uint32_t> slabs;
};
void write_directory(resp::Output& output, const Directory& directory);
// Also checks that the slabs exist, and are enough.
std::optional<Directory> parse_directory(std::string_view reply, const Greeting& server);

// STELE FETCH db key...: an array with one of these for each key, all from one instant.
struct Fetched {
  enum class Kind {
    kMissing,
    kOtherType,
    kAskPlainly,  // too long for this connection and not readable one-sided, or a script is running
    kString,
  };
  Kind kind;
  std::optional<std::string_view> value;
  std::string_view grant;  // empty if there is none; a string has this, a value or both
};
void write_fetched(resp::Output& output, Fetched::Kind kind);
// The caller then writes the value as a bulk string, or a null.
void begin_fetched_string(resp::Output& output, const Grant* grant);
// A kind that this build does not know is given as kAskPlainly.
std::optional<Fetched> parse_fetched(resp::ReplyReader& reader);

// Also checks that every range lies in one slab of the arena, and that the sizes add up.
bool parse_grant(std::string_view bytes, size_t key_bytes, const Greeting& server, Grant& grant);
// Likewise for the payload of a RecordKind::kListedBlob. It gives the extents, and of the
// descriptor only the value's checksum and length.
bool parse_extent_list(std::string_view payload, const Greeting& server, Grant& grant);

enum class Push { kRetire, kChanged, kRestrict, kUsers, kMap, kUnknown };
Push kind_of_push(std::string_view push);

// Pushed by the server, and answered with STELE ACK and the last one's sequence.
void write_retirements(resp::Output& output, std::span<const Retirement> retirements);
std::optional<std::vector<Retirement>> parse_retirements(std::string_view push);

// Pushed by the server after a change to a key that the session asked for with STELE FOLLOW.
struct Change {
  int64_t db;
  std::string_view key;
  std::string_view grant;
};
void write_change(resp::Output& output, int db, std::string_view key, const Grant& grant);
std::optional<Change> parse_change(std::string_view push);

// Pushed to a connection that has sent STELE HEED, and answered with STELE OBEY and the sequence.
struct RestrictionNotice {
  int64_t sequence;  // positive
  Restriction restriction;
};
void write_restriction(resp::Output& output, const RestrictionNotice& notice);
std::optional<RestrictionNotice> parse_restriction(std::string_view push);

// Pushed to a connection that was greeted with users, and answered with STELE KNOW and the
// sequence.
struct UsersPush {
  int64_t sequence;
  std::string_view notice;  // an acl::Notice
};
void write_users_push(resp::Output& output, const UsersPush& users);
std::optional<UsersPush> parse_users_push(std::string_view push);

// STELE PROBE ids: why a proxy's other connections may be silent.
struct ProbeReply {
  bool holding_requests;          // some wait for the server, as they do behind a long script
  std::vector<uint64_t> blocked;  // those of the client ids that wait in a blocking command, sorted
};
std::string_view format_client_ids(std::span<const uint64_t> ids);
// Sorted. Empty if they are malformed.
std::vector<uint64_t> parse_client_ids(std::string_view bytes);
void write_probe_reply(resp::Output& output, const ProbeReply& reply);
std::optional<ProbeReply> parse_probe_reply(std::string_view reply);

// The argument of STELE RENEW: some of the keys that were read one-sided.
class HitSample {
 public:
  struct Hit {
    int db;
    std::string_view key;
  };

  HitSample() { bytes_.reserve(kMaxSampleBytes); }

  // False if it is full. Does not allocate.
  bool add(int db, std::string_view key);
  std::string_view bytes() const { return bytes_; }
  size_t size() const { return count_; }
  void clear();

  // Takes the first hit off `bytes`.
  static std::optional<Hit> take(std::string_view& bytes);

 private:
  std::string bytes_;
  size_t count_ = 0;
};

}  // namespace stele::protocol
