// A cluster's records as of one revision of etcd, and their stored form. No I/O.
#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/cluster/coordinator.h"
#include "common/cluster/records.h"

namespace stele::cluster {

// Names the key and the cause, such as a format that is too new.
class RecordError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename Record>
struct Stored : Record {
  int64_t revision = 0;  // at which it was last written; zero if it is absent
};

struct State {
  // Takes on a listing, unless that is no later than what it has. Only the keys that have changed
  // are parsed. If it throws a RecordError, it is as it was. If not, the plan has as many shards as
  // there are records, no slot is in two of either, and there are none until it is created().
  void update(const Listing& listing);

  bool created() const { return parameters.revision != 0; }
  // Null if no server has that name.
  const Stored<Registration>* server(std::string_view name) const;
  // Whether that copy is known to be gone for good: its name has another id, or was forgotten.
  bool is_dead(const Member& member) const;
  // Whether the plan drains the process that has that name now.
  bool drains(std::string_view name) const;
  // The shard that lists this id.
  std::optional<size_t> shard_of(int64_t id) const;
  // Its version is the latest revision of any shard's record.
  protocol::Topology topology() const;

  int64_t revision = 0;
  Stored<Parameters> parameters;
  std::map<std::string, Stored<Registration>, std::less<>> servers;
  std::vector<Stored<ShardRecord>> shards;
  Stored<Plan> plan;
};

inline constexpr std::string_view kParametersKey = "config";
inline constexpr std::string_view kPlanKey = "plan";
inline constexpr std::string_view kServersFolder = "servers/";
inline constexpr std::string_view kShardsFolder = "shards/";
std::string server_key(std::string_view name);
std::string shard_key(size_t shard);

// What a record may hold. Every text in one is printable ASCII.
inline constexpr size_t kMaxTextBytes = 255;
inline constexpr size_t kMaxServers = 1000;
inline constexpr int64_t kMinFailoverMs = 100;
inline constexpr int64_t kMaxFailoverMs = 600'000;
// Of a server or a host: letters, digits, '.', '_' and '-', starting with a letter or a digit.
bool is_valid_name(std::string_view name);

// Each says which version of the format it is in.
std::string encode(const Parameters& parameters);
std::string encode(const Registration& registration);
std::string encode(const ShardRecord& record);
std::string encode(const Plan& plan);

}  // namespace stele::cluster
