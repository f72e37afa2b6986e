#include "common/protocol/messages.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "common/protocol/bucket.h"
#include "common/resp/writer.h"

namespace stele::protocol {
namespace {

constexpr int64_t kMaxLeaseMs = 86'400'000;
// Leaves room to add any time that a process has run for.
constexpr int64_t kMaxUnixUs = INT64_MAX / 2;
constexpr int64_t kMaxSlabs = int64_t{1} << 26;
constexpr int64_t kMaxAnnouncedSlabBytes = int64_t{1} << 30;
constexpr size_t kGreetingElements = 7;
constexpr size_t kHitHeaderBytes = 3;

template <typename T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

template <typename T>
bool copy_array(std::string_view bytes, std::vector<T>& values) {
  if (bytes.size() % sizeof(T) != 0) return false;
  values.resize(bytes.size() / sizeof(T));
  if (!bytes.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return true;
}

bool lies_in_a_slab(const Extent& extent, const Greeting& server) {
  return extent.bytes > 0 && extent.offset % 8 == 0 && extent.offset < server.arena_bytes &&
         extent.offset % server.slab_bytes + extent.bytes <= server.slab_bytes;
}

// Their bytes in all, if they can be read.
std::optional<uint64_t> measure_extents(std::span<const Extent> extents, const Greeting& server) {
  uint64_t bytes = 0;
  for (const Extent& extent : extents) {
    // Only the last may end off a multiple of 8, since readers round each read up to one.
    if (!lies_in_a_slab(extent, server) || bytes % 8 != 0) return std::nullopt;
    bytes += extent.bytes;
  }
  return bytes;
}

void write_grant(resp::Writer writer, const Grant& grant) {
  const std::string_view extents = bytes_of<Extent>(grant.extents);
  writer.begin_bulk(sizeof(Descriptor) + extents.size());
  writer.output().append(bytes_of<Descriptor>({&grant.descriptor, 1}));
  writer.output().append(extents);
  writer.end_bulk();
}

}  // namespace

void write_greeting(resp::Output& output, const Greeting& greeting) {
  resp::Writer reply(output, resp::Protocol::kResp2);
  const size_t extras = !greeting.topology.empty() ? 2 : !greeting.users.empty() ? 1 : 0;
  reply.array(kGreetingElements + extras);
  reply.integer(greeting.version);
  reply.bulk(format_slots(greeting.slots));
  reply.integer(greeting.lease_ms);
  reply.integer(static_cast<int64_t>(greeting.arena_bytes));
  reply.integer(static_cast<int64_t>(greeting.slab_bytes));
  reply.array(greeting.fabrics.size());
  for (const std::string& fabric : greeting.fabrics) reply.bulk(fabric);
  reply.bulk(greeting.capabilities.format());
  if (extras >= 1) reply.bulk(greeting.users);
  if (extras >= 2) reply.bulk(greeting.topology);
}

std::optional<Greeting> parse_greeting(std::string_view reply) {
  resp::ReplyReader reader(reply);
  const auto elements = reader.array();
  if (!elements) return std::nullopt;
  const auto version = reader.integer();
  const auto ranges = reader.bulk();
  // In a cluster, only a primary has any.
  const auto slots = ranges == "" ? SlotSet() : parse_slots(ranges.value_or(""));
  if (!version || !slots) return std::nullopt;
  Greeting greeting{.version = *version, .slots = *slots};
  if (*version != kProtocolVersion) return greeting;

  greeting.lease_ms = reader.integer().value_or(0);
  const int64_t arena_bytes = reader.integer().value_or(-1);
  const int64_t slab_bytes = reader.integer().value_or(0);
  const auto fabrics = reader.array();
  if (greeting.lease_ms <= 0 || greeting.lease_ms > kMaxLeaseMs || !fabrics) return std::nullopt;
  if (slab_bytes < 8 || slab_bytes > kMaxAnnouncedSlabBytes) return std::nullopt;
  if (arena_bytes < 0 || arena_bytes % slab_bytes != 0 || arena_bytes / slab_bytes > kMaxSlabs) {
    return std::nullopt;
  }
  greeting.arena_bytes = arena_bytes;
  greeting.slab_bytes = slab_bytes;
  if (!std::has_single_bit(greeting.slab_bytes)) return std::nullopt;
  for (size_t i = 0; i < *fabrics; ++i) {
    const auto name = reader.bulk();
    if (!name) return std::nullopt;
    greeting.fabrics.emplace_back(*name);
  }
  greeting.capabilities = Capabilities::baseline();
  if (*elements < kGreetingElements) return greeting;
  const auto capabilities = reader.bulk();
  if (!capabilities) return std::nullopt;
  greeting.capabilities = Capabilities::parse(*capabilities);
  if (greeting.capabilities.has(Capability::kUsers)) greeting.users = reader.bulk().value_or("");
  if (greeting.capabilities.has(Capability::kCluster))
    greeting.topology = reader.bulk().value_or("");
  return greeting;
}

void write_renewal(resp::Output& output, const Renewal& renewal, Capabilities session) {
  resp::Writer reply(output, resp::Protocol::kResp2);
  if (!session.has(Capability::kIndex)) return reply.integer(renewal.granted_us);
  reply.array(3);
  reply.integer(renewal.granted_us);
  reply.integer(renewal.unix_us);
  reply.boolean(renewal.evicting);
}

std::optional<Renewal> parse_renewal(std::string_view reply) {
  resp::ReplyReader reader(reply);
  const auto first = reader.next();
  if (first && first->type == ':') return Renewal{first->number};
  if (!first || first->type != '*') return std::nullopt;
  const auto granted_us = reader.integer();
  const auto unix_us = reader.integer();
  const auto evicting = reader.integer();
  if (!granted_us || !unix_us || !evicting || *unix_us <= 0 || *unix_us > kMaxUnixUs) {
    return std::nullopt;
  }
  return Renewal{*granted_us, *unix_us, *evicting != 0};
}

void write_directory(resp::Output& output, const Directory& directory) {
  resp::Writer reply(output, resp::Protocol::kResp2);
  reply.array(3);
  reply.integer(static_cast<int64_t>(directory.seed));
  reply.integer(static_cast<int64_t>(directory.buckets));
  reply.bulk(bytes_of<uint32_t>(directory.slabs));
}

std::optional<Directory> parse_directory(std::string_view reply, const Greeting& server) {
  resp::ReplyReader reader(reply);
  if (!reader.array()) return std::nullopt;
  const auto seed = reader.integer();
  const auto buckets = reader.integer();
  const auto slabs = reader.bulk();
  if (!seed || !buckets || !slabs) return std::nullopt;
  Directory directory{static_cast<uint64_t>(*seed), static_cast<uint64_t>(*buckets)};
  const auto exists = [&](uint32_t slab) {
    return slab == Directory::kOnHeap || slab < server.arena_bytes / server.slab_bytes;
  };
  if (!copy_array(*slabs, directory.slabs) || !std::ranges::all_of(directory.slabs, exists) ||
      directory.buckets > directory.slabs.size() * (server.slab_bytes / sizeof(Bucket))) {
    return std::nullopt;
  }
  return directory;
}

void write_fetched(resp::Output& output, Fetched::Kind kind) {
  resp::Writer(output, resp::Protocol::kResp2).integer(static_cast<int64_t>(kind));
}

void begin_fetched_string(resp::Output& output, const Grant* grant) {
  resp::Writer reply(output, resp::Protocol::kResp2);
  reply.array(2);
  grant != nullptr ? write_grant(reply, *grant) : reply.bulk("");
}

std::optional<Fetched> parse_fetched(resp::ReplyReader& reader) {
  const auto first = reader.next();
  if (!first) return std::nullopt;
  if (first->type == ':') {
    const bool known =
        first->number >= 0 && first->number < static_cast<int>(Fetched::Kind::kString);
    return Fetched{.kind = known ? static_cast<Fetched::Kind>(first->number)
                                 : Fetched::Kind::kAskPlainly};
  }
  if (first->type != '*' || first->number < 2) return std::nullopt;
  const auto grant = reader.bulk();
  const auto value = reader.next();
  if (!grant || !value) return std::nullopt;
  for (int64_t i = 2; i < first->number; ++i) {
    if (!reader.raw_value()) return std::nullopt;
  }
  if (value->type == '$') return Fetched{Fetched::Kind::kString, value->text, *grant};
  if (value->type != '_' || grant->empty()) return std::nullopt;
  return Fetched{Fetched::Kind::kString, std::nullopt, *grant};
}

bool parse_grant(std::string_view bytes, size_t key_bytes, const Greeting& server, Grant& grant) {
  Descriptor& descriptor = grant.descriptor;
  if (bytes.size() < sizeof descriptor) return false;
  std::memcpy(&descriptor, bytes.data(), sizeof descriptor);
  if (!copy_array(bytes.substr(sizeof descriptor), grant.extents)) return false;
  if (descriptor.extent_count != grant.extents.size() || descriptor.stamp == kDeadStamp ||
      descriptor.value_bytes > kMaxValueBytes || key_bytes > kMaxKeyBytes ||
      descriptor.ttl_ms < 0 || !lies_in_a_slab(descriptor.head, server)) {
    return false;
  }
  const size_t inline_bytes = grant.extents.empty() ? descriptor.value_bytes : 0;
  return measure_extents(grant.extents, server) == descriptor.value_bytes - inline_bytes &&
         descriptor.head.bytes == kRecordHeaderBytes + key_bytes + inline_bytes;
}

bool parse_extent_list(std::string_view payload, const Greeting& server, Grant& grant) {
  if (payload.size() <= kExtentListOffset ||
      !copy_array(payload.substr(kExtentListOffset), grant.extents)) {
    return false;
  }
  const std::optional<uint64_t> bytes = measure_extents(grant.extents, server);
  if (!bytes || *bytes > kMaxValueBytes) return false;
  grant.descriptor = {.value_bytes = static_cast<uint32_t>(*bytes),
                      .extent_count = static_cast<uint32_t>(grant.extents.size())};
  uint64_t& checksum = grant.descriptor.checksum;
  std::memcpy(&checksum, &payload[kExtentListOffset - sizeof checksum], sizeof checksum);
  return true;
}

Push kind_of_push(std::string_view push) {
  resp::ReplyReader reader(push);
  reader.next();
  const std::optional<std::string_view> name = reader.bulk();
  if (name == "retire") return Push::kRetire;
  if (name == "restrict") return Push::kRestrict;
  if (name == "users") return Push::kUsers;
  if (name == "map") return Push::kMap;
  return name == "changed" ? Push::kChanged : Push::kUnknown;
}

void write_restriction(resp::Output& output, const RestrictionNotice& notice) {
  resp::Writer push(output, resp::Protocol::kResp3);
  push.push(4);
  push.bulk("restrict");
  push.integer(notice.sequence);
  push.integer(static_cast<int64_t>(notice.restriction.pause));
  push.integer(notice.restriction.no_reads ? 1 : 0);
}

std::optional<RestrictionNotice> parse_restriction(std::string_view push) {
  resp::ReplyReader reader(push);
  const auto header = reader.next();
  if (!header || header->type != '>' || reader.bulk() != "restrict") return std::nullopt;
  const int64_t sequence = reader.integer().value_or(0);
  const int64_t pause = reader.integer().value_or(-1);
  const std::optional<int64_t> no_reads = reader.integer();
  if (sequence <= 0 || pause < 0 || pause > static_cast<int64_t>(Pause::kAll) || !no_reads) {
    return std::nullopt;
  }
  return RestrictionNotice{sequence, {static_cast<Pause>(pause), *no_reads != 0}};
}

void write_users_push(resp::Output& output, const UsersPush& users) {
  resp::Writer push(output, resp::Protocol::kResp3);
  push.push(3);
  push.bulk("users");
  push.integer(users.sequence);
  push.bulk(users.notice);
}

std::optional<UsersPush> parse_users_push(std::string_view push) {
  resp::ReplyReader reader(push);
  const auto header = reader.next();
  if (!header || header->type != '>' || reader.bulk() != "users") return std::nullopt;
  const auto sequence = reader.integer();
  const auto notice = reader.bulk();
  if (!sequence || !notice) return std::nullopt;
  return UsersPush{*sequence, *notice};
}

void write_retirements(resp::Output& output, std::span<const Retirement> retirements) {
  resp::Writer push(output, resp::Protocol::kResp3);
  push.push(2);
  push.bulk("retire");
  push.bulk(bytes_of(retirements));
}

std::optional<std::vector<Retirement>> parse_retirements(std::string_view push) {
  resp::ReplyReader reader(push);
  const auto header = reader.next();
  if (!header || header->type != '>' || reader.bulk() != "retire") return std::nullopt;
  std::vector<Retirement> retirements;
  if (!copy_array(reader.bulk().value_or(""), retirements) || retirements.empty()) {
    return std::nullopt;
  }
  return retirements;
}

void write_change(resp::Output& output, int db, std::string_view key, const Grant& grant) {
  resp::Writer push(output, resp::Protocol::kResp3);
  push.push(4);
  push.bulk("changed");
  push.integer(db);
  push.bulk(key);
  write_grant(push, grant);
}

std::optional<Change> parse_change(std::string_view push) {
  resp::ReplyReader reader(push);
  const auto header = reader.next();
  if (!header || header->type != '>' || reader.bulk() != "changed") return std::nullopt;
  const auto db = reader.integer();
  const auto key = reader.bulk();
  const auto grant = reader.bulk();
  if (!db || !key || !grant) return std::nullopt;
  return Change{*db, *key, *grant};
}

std::string_view format_client_ids(std::span<const uint64_t> ids) { return bytes_of(ids); }

std::vector<uint64_t> parse_client_ids(std::string_view bytes) {
  std::vector<uint64_t> ids;
  copy_array(bytes, ids);
  std::sort(ids.begin(), ids.end());
  return ids;
}

void write_probe_reply(resp::Output& output, const ProbeReply& reply) {
  resp::Writer writer(output, resp::Protocol::kResp2);
  writer.array(2);
  writer.boolean(reply.holding_requests);
  writer.bulk(format_client_ids(reply.blocked));
}

std::optional<ProbeReply> parse_probe_reply(std::string_view reply) {
  resp::ReplyReader reader(reply);
  if (!reader.array()) return std::nullopt;
  const auto holding = reader.integer();
  const auto ids = reader.bulk();
  if (!holding || !ids) return std::nullopt;
  return ProbeReply{*holding != 0, parse_client_ids(*ids)};
}

bool HitSample::add(int db, std::string_view key) {
  if (count_ == kMaxSampleKeys || bytes_.size() + kHitHeaderBytes + key.size() > kMaxSampleBytes) {
    return false;
  }
  const char header[kHitHeaderBytes] = {static_cast<char>(db), static_cast<char>(key.size()),
                                        static_cast<char>(key.size() >> 8)};
  bytes_.append(header, kHitHeaderBytes).append(key);
  ++count_;
  return true;
}

void HitSample::clear() {
  bytes_.clear();
  count_ = 0;
}

std::optional<HitSample::Hit> HitSample::take(std::string_view& bytes) {
  if (bytes.size() < kHitHeaderBytes) return std::nullopt;
  const auto byte = [&](size_t i) { return size_t{static_cast<uint8_t>(bytes[i])}; };
  const size_t key_bytes = byte(1) | byte(2) << 8;
  if (bytes.size() < kHitHeaderBytes + key_bytes) return std::nullopt;
  const Hit hit{static_cast<int>(byte(0)), bytes.substr(kHitHeaderBytes, key_bytes)};
  bytes.remove_prefix(kHitHeaderBytes + key_bytes);
  return hit;
}

}  // namespace stele::protocol
