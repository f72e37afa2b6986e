// Makes up commands, and turns them and their replies into histories, one for each server.
#pragma once

#include <span>

#include "common/resp/reply_parser.h"
#include "tests/sim/fabric.h"
#include "tests/sim/values.h"

namespace stele::sim {

inline constexpr std::string_view kScriptChannel = "scripts";

enum class Verb {
  kGet,
  kMget,
  kSet,
  kMset,
  kScriptedMset,
  kLongScript,  // the same, after publishing and then letting the server serve others
  kDel,
  kAppend,
  kSetGet,
  kSetNx,
  kGetDel,
  kPexpire,
  kPersist,
  kRename,
  kFlushDb,
  kSwapDb,
  kSelect,
};

struct Action {
  Verb verb;
  uint32_t db;
  std::vector<uint32_t> names;
  std::vector<uint32_t> values;
  int64_t ttl_ms = 0;
};

struct Command {
  enum class Form {
    kPlain,        // one action
    kTransaction,  // between MULTI and EXEC
    kLoose,        // sent one by one, and yet recorded as atomic: for Sabotage::kMgetInPieces
  };

  size_t replies() const { return actions.size() + (form == Form::kTransaction ? 2 : 0); }
  bool is_plain(Verb verb) const { return form == Form::kPlain && actions[0].verb == verb; }

  Form form = Form::kPlain;
  std::vector<Action> actions;
  size_t place = 0;  // in the histories
};

class Workload {
 public:
  Workload(World& world, const Plan& plan, const Fabric& fabric);

  // Key names are dealt to the servers in turn.
  size_t server_of(uint32_t name) const { return name % plan_.servers; }

  // For a connection in database `db`, which a SELECT changes. With `only_server` it has only that
  // one's keys. The command is taken to start now.
  Command begin(uint64_t connection, uint32_t& db, std::optional<size_t> only_server);
  std::string encode(const Command& command) const;
  // With fewer replies than it has, the command's fate is unknown.
  void end(const Command& command, std::span<const std::string> replies);
  // A long script has taken effect by now.
  void note_message(std::string_view message);
  // The server loses all its data at some time from now until `by_ns`.
  void note_restart(size_t server, int64_t by_ns);

  std::vector<History> take_histories();

 private:
  Action make_action(Verb verb, uint32_t db, std::optional<size_t> only_server);
  Verb choose_verb(bool in_transaction);
  std::vector<std::string> words_of(const Action& action, size_t place) const;
  // Without a reply, the steps that it takes if it takes any.
  void add_steps(const Action& action, resp::ReplyReader* reply, std::vector<Step>& steps);
  uint32_t read_value(resp::ReplyReader& reply) const;
  bool may_have_run(const Command& command, std::string_view error);

  World& world_;
  const Plan& plan_;
  const Fabric& fabric_;
  Dice& dice_;
  Values values_;
  std::vector<Operation> operations_;
};

}  // namespace stele::sim
