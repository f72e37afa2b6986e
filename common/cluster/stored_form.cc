// The JSON in which state.h's records lie in etcd. A field may be added without a new format, as
// long as readers that ignore it stay correct.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/base/text.h"
#include "common/cluster/state.h"
#include "common/resp/text.h"

namespace stele::cluster {
namespace {

using Json = nlohmann::json;

constexpr int64_t kFormat = 1;
// A member that is being drained stays until it has been replaced.
constexpr size_t kMaxMembers = 2 * protocol::kMaxCopies;
// Far from overflow, however often it is raised.
constexpr int64_t kMaxCounter = INT64_MAX / 2;

[[noreturn]] void refuse_key(std::string_view key, std::string_view cause) {
  throw RecordError(fmt::format("etcd's key '{}' {}", printable(key), cause));
}

// One object of a record. No error quotes a value, which may be the secret.
class Fields {
 public:
  Fields(std::string_view key, const Json& object) : key_(key), object_(object) {}

  int64_t integer(const char* name, int64_t min, int64_t max) const {
    const Json& value = at(name);
    const bool fits = value.is_number_integer() &&
                      !(value.is_number_unsigned() && value.get<uint64_t>() > uint64_t{INT64_MAX});
    if (!fits || value.get<int64_t>() < min || value.get<int64_t>() > max) {
      refuse(name, fmt::format("an integer from {} to {}", min, max));
    }
    return value.get<int64_t>();
  }

  bool flag(const char* name) const {
    if (!at(name).is_boolean()) refuse(name, "true or false");
    return at(name).get<bool>();
  }

  std::string text(const char* name) const { return text_of(name, at(name)); }

  std::string filled_text(const char* name) const {
    std::string value = text(name);
    if (value.empty()) refuse(name, "a text that is not empty");
    return value;
  }

  std::vector<std::string> texts(const char* name, size_t max) const {
    std::vector<std::string> values;
    for (const Json& value : list(name, max)) values.push_back(text_of(name, value));
    return values;
  }

  std::vector<Fields> objects(const char* name, size_t max) const {
    std::vector<Fields> values;
    for (const Json& value : list(name, max)) values.emplace_back(key_, value);
    return values;
  }

  protocol::SlotSet slots() const {
    const auto* ranges = at("slots").get_ptr<const std::string*>();
    if (ranges != nullptr && ranges->empty()) return {};
    const auto slots = ranges != nullptr ? protocol::parse_slots(*ranges) : std::nullopt;
    if (!slots) refuse("slots", "ranges within 0-16383");
    return *slots;
  }

  protocol::ServerAddress address() const {
    return {text("host"), static_cast<uint16_t>(integer("port", 0, UINT16_MAX)),
            static_cast<uint16_t>(integer("tls_port", 0, UINT16_MAX))};
  }

  [[noreturn]] void refuse(std::string_view name, std::string_view wanted) const {
    refuse_key(key_, fmt::format("is damaged: '{}' must be {}", name, wanted));
  }

 private:
  const Json& at(const char* name) const {
    const auto found = object_.find(name);
    if (found == object_.end()) refuse_key(key_, fmt::format("is damaged: it lacks '{}'", name));
    return *found;
  }

  const Json& list(const char* name, size_t max) const {
    const Json& value = at(name);
    if (!value.is_array() || value.size() > max) {
      refuse(name, fmt::format("a list of at most {}", max));
    }
    return value;
  }

  // These go into logs, INFO and error replies, where a line break would be taken for their end.
  std::string text_of(const char* name, const Json& value) const {
    const auto* text = value.get_ptr<const std::string*>();
    if (text == nullptr || text->size() > kMaxTextBytes || printable(*text) != *text) {
      refuse(name, fmt::format("a text of at most {} printable characters", kMaxTextBytes));
    }
    return *text;
  }

