// What is known of one command.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace stele::commands {

// Redis's command flags.
enum CommandFlag : uint32_t {
  kWrite = 1U << 0,
  kReadOnly = 1U << 1,
  kDenyOom = 1U << 2,
  kAdmin = 1U << 3,
  kPubSub = 1U << 4,
  kNoScript = 1U << 5,
  kBlocking = 1U << 6,
  kLoading = 1U << 7,
  kStale = 1U << 8,
  kSkipMonitor = 1U << 9,
  kSkipSlowlog = 1U << 10,
  kFast = 1U << 11,
  kNoAuth = 1U << 12,
  kMayReplicate = 1U << 13,
  kNoMandatoryKeys = 1U << 14,
  kNoMulti = 1U << 15,
  kAllowBusy = 1U << 16,
  kAsking = 1U << 17,
  kNoAsyncLoading = 1U << 18,
};

// Keys that are found only by going through a command's options.
enum class KeyWord : uint8_t {
  kNone,
  kStreams,       // the first half of what follows STREAMS
  kSortStore,     // after STORE
  kSortPatterns,  // BY and GET name keys, but which ones depends on the data
  kGeoStore,      // after STORE or STOREDIST
};

// Where a command's keys are: a fixed range, then those that an argument counts or introduces.
struct KeySpec {
  int first = 0;  // zero: no fixed range
  int last = 0;   // negative: counted from the end
  int step = 0;
  int count_at = 0;  // the position of a "numkeys" argument that the keys follow; zero: none
  KeyWord keyword = KeyWord::kNone;

  bool movable() const { return count_at != 0 || keyword != KeyWord::kNone; }
  bool any() const { return first != 0 || movable(); }
};

// How the proxy deals with a command.
enum class Route : uint8_t {
  kByKey,      // to the server of its keys, or to any if it has none
  kRead,       // one-sided if it can be, and otherwise as kByKey
  kPinned,     // through a tunnel: it leaves state at the server, or gives any number of replies
  kAllShards,  // to all servers
  kScan,       // to the servers in turn
  kLocal,      // answered by the proxy
};

// The commands that a proxy can answer from records.
enum class Read : uint8_t {
  kNone,
  kGet,
  kMget,
  kGetRange,
  kStrlen,
  kExists,
  kType,
  kTtl,
  kPttl,
  kHget,
  kHmget,
  kHgetAll,
  kHkeys,
  kHvals,
  kHlen,
  kHexists,
  kHstrlen,
};

// How the replies of several servers become one. A kByKey or kRead command that has a merge is
// split when its keys span servers.
enum class Merge : uint8_t {
  kNone,
  kAgree,        // any of them
  kSum,          // of integers
  kLeast,        // of integers
  kConcatenate,  // of arrays
  kKeyOrder,     // the arrays' elements, in the order of the request's keys
  kAllTrue,      // arrays of 0 and 1, element by element
  kAnySuccess,   // an error only if all are
  kAnyKey,       // one that is not null
  kMemoryStats,  // the sums of the figures, and the ratios of those
  kHistograms,   // of LATENCY HISTOGRAM, bucket by bucket
  kNewestFirst,  // of ACL LOG, as many entries as the request asks for
};

enum RoutingFlag : uint16_t {
  kSetsString = 1U << 0,  // it replaces the string under its first key
  kRunsScript = 1U << 1,
  kToSubscribers = 1U << 2,  // it goes to the owner of slot 0, which keeps messages in order
  kShortReply = 1U << 3,
  kChangesNothing = 1U << 4,  // so an error can stand in for a lost reply
  kBestEffort = 1U << 5,      // for kAllShards: unreachable servers are left out
  // For kLocal: a server's answer would not do, so the proxy runs it in a transaction too.
  kAboutProxy = 1U << 6,
  kSendsScript = 1U << 7,    // its first argument is one
  kTakesLong = 1U << 8,      // it waits at the server, for a snapshot or for descriptors to be void
  kListens = 1U << 9,        // it changes what the client is sent unasked, which any server may do
  kPauses = 1U << 10,        // it begins or ends a pause, so it must never wait behind a write
  kMayWait = 1U << 11,       // it may block its client, as all with kBlocking do
  kChangesUsers = 1U << 12,  // its reply waits until every proxy knows
  kDownloads = 1U << 13,     // it is about a snapshot, which no shared connection can carry
};

struct Routing {
  Route route = Route::kByKey;
  Merge merge = Merge::kNone;
  uint16_t flags = 0;
  Read read = Read::kNone;  // set exactly if the route is kRead

  bool has(uint16_t any_of) const { return (flags & any_of) != 0; }
};

struct Command {
  std::string_view name;  // lower case; "client|list" for a subcommand
  int arity;              // negative: at least that many
  uint32_t flags;
  KeySpec keys;
  Routing routing;
  std::string_view group;
  std::string_view summary;
  std::span<const Command* const> subcommands;
  uint16_t id;  // its position in all_commands()

  bool has(uint32_t any_of) const { return (flags & any_of) != 0; }
};

}  // namespace stele::commands
