// Every parser of session messages gets every input. What one accepts must be safe to act on, and
// must come back the same when it is written out and parsed again.
#include <algorithm>
#include <bit>
#include <cstring>

#include "common/connection/client_state.h"
#include "common/protocol/bucket.h"
#include "common/protocol/databases.h"
#include "common/protocol/messages.h"
#include "common/protocol/packed_hash.h"
#include "common/protocol/record.h"
#include "common/protocol/topology.h"
#include "tests/fuzz/fuzzing.h"

namespace stele::fuzzing {
namespace {

constexpr size_t kFuzzedKeyBytes = 3;

void fuzz_greeting(std::string_view input) {
  const std::optional<protocol::Greeting> greeting = protocol::parse_greeting(input);
  if (!greeting || greeting->version != protocol::kProtocolVersion) return;
  require(greeting->lease_ms > 0 && std::has_single_bit(greeting->slab_bytes) &&
              greeting->arena_bytes % greeting->slab_bytes == 0,
          "a greeting describes a lease and whole slabs");
  resp::Output output;
  protocol::write_greeting(output, *greeting);
  const std::optional<protocol::Greeting> again = protocol::parse_greeting(output.take_string());
  require(again && again->slots == greeting->slots && again->fabrics == greeting->fabrics &&
              again->capabilities == greeting->capabilities &&
              again->lease_ms == greeting->lease_ms && again->arena_bytes == greeting->arena_bytes,
          "a greeting's round trip");
}

const protocol::Greeting kServer{.arena_bytes = 1 << 16, .slab_bytes = 1 << 10};

uint64_t bytes_to_read(std::span<const protocol::Extent> extents) {
  uint64_t total_bytes = 0;
  for (const protocol::Extent& extent : extents) {
    const uint64_t last = extent.offset + protocol::padded(extent.bytes) - 1;
    require(extent.offset <= last && last < kServer.arena_bytes &&
                extent.offset / kServer.slab_bytes == last / kServer.slab_bytes,
            "a read lies in one slab of the arena");
    total_bytes += extent.bytes;
  }
  return total_bytes;
}

void fuzz_grant(std::string_view input) {
  protocol::Grant grant{};
  if (protocol::parse_extent_list(input, kServer, grant)) {
    require(bytes_to_read(grant.extents) == grant.descriptor.value_bytes, "the extents add up");
  }
  if (!protocol::parse_grant(input, kFuzzedKeyBytes, kServer, grant)) return;
  grant.extents.push_back(grant.descriptor.head);
  require(bytes_to_read(grant.extents) ==
              protocol::kRecordHeaderBytes + kFuzzedKeyBytes + grant.descriptor.value_bytes,
          "the reads fill the record's buffer exactly");
}

void fuzz_directory(std::string_view input) {
  const std::optional<protocol::Directory> directory = protocol::parse_directory(input, kServer);
  if (!directory) return;
  require(
      directory->buckets <= directory->slabs.size() * kServer.slab_bytes / sizeof(protocol::Bucket),
      "every bucket has a place");
  for (const uint32_t slab : directory->slabs) {
    require(slab == protocol::Directory::kOnHeap || slab * kServer.slab_bytes < kServer.arena_bytes,
            "a slab lies in the arena");
  }
}

void fuzz_renewal(std::string_view input) {
  const std::optional<protocol::Renewal> renewal = protocol::parse_renewal(input);
  require(!renewal || (renewal->unix_us >= 0 && renewal->unix_us <= INT64_MAX / 2),
          "time can be added to the server's clock");
}

void fuzz_packed_hash(std::string_view input) {
  const protocol::PackedHash hash(input);
  for (size_t i = 0; i < std::min<size_t>(hash.size(), 64); ++i) {
    require(lies_within(hash[i].name, input) && lies_within(hash[i].value, input) &&
                lies_within(hash.find(hash[i].name).value_or(""), input),
            "a field lies in the record");
  }
}

void fuzz_fetched(std::string_view input) {
  resp::ReplyReader reader(input);
  while (const std::optional<protocol::Fetched> fetched = protocol::parse_fetched(reader)) {
    const bool has_something = fetched->value || !fetched->grant.empty();
    require(has_something == (fetched->kind == protocol::Fetched::Kind::kString),
            "a string, and only a string, has a value or a grant");
    require(lies_within(fetched->value.value_or(""), input), "a value lies in the reply");
    fuzz_grant(fetched->grant);
  }
}

void fuzz_retirements(std::string_view input) {
  const auto retirements = protocol::parse_retirements(input);
  if (!retirements) return;
  require(!retirements->empty(), "there is a last retirement to acknowledge");
  resp::Output output;
  protocol::write_retirements(output, *retirements);
  const auto again = protocol::parse_retirements(output.take_string());
  require(again && again->size() == retirements->size() &&
              std::memcmp(again->data(), retirements->data(),
                          again->size() * sizeof(protocol::Retirement)) == 0,
          "the retirements' round trip");
}

void fuzz_change(std::string_view input) {
  const std::optional<protocol::Change> change = protocol::parse_change(input);
  if (!change) return;
  require(lies_within(change->key, input), "a key lies in the push");
  fuzz_grant(change->grant);
}

void fuzz_restriction(std::string_view input) {
  const std::optional<protocol::RestrictionNotice> notice = protocol::parse_restriction(input);
  if (!notice) return;
  resp::Output output;
  protocol::write_restriction(output, *notice);
  const auto again = protocol::parse_restriction(output.take_string());
  require(again && again->sequence == notice->sequence && again->restriction == notice->restriction,
          "a restriction's round trip");
}

void fuzz_topology(std::string_view input) {
  for (const auto& topology :
       {protocol::parse_topology(input), protocol::parse_topology_push(input),
        protocol::parse_redirection(input)}) {
    if (!topology) continue;
    require(topology->shards.size() <= protocol::kMaxShards, "the shards are few");
    require(protocol::parse_topology(protocol::format_topology(*topology)) == topology,
            "a map's round trip");
  }
}

void fuzz_probe_reply(std::string_view input) {
  const std::optional<protocol::ProbeReply> reply = protocol::parse_probe_reply(input);
  if (!reply) return;
  require(std::is_sorted(reply->blocked.begin(), reply->blocked.end()), "the ids can be searched");
  resp::Output output;
  protocol::write_probe_reply(output, *reply);
  const auto again = protocol::parse_probe_reply(output.take_string());
  require(again && again->holding_requests == reply->holding_requests &&
              again->blocked == reply->blocked,
          "a probe reply's round trip");
}

void fuzz_hit_sample(std::string_view input) {
  static protocol::HitSample sample;
  sample.clear();
  std::string_view rest = input;
  while (const auto hit = protocol::HitSample::take(rest)) {
    require(lies_within(hit->key, input), "a key lies in the sample");
    if (!sample.add(hit->db, hit->key)) return;
  }
  require(sample.bytes() == input.substr(0, input.size() - rest.size()), "a sample's round trip");
}

void fuzz_client_state(std::string_view input) {
  const std::optional<connection::ClientState> state = connection::parse_client_state(input);
  if (!state) return;
  require(state->db >= 0 && state->db < protocol::kDatabases, "the database exists");
  resp::Output output;
  connection::write_client_state(output, *state);
  const std::optional<connection::ClientState> again =
      connection::parse_client_state(output.take_string());
  require(again && again->db == state->db && again->protocol == state->protocol &&
              again->name == state->name && again->modes.none() == state->modes.none(),
          "a client state's round trip");
}

}  // namespace
}  // namespace stele::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fuzzing = stele::fuzzing;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  fuzzing::fuzz_greeting(input);
  fuzzing::fuzz_grant(input);
  fuzzing::fuzz_directory(input);
  fuzzing::fuzz_renewal(input);
  fuzzing::fuzz_packed_hash(input);
  fuzzing::fuzz_fetched(input);
  fuzzing::fuzz_retirements(input);
  fuzzing::fuzz_change(input);
  fuzzing::fuzz_restriction(input);
  fuzzing::fuzz_topology(input);
  fuzzing::fuzz_probe_reply(input);
  fuzzing::fuzz_hit_sample(input);
  fuzzing::fuzz_client_state(input);
  return 0;
}