  std::string_view key_;
  const Json& object_;
};

void read_record(const Fields& fields, Parameters& parameters) {
  parameters.cluster_id = fields.filled_text("cluster_id");
  parameters.secret = fields.filled_text("secret");
  parameters.copies = static_cast<size_t>(fields.integer("copies", 1, protocol::kMaxCopies));
  parameters.failover_ms = fields.integer("failover_ms", kMinFailoverMs, kMaxFailoverMs);
}

void read_record(const Fields& fields, Registration& registration) {
  registration = {fields.text("host_id"), fields.address(), fields.text("process")};
}

void read_record(const Fields& fields, ShardRecord& record) {
  record.epoch = fields.integer("epoch", 0, kMaxCounter);
  for (const Fields& member : fields.objects("members", kMaxMembers)) {
    const int64_t id = member.integer("id", 1, INT64_MAX);
    if (record.find(id) != nullptr) fields.refuse("members", "a list that has no id twice");
    record.members.push_back(
        {member.filled_text("name"), id, member.text("host_id"), member.address()});
  }
  record.slots = fields.slots();
  record.handed_over = fields.flag("handed_over");
}

void read_record(const Fields& fields, Plan& plan) {
  protocol::SlotSet planned;
  for (const Fields& shard : fields.objects("shards", protocol::kMaxShards)) {
    plan.shards.push_back({shard.slots(), shard.texts("servers", kMaxServers),
                           shard.integer("hand_over_epoch", 0, kMaxCounter)});
    if ((planned & plan.shards.back().slots).any()) fields.refuse("slots", "in one shard each");
    planned |= plan.shards.back().slots;
  }
  for (const Fields& drain : fields.objects("drains", kMaxServers)) {
    plan.drains.push_back({drain.filled_text("name"), drain.text("process")});
  }
}

// `known` is what was read from that key before, if anything was.
template <typename Record>
Stored<Record> decode(std::string_view key, const Listing::Entry& entry,
                      const Stored<Record>* known) {
  if (known != nullptr && known->revision == entry.revision) return *known;
  const Json object = Json::parse(entry.value, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) refuse_key(key, "is damaged: it holds no JSON object");
  const Fields fields(key, object);
  if (const int64_t format = fields.integer("format", 1, INT32_MAX); format > kFormat) {
    refuse_key(key, fmt::format("is in format {}, and this program reads formats up to {}; "
                                "upgrade it",
                                format, kFormat));
  }
  Stored<Record> stored;
  read_record(fields, stored);
  stored.revision = entry.revision;
  return stored;
}

size_t shard_number(std::string_view key) {
  const int64_t number = resp::parse_integer(key.substr(kShardsFolder.size())).value_or(-1);
  if (number < 0 || number >= int64_t{protocol::kMaxShards}) {
    refuse_key(key, fmt::format("names no shard from 0 to {}", protocol::kMaxShards - 1));
  }
  return static_cast<size_t>(number);
}

// What no transaction of a cluster's breaks, but a key removed by hand would.
void check_whole(const State& state) {
  protocol::SlotSet owned;
  for (size_t shard = 0; shard < std::max(state.shards.size(), state.plan.shards.size()); ++shard) {
    if (shard >= state.shards.size() || state.shards[shard].revision == 0) {
      refuse_key(shard_key(shard), "is missing");
    }
    if ((owned & state.shards[shard].slots).any()) {
      refuse_key(shard_key(shard), "has slots that another shard has too");
    }
    owned |= state.shards[shard].slots;
  }
  if (state.plan.shards.size() != state.shards.size()) {
    refuse_key(kPlanKey, state.plan.revision == 0 ? "is missing" : "leaves out a shard");
  }
  if (!state.shards.empty() && !state.created()) refuse_key(kParametersKey, "is missing");
}

Json with_address(Json object, const protocol::ServerAddress& address) {
  object["host"] = address.host;
  object["port"] = address.port;
  object["tls_port"] = address.tls_port;
  return object;
}

std::string stored_form(Json object) {
  object["format"] = kFormat;
  return object.dump();
}

}  // namespace

void State::update(const Listing& listing) {
  if (listing.revision <= revision) return;
  State next;
  next.revision = listing.revision;
  // Any other key is left for later versions.
  for (const auto& [key, entry] : listing.entries) {
    if (key == kParametersKey) {
      next.parameters = decode(key, entry, &parameters);
    } else if (key == kPlanKey) {
      next.plan = decode(key, entry, &plan);
    } else if (key.starts_with(kServersFolder)) {
      const std::string name = key.substr(kServersFolder.size());
      if (!is_valid_name(name)) refuse_key(key, "is not a server's name");
      next.servers.emplace(name, decode(key, entry, server(name)));
    } else if (key.starts_with(kShardsFolder)) {
      const size_t shard = shard_number(key);
      if (shard >= next.shards.size()) next.shards.resize(shard + 1);
      next.shards[shard] = decode(key, entry, shard < shards.size() ? &shards[shard] : nullptr);
    }
  }
  check_whole(next);
  *this = std::move(next);
}

std::string encode(const Parameters& parameters) {
  return stored_form({{"cluster_id", parameters.cluster_id},
                      {"secret", parameters.secret},
                      {"copies", parameters.copies},
                      {"failover_ms", parameters.failover_ms}});
}

std::string encode(const Registration& registration) {
  return stored_form(
      with_address({{"host_id", registration.host_id}, {"process", registration.process}},
                   registration.address));
}

std::string encode(const ShardRecord& record) {
  Json members = Json::array();
  for (const Member& member : record.members) {
    members.push_back(with_address(
        {{"name", member.name}, {"id", member.id}, {"host_id", member.host_id}}, member.address));
  }
  return stored_form({{"epoch", record.epoch},
                      {"members", members},
                      {"slots", protocol::format_slots(record.slots)},
                      {"handed_over", record.handed_over}});
}

std::string encode(const Plan& plan) {
  Json shards = Json::array();
  for (const Plan::Shard& shard : plan.shards) {
    shards.push_back({{"slots", protocol::format_slots(shard.slots)},
                      {"servers", shard.servers},
                      {"hand_over_epoch", shard.hand_over_epoch}});
  }
  Json drains = Json::array();
  for (const Plan::Drain& drain : plan.drains) {
    drains.push_back({{"name", drain.name}, {"process", drain.process}});
  }
  return stored_form({{"shards", shards}, {"drains", drains}});
}

}  // namespace stele::cluster
