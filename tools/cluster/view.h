// What stele-cluster knows at one time: etcd's records, and what each server has said. No I/O.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/cluster/state.h"

namespace stele::cluster::tool {

// A wish that cannot be met, in words for the operator.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A server's answer to STELE STATUS. Its texts are printable.
struct Status {
  enum class Contact : uint8_t {
    kNone,
    kTurnedAway,  // something listens at its address, and gave no status
    kAnswered,
  };

  bool answered() const { return contact == Contact::kAnswered; }

  Contact contact = Contact::kNone;
  std::string why_not;  // unless it answered

  int64_t id = 0;
  std::string role = "spare";
  int64_t shard = -1;
  int64_t epoch = 0;
  bool serving = false;
  bool reaches_etcd = true;
  std::string task = "none";
  int64_t task_keys = 0;
  std::string last_error;
  int64_t keys = 0;
  int64_t used_memory = 0;
};

// Of the text that the server at `name`'s address gave.
Status parse_status(std::string_view name, std::string_view text);

struct View {
  const Status& status(std::string_view name) const;
  // Whether that very copy answers.
  bool is_up(const Member& member) const;
  bool serves(size_t shard) const;
  // Whether it is to have slots.
  bool is_planned(size_t shard) const { return state.plan.shards[shard].slots.any(); }
  size_t planned_shards() const;
  // Its members that are up and are not being drained.
  std::vector<Member> lasting_members(size_t shard) const;
  // The servers that answer, are in no shard, are joining none, and are not drained.
  std::vector<std::string> spares() const;
  // A server that counts itself in that shard and is not listed there, or nothing.
  std::string joiner(size_t shard) const;
  // Whether one of spares() is on none of these members' hosts.
  bool has_spare_beside(const std::vector<Member>& members) const;
  // How many are not yet where the plan wants them.
  size_t slots_to_move() const;

  State state;
  std::map<std::string, Status, std::less<>> statuses;  // of each registered server
};

// "1 shard", "2 copies".
std::string counted(size_t count, std::string_view one, std::string_view several = "");
std::string joined(const std::vector<std::string>& texts, std::string_view separator = ", ");

}  // namespace stele::cluster::tool
