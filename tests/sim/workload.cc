#include "tests/sim/workload.h"

#include <algorithm>

#include "common/resp/text.h"

namespace stele::sim {
namespace {

using StepKind = Step::Kind;

constexpr uint64_t kRestartConnections = uint64_t{1} << 32;
// Deadline n is n times this far off, so the reply to TTL says which one a key has.
constexpr int64_t kDeadlineStepSeconds = 100'000;

bool takes_values(Verb verb) {
  return verb == Verb::kSet || verb == Verb::kMset || is_script(verb) || verb == Verb::kAppend ||
         verb == Verb::kSetGet || verb == Verb::kSetNx;
}

}  // namespace

Workload::Workload(World& world, const Plan& plan, const Fabric& fabric, WallClock unix_ms)
    : world_(world),
      plan_(plan),
      fabric_(fabric),
      dice_(world.dice()),
      unix_ms_(std::move(unix_ms)) {}

Command Workload::begin(uint64_t connection, uint32_t& db, std::optional<size_t> only_group,
                        bool may_write) {
  Command command{.direct = only_group.has_value(), .place = operations_.size()};
  operations_.push_back({connection, world_.now_ns(), kNever});
  choose_actions(command, db, only_group, may_write);
  if (plan_.sabotage == Sabotage::kMgetInPieces && command.is_plain(Verb::kMget)) {
    const Action whole = std::exchange(command.actions, {}).front();
    command.form = Command::Form::kLoose;
    for (const uint32_t name : whole.names) command.actions.push_back({Verb::kGet, db, {name}});
  }
  return command;
}

void Workload::choose_actions(Command& command, uint32_t& db, std::optional<size_t> only_group,
                              bool may_write) {
  const bool writes = dice_.below(100) < plan_.write_percent && may_write;
  const Verb verb = writes ? choose_write(false) : choose_read();
  // Hashes have no MGET or MSET.
  const bool several_hashes = plan_.uses_hashes && (verb == Verb::kMget || verb == Verb::kMset);
  if (plan_.databases > 1 && dice_.one_in(plan_.cluster ? plan_.cluster->select_odds : 12)) {
    db = 1 - db;
    command.actions = {{Verb::kSelect, db}};
  } else if (writes && plan_.cluster && dice_.one_in(plan_.cluster->watch_odds)) {
    command.form = Command::Form::kWatched;
    const Action write = make_action(Verb::kSet, db, only_group);
    command.actions = {{Verb::kGet, db, write.names}, write};
  } else if (several_hashes || dice_.one_in(8)) {
    command.form = Command::Form::kTransaction;
    const size_t group = only_group.value_or(dice_.below(plan_.groups()));
    for (int64_t i = dice_.between(2, 3); i > 0; --i) {
      Verb part = writes ? choose_write(true) : choose_read();
      if (part == Verb::kMget && plan_.uses_hashes) part = Verb::kGet;
      command.actions.push_back(make_action(part, db, group));
    }
  } else {
    command.actions = {make_action(verb, db, only_group)};
  }
}

Verb Workload::choose_read() {
  if (plan_.uses_deadlines && dice_.one_in(2)) return Verb::kTtl;
  if (!dice_.one_in(5)) return dice_.one_in(3) ? Verb::kMget : Verb::kGet;
  if (dice_.one_in(2)) return dice_.pick({Verb::kStrlen, Verb::kExists, Verb::kType});
  if (plan_.uses_hashes) return dice_.pick({Verb::kGetAsList, Verb::kGetOtherType});
  // A part of a large value has no checksum to catch damage.
  return plan_.sabotage == Sabotage::kFlippedBits ? Verb::kGet : Verb::kGetStart;
}

Verb Workload::choose_write(bool in_transaction) {
  if (plan_.uses_deadlines && !dice_.one_in(3)) {
    return dice_.one_in(8) ? Verb::kPersist : Verb::kPexpireAt;
  }
  if (in_transaction) return dice_.pick({Verb::kSet, Verb::kSet, Verb::kGet, Verb::kDel});
  if (plan_.cluster && dice_.one_in(plan_.cluster->flush_odds)) return Verb::kFlushDb;
  if (plan_.cluster && dice_.one_in(plan_.cluster->append_odds)) return Verb::kAppend;
  if (plan_.uses_ttls && dice_.one_in(plan_.uses_hashes ? 3 : 6)) {
    return dice_.one_in(4) ? Verb::kPersist : Verb::kPexpire;
  }
  if (plan_.uses_rare_commands && dice_.one_in(3)) {
    const Verb of_strings = dice_.pick({Verb::kSetGet, Verb::kSetNx, Verb::kGetDel});
    return dice_.pick({Verb::kScriptedMset, Verb::kLongScript, Verb::kAppend, Verb::kAppend,
                       plan_.uses_hashes ? Verb::kAppend : of_strings, Verb::kRename,
                       plan_.databases > 1 && !dice_.one_in(3) ? Verb::kSwapDb : Verb::kFlushDb});
  }
  if (dice_.one_in(plan_.delete_odds)) return Verb::kDel;
  return dice_.one_in(3) ? Verb::kMset : Verb::kSet;
}

Action Workload::make_action(Verb verb, uint32_t db, std::optional<size_t> only_group) {
  // A client of one server cannot know which slots that has.
  bool every_group = plan_.cluster && (verb == Verb::kFlushDb || verb == Verb::kSwapDb);
  if (every_group && only_group && plan_.cluster->max_shards > 1) {
    verb = Verb::kDel;
    every_group = false;
  }
  if (verb == Verb::kRename || is_script(verb)) {
    only_group = only_group.value_or(dice_.below(plan_.groups()));
  }
  // Only the first server has channels.
  if (verb == Verb::kLongScript && only_group != 0) verb = Verb::kScriptedMset;
  Action action{verb, db};
  for (uint32_t name = 0; name < plan_.names; ++name) {
    if (only_group && !every_group && plan_.group_of(name) != *only_group) continue;
    action.names.push_back(name);
    std::swap(action.names.back(), action.names[dice_.below(action.names.size())]);
  }
  if (verb == Verb::kMget || verb == Verb::kMset || verb == Verb::kExists || is_script(verb)) {
    action.names.resize(dice_.between(2, std::ssize(action.names)));
  } else if (verb != Verb::kFlushDb && verb != Verb::kSwapDb) {
    action.names.resize(verb == Verb::kRename ? 2 : 1);
  }
  add_details(action);
  return action;
}

void Workload::add_details(Action& action) {
  const Verb verb = action.verb;
  while (takes_values(verb) && action.values.size() < action.names.size()) {
    const size_t bytes = verb == Verb::kAppend ? 11 : plan_.value_bytes[dice_.below(3)];
    action.values.push_back(values_.make(bytes, fabric_.a_pattern(dice_), dice_));
  }
  const bool sets_string = verb == Verb::kSet && !plan_.uses_hashes;
  if (verb == Verb::kPexpire || (sets_string && plan_.uses_ttls && dice_.one_in(2))) {
    action.ttl_ms = 1 + plan_.outage_ns(dice_) / kMillisecond;
  }
  const auto slab_bytes = static_cast<int64_t>(plan_.slab_bytes);
  if (verb == Verb::kSet && plan_.uses_hashes)
    action.number = dice_.pick<int64_t>({0, slab_bytes / 5});
  if (verb == Verb::kGetStart) action.number = dice_.between(3, slab_bytes);
  if (verb == Verb::kTtl || verb == Verb::kPexpireAt)
    action.number = unix_ms_(plan_.group_of(action.names[0]));
  if (verb != Verb::kPexpireAt) return;
  // Its seconds left are about to round to one fewer.
  action.deadline = static_cast<uint32_t>(deadlines_ms_.size());
  action.number +=
      action.deadline * kDeadlineStepSeconds * 1000 + 500 + plan_.outage_ns(dice_) / kMillisecond;
  deadlines_ms_.push_back(action.number);
}

void Workload::end(const Command& command, std::span<const std::string> replies) {
  if (command.form == Command::Form::kWatched) return end_watched(command, replies);
  bool known = replies.size() == command.replies();
  if (known && command.form == Command::Form::kTransaction) replies = replies.last(1);
  std::string joined;
  for (const std::string& reply : replies) {
    if (known && reply[0] == '-' && !reply.starts_with("-ERR no such key") &&
        !(reply.starts_with("-WRONGTYPE") && command.is_plain(Verb::kGetOtherType))) {
      if (!may_have_run(command, reply)) return;
      known = false;
    }
    joined += reply;
  }
  resp::ReplyReader reader(joined);
  if (known && command.form == Command::Form::kTransaction &&
      reader.array() != command.actions.size()) {
    return world_.fail("EXEC was answered with " + joined);
  }
  Operation& operation = operations_[command.place];
  if (known) operation.end_ns = std::min(operation.end_ns, world_.now_ns());
  for (const Action& action : command.actions) {
    add_steps(action, known ? &reader : nullptr, operation.steps);
  }
}

// If the transaction ran, the key still held what the GET found.
void Workload::end_watched(const Command& command, std::span<const std::string> replies) {
  for (const std::string& reply : replies) {
    if (reply[0] == '-') may_have_run(command, reply);
  }
  const bool known = replies.size() == command.replies();
  const bool ran = !known || replies.back().starts_with("*1");
  Operation& operation = operations_[command.place];
  if (known) operation.end_ns = world_.now_ns();
  if (known && replies[1][0] != '-' && (replies[0][0] != '-' || !ran)) {
    resp::ReplyReader found(replies[1]);
    add_steps(command.actions[0], &found, operation.steps);
  }
  if (ran) add_steps(command.actions[1], nullptr, operation.steps);
}

bool Workload::has_cause(const Command& command, std::string_view error) const {
  if (command.is_plain(Verb::kSelect)) return false;
  if (error.starts_with("-ERR server ")) return true;
  if (plan_.maxmemory != 0 && error.find("OOM") != std::string_view::npos) return true;
  if (error.starts_with("-EXECABORT")) return plan_.maxmemory != 0 || plan_.cluster;
  return plan_.cluster && (error.starts_with("-CLUSTERDOWN") ||
                           error.starts_with(command.direct ? "-MOVED" : "-TRYAGAIN"));
}

// An error means that nothing was done, unless the command was split among servers.
bool Workload::may_have_run(const Command& command, std::string_view error) {
  if (!has_cause(command, error)) world_.fail("an error that has no cause: " + std::string(error));
  if (plan_.cluster && (command.direct || plan_.cluster->max_shards == 1)) return false;
  return plan_.groups() > 1 && (command.is_plain(Verb::kMset) || command.is_plain(Verb::kFlushDb) ||
                                command.is_plain(Verb::kSwapDb));
}

void Workload::add_steps(const Action& action, resp::ReplyReader* reply, std::vector<Step>& steps) {
  const Verb verb = action.verb;
  const auto key = [&](size_t i) { return key_of(action, i); };
  const bool reads = verb < Verb::kSet || verb == Verb::kSetGet || verb == Verb::kGetDel;
  if (reply != nullptr && reads) add_read_steps(action, *reply, steps);
  const bool sets_field = plan_.uses_hashes && !action.values.empty();
  // The other replies say yes or no.
  bool yes = true;
  if (reply != nullptr && !reads) {
    const resp::Token token = reply->next().value();
    yes = token.type == '+' || (token.type == ':' && (token.number > 0 || sets_field));
    if (token.type == '$' || token.type == '*') return world_.fail("a write got a read's reply");
  }

  if (verb == Verb::kSetNx && reply != nullptr) {
    steps.push_back({yes ? StepKind::kRead : StepKind::kPresent, key(0)});
  }
  const bool tells_presence = verb == Verb::kDel || verb == Verb::kPexpire ||
                              verb == Verb::kPexpireAt || (verb == Verb::kPersist && yes);
  const bool needs_key = verb == Verb::kRename || (tells_presence && reply != nullptr);
  if (needs_key) steps.push_back({yes ? StepKind::kPresent : StepKind::kRead, key(0)});
  if (!yes) return;

  for (size_t i = 0; i < action.values.size(); ++i) {
    const StepKind kind = verb == Verb::kAppend || sets_field ? StepKind::kEdit : StepKind::kWrite;
    steps.push_back({kind, key(i), action.values[i], action.ttl_ms});
  }
  if (verb == Verb::kDel || verb == Verb::kGetDel || verb == Verb::kFlushDb) {
    for (size_t i = 0; i < action.names.size(); ++i) steps.push_back({StepKind::kErase, key(i)});
  } else if (verb == Verb::kPexpire || verb == Verb::kPexpireAt || verb == Verb::kPersist) {
    steps.push_back({StepKind::kExpire, key(0), action.deadline, action.ttl_ms});
  } else if (verb == Verb::kRename) {
    steps.insert(steps.end(), {{StepKind::kErase, key(1)}, {StepKind::kSwap, key(0), key(1)}});
  } else if (verb == Verb::kSwapDb) {
    for (const uint32_t name : action.names) {
      steps.push_back({StepKind::kSwap, name, plan_.names + name});
    }
  }
}

void Workload::add_read_steps(const Action& action, resp::ReplyReader& reply,
                              std::vector<Step>& steps) {
  const Verb verb = action.verb;
  const size_t keys = action.names.size();
  const auto add_presence = [&](bool present) {
    for (size_t i = 0; i < keys; ++i) {
      steps.push_back({present ? StepKind::kPresent : StepKind::kRead, key_of(action, i)});
    }
  };
  const auto add_value = [&](size_t i, uint32_t value) {
    steps.push_back({StepKind::kRead, key_of(action, i), value});
  };
  if ((verb == Verb::kMget || verb == Verb::kGetAsList) && reply.array() != keys) {
    return world_.fail("a read was answered with the wrong number of values");
  }
  if (verb < Verb::kGetStart || verb >= Verb::kSet) {
    for (size_t i = 0; i < keys; ++i) add_value(i, read_value(reply));
    return;
  }

  const resp::Token token = reply.next().value();
  if (verb == Verb::kGetStart && token.type == '$') {
    const uint32_t value = token.text.empty() ? kMissing : values_.identify_start(token.text);
    // A string that was appended to goes by its last part, which this does not show.
    const bool appends =
        plan_.uses_rare_commands || (plan_.cluster && plan_.cluster->append_odds != 0);
    const bool hidden = appends && value != kMissing && value != kGarbage;
    hidden ? add_presence(true) : add_value(0, value);
  } else if (verb == Verb::kGetOtherType && (token.is_error() || token.type == '_')) {
    add_presence(token.is_error());
  } else if (verb == Verb::kType &&
             (token.text == "none" || token.text == (plan_.uses_hashes ? "hash" : "string"))) {
    add_presence(token.text != "none");
  } else if (verb == Verb::kTtl && token.type == ':') {
    steps.push_back(step_of_ttl(action, token.number));
  } else if (verb == Verb::kStrlen && token.type == ':') {
    add_presence(token.number > 0);
  } else if (verb == Verb::kExists && token.type == ':') {
    if (token.number == 0 || token.number == std::ssize(action.names))
      add_presence(token.number > 0);
  } else {
    add_value(0, kGarbage);
  }
}

Step Workload::step_of_ttl(const Action& action, int64_t seconds) {
  const uint32_t key = key_of(action, 0);
  if (seconds == -2) return {StepKind::kRead, key};
  if (seconds == -1) return {StepKind::kDeadline, key};
  const auto deadline =
      static_cast<uint32_t>((seconds + kDeadlineStepSeconds / 2) / kDeadlineStepSeconds);
  const auto seconds_at = [&](int64_t unix_ms) {
    return (deadlines_ms_[deadline] - unix_ms + 500) / 1000;
  };
  const int64_t latest_ms =
      unix_ms_(plan_.group_of(action.names[0])) + plan_.skew_ns() / kMillisecond;
  if (deadline >= deadlines_ms_.size() || seconds > seconds_at(action.number) ||
      seconds < seconds_at(latest_ms)) {
    return {StepKind::kRead, key, kGarbage};
  }
  return {StepKind::kDeadline, key, deadline};
}

uint32_t Workload::read_value(resp::ReplyReader& reply) const {
  const std::optional<resp::Token> token = reply.next();
  if (token && token->type == '_') return kMissing;
  return token && token->type == '$' ? values_.identify(token->text) : kGarbage;
}

void Workload::note_message(std::string_view message) {
  // A full server may refuse the writes of a script that has published.
  if (plan_.maxmemory != 0) return;
  Operation& operation = operations_.at(resp::parse_integer(message).value());
  operation.end_ns = std::min(operation.end_ns, world_.now_ns());
}

void Workload::note_loss(size_t group, int64_t by_ns) {
  Operation loss{kRestartConnections + operations_.size(), world_.now_ns(), by_ns};
  for (uint32_t key = 0; key < plan_.databases * plan_.names; ++key) {
    if (plan_.group_of(key % plan_.names) == group) loss.steps.push_back({StepKind::kErase, key});
  }
  operations_.push_back(std::move(loss));
}

std::vector<History> Workload::take_histories() {
  std::vector<History> histories(plan_.groups(),
                                 {.evicting = plan_.evicts, .skew_ns = plan_.skew_ns()});
  for (const Operation& operation : std::exchange(operations_, {})) {
    for (size_t group = 0; group < plan_.groups(); ++group) {
      Operation part = operation;
      std::erase_if(part.steps, [&](const Step& step) {
        return plan_.group_of(step.key % plan_.names) != group;
      });
      if (!part.steps.empty()) histories[group].operations.push_back(std::move(part));
    }
  }
  return histories;
}

}  // namespace stele::sim
