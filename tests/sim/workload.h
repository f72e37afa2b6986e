// Makes up commands, and turns them and their replies into histories, one for each group of
// keys.
#pragma once

#include <span>

#include "common/resp/reply_parser.h"
#include "tests/sim/command.h"
#include "tests/sim/fabric.h"

namespace stele::sim {

class Workload {
 public:
  // That of the server which has the group. In a cluster, the one that is furthest behind.
  using WallClock = std::function<int64_t(size_t group)>;

  Workload(World& world, const Plan& plan, const Fabric& fabric, WallClock unix_ms);

  // For a connection in database `db`, which a SELECT changes. One to a server has only the keys of
  // `only_group`. The command is taken to start now.
  Command begin(uint64_t connection, uint32_t& db, std::optional<size_t> only_group,
                bool may_write);
  Requests encode(const Command& command) const { return sim::encode(command, plan_, values_); }
  // With fewer replies than it has, the command's fate is unknown.
  void end(const Command& command, std::span<const std::string> replies);
  // A long script has taken effect by now.
  void note_message(std::string_view message);
  // The group loses all its keys at some time from now until `by_ns`.
  void note_loss(size_t group, int64_t by_ns);

  std::vector<History> take_histories();

 private:
  Action make_action(Verb verb, uint32_t db, std::optional<size_t> only_group);
  void add_details(Action& action);
  void choose_actions(Command& command, uint32_t& db, std::optional<size_t> only_group,
                      bool may_write);
  void end_watched(const Command& command, std::span<const std::string> replies);
  Verb choose_read();
  Verb choose_write(bool in_transaction);
  // Without a reply, the steps that it takes if it takes any.
  void add_steps(const Action& action, resp::ReplyReader* reply, std::vector<Step>& steps);
  void add_read_steps(const Action& action, resp::ReplyReader& reply, std::vector<Step>& steps);
  Step step_of_ttl(const Action& action, int64_t seconds);
  uint32_t key_of(const Action& action, size_t i) const {
    return action.db * plan_.names + action.names[i];
  }
  uint32_t read_value(resp::ReplyReader& reply) const;
  bool has_cause(const Command& command, std::string_view error) const;
  bool may_have_run(const Command& command, std::string_view error);

  World& world_;
  const Plan& plan_;
  const Fabric& fabric_;
  Dice& dice_;
  WallClock unix_ms_;
  Values values_;
  std::vector<int64_t> deadlines_ms_{0};  // by number
  std::vector<Operation> operations_;
};

}  // namespace stele::sim
