#include "tests/sim/workload.h"

#include <algorithm>

#include "common/resp/writer.h"

namespace stele::sim {
namespace {

using StepKind = Step::Kind;

constexpr std::string_view kMsetScript =
    "for i, key in ipairs(KEYS) do redis.call('SET', key, ARGV[i]) end return 1";
constexpr std::string_view kLongScriptStart =
    "redis.call('PUBLISH', ARGV[#KEYS + 1], ARGV[#KEYS + 2]) for i = 1, 2000 do end ";
constexpr uint64_t kRestartConnections = uint64_t{1} << 32;

bool is_script(Verb verb) { return verb == Verb::kScriptedMset || verb == Verb::kLongScript; }

bool takes_values(Verb verb) {
  return verb == Verb::kSet || verb == Verb::kMset || is_script(verb) || verb == Verb::kAppend ||
         verb == Verb::kSetGet || verb == Verb::kSetNx;
}

}  // namespace

Workload::Workload(World& world, const Plan& plan, const Fabric& fabric)
    : world_(world), plan_(plan), fabric_(fabric), dice_(world.dice()) {}

Command Workload::begin(uint64_t connection, uint32_t& db, std::optional<size_t> only_server) {
  Command command{.place = operations_.size()};
  operations_.push_back({connection, world_.now_ns(), kNever});
  if (plan_.databases > 1 && dice_.one_in(12)) {
    db = 1 - db;
    command.actions = {{Verb::kSelect, db}};
  } else if (dice_.below(800) < plan_.write_percent) {
    command.form = Command::Form::kTransaction;
    const size_t server = only_server.value_or(dice_.below(plan_.servers));
    for (int64_t i = dice_.between(2, 3); i > 0; --i) {
      command.actions.push_back(make_action(choose_verb(true), db, server));
    }
  } else {
    command.actions = {make_action(choose_verb(false), db, only_server)};
  }

  if (plan_.sabotage == Sabotage::kMgetInPieces && command.is_plain(Verb::kMget)) {
    const Action whole = std::exchange(command.actions, {}).front();
    command.form = Command::Form::kLoose;
    for (const uint32_t name : whole.names) command.actions.push_back({Verb::kGet, db, {name}});
  }
  return command;
}

Verb Workload::choose_verb(bool in_transaction) {
  if (in_transaction) return dice_.pick({Verb::kSet, Verb::kSet, Verb::kGet, Verb::kDel});
  if (dice_.below(100) >= plan_.write_percent) return dice_.one_in(3) ? Verb::kMget : Verb::kGet;
  if (plan_.uses_ttls && dice_.one_in(6)) return dice_.one_in(4) ? Verb::kPersist : Verb::kPexpire;
  if (plan_.uses_rare_commands && dice_.one_in(3)) {
    return dice_.pick({Verb::kScriptedMset, Verb::kLongScript, Verb::kAppend, Verb::kAppend,
                       Verb::kSetGet, Verb::kSetNx, Verb::kGetDel, Verb::kRename,
                       plan_.databases > 1 && !dice_.one_in(3) ? Verb::kSwapDb : Verb::kFlushDb});
  }
  if (dice_.one_in(12)) return Verb::kDel;
  return dice_.one_in(3) ? Verb::kMset : Verb::kSet;
}

Action Workload::make_action(Verb verb, uint32_t db, std::optional<size_t> only_server) {
  if (verb == Verb::kRename || is_script(verb)) {
    only_server = only_server.value_or(dice_.below(plan_.servers));
  }
  // Only the first server has channels.
  if (verb == Verb::kLongScript && only_server != 0) verb = Verb::kScriptedMset;
  Action action{verb, db};
  for (uint32_t name = 0; name < plan_.names; ++name) {
    if (only_server && server_of(name) != *only_server) continue;
    action.names.push_back(name);
    std::swap(action.names.back(), action.names[dice_.below(action.names.size())]);
  }
  if (verb == Verb::kMget || verb == Verb::kMset || is_script(verb)) {
    action.names.resize(dice_.between(2, std::ssize(action.names)));
  } else if (verb != Verb::kFlushDb && verb != Verb::kSwapDb) {
    action.names.resize(verb == Verb::kRename ? 2 : 1);
  }

  while (takes_values(verb) && action.values.size() < action.names.size()) {
    const size_t bytes = verb == Verb::kAppend ? 11 : plan_.value_bytes[dice_.below(3)];
    action.values.push_back(values_.make(bytes, fabric_.a_record_head(dice_), dice_));
  }
  if (verb == Verb::kPexpire || (verb == Verb::kSet && plan_.uses_ttls && dice_.one_in(2))) {
    action.ttl_ms = 1 + plan_.outage_ns(dice_) / kMillisecond;
  }
  return action;
}

std::string Workload::encode(const Command& command) const {
  resp::Output output;
  const bool transaction = command.form == Command::Form::kTransaction;
  if (transaction) resp::write_request(output, {"MULTI"});
  for (const Action& action : command.actions) {
    const std::vector<std::string> words = words_of(action, command.place);
    resp::Writer request(output, resp::Protocol::kResp2);
    request.array(words.size());
    for (const std::string& word : words) request.bulk(word);
  }
  if (transaction) resp::write_request(output, {"EXEC"});
  return output.take_string();
}

std::vector<std::string> Workload::words_of(const Action& action, size_t place) const {
  static constexpr const char* kNames[] = {"GET",    "MGET",    "SET",     "MSET",   "EVAL",
                                           "EVAL",   "DEL",     "APPEND",  "SET",    "SET",
                                           "GETDEL", "PEXPIRE", "PERSIST", "RENAME", "FLUSHDB"};
  const Verb verb = action.verb;
  if (verb == Verb::kSelect) return {"SELECT", std::to_string(action.db)};
  if (verb == Verb::kSwapDb) return {"SWAPDB", "0", "1"};
  std::vector<std::string> words = {kNames[static_cast<size_t>(verb)]};
  if (verb == Verb::kFlushDb) return words;
  if (is_script(verb)) {
    const std::string start(verb == Verb::kLongScript ? kLongScriptStart : "");
    words.insert(words.end(),
                 {start + std::string(kMsetScript), std::to_string(action.names.size())});
    for (const uint32_t name : action.names) words.push_back(key_name(name));
    for (const uint32_t value : action.values) words.push_back(values_.bytes(value));
    words.insert(words.end(), {std::string(kScriptChannel), std::to_string(place)});
    return words;
  }
  for (size_t i = 0; i < action.names.size(); ++i) {
    words.push_back(key_name(action.names[i]));
    if (!action.values.empty()) words.push_back(values_.bytes(action.values[i]));
  }
  if (verb == Verb::kSetGet) words.emplace_back("GET");
  if (verb == Verb::kSetNx) words.emplace_back("NX");
  if (action.ttl_ms != 0 && verb == Verb::kSet) words.emplace_back("PX");
  if (action.ttl_ms != 0) words.push_back(std::to_string(action.ttl_ms));
  return words;
}

void Workload::end(const Command& command, std::span<const std::string> replies) {
  bool known = replies.size() == command.replies();
  if (known && command.form == Command::Form::kTransaction) replies = replies.last(1);
  std::string joined;
  for (const std::string& reply : replies) {
    if (known && reply[0] == '-' && !reply.starts_with("-ERR no such key")) {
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

// An error means that nothing was done, unless the command was split among servers.
bool Workload::may_have_run(const Command& command, std::string_view error) {
  const bool full = plan_.maxmemory != 0 && (error.find("OOM") != std::string_view::npos ||
                                             error.starts_with("-EXECABORT"));
  if ((!full && !error.starts_with("-ERR server ")) || command.is_plain(Verb::kSelect)) {
    world_.fail("an error that has no cause: " + std::string(error));
  }
  return plan_.servers > 1 && (command.is_plain(Verb::kMset) || command.is_plain(Verb::kFlushDb) ||
                               command.is_plain(Verb::kSwapDb));
}

void Workload::add_steps(const Action& action, resp::ReplyReader* reply, std::vector<Step>& steps) {
  const Verb verb = action.verb;
  const auto key = [&](size_t i) { return action.db * plan_.names + action.names[i]; };
  const bool reads =
      verb == Verb::kGet || verb == Verb::kMget || verb == Verb::kSetGet || verb == Verb::kGetDel;
  if (reply != nullptr && reads) {
    if (verb == Verb::kMget && reply->array() != action.names.size()) {
      return world_.fail("MGET was answered with the wrong number of values");
    }
    for (size_t i = 0; i < action.names.size(); ++i) {
      steps.push_back({StepKind::kRead, key(i), read_value(*reply)});
    }
  }
  // The other replies say yes or no.
  bool yes = true;
  if (reply != nullptr && !reads) {
    const resp::Token token = reply->next().value();
    yes = token.type == '+' || (token.type == ':' && token.number > 0);
    if (token.type == '$' || token.type == '*') return world_.fail("a write got a read's reply");
  }

  if (verb == Verb::kSetNx && reply != nullptr) {
    steps.push_back({yes ? StepKind::kRead : StepKind::kPresent, key(0)});
  }
  const bool needs_key = verb == Verb::kPexpire || verb == Verb::kRename ||
                         (verb == Verb::kDel && reply != nullptr) ||
                         (verb == Verb::kPersist && yes);
  if (needs_key) steps.push_back({yes ? StepKind::kPresent : StepKind::kRead, key(0)});
  if (!yes) return;

  for (size_t i = 0; i < action.values.size(); ++i) {
    const StepKind kind = verb == Verb::kAppend ? StepKind::kEdit : StepKind::kWrite;
    steps.push_back({kind, key(i), action.values[i], action.ttl_ms});
  }
  if (verb == Verb::kDel || verb == Verb::kGetDel || verb == Verb::kFlushDb) {
    for (size_t i = 0; i < action.names.size(); ++i) steps.push_back({StepKind::kErase, key(i)});
  } else if (verb == Verb::kPexpire || verb == Verb::kPersist) {
    steps.push_back({StepKind::kExpire, key(0), kMissing, action.ttl_ms});
  } else if (verb == Verb::kRename) {
    steps.insert(steps.end(), {{StepKind::kErase, key(1)}, {StepKind::kSwap, key(0), key(1)}});
  } else if (verb == Verb::kSwapDb) {
    for (const uint32_t name : action.names) {
      steps.push_back({StepKind::kSwap, name, plan_.names + name});
    }
  }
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

void Workload::note_restart(size_t server, int64_t by_ns) {
  Operation loss{kRestartConnections + operations_.size(), world_.now_ns(), by_ns};
  for (uint32_t key = 0; key < plan_.databases * plan_.names; ++key) {
    if (server_of(key % plan_.names) == server) loss.steps.push_back({StepKind::kErase, key});
  }
  operations_.push_back(std::move(loss));
}

std::vector<History> Workload::take_histories() {
  std::vector<History> histories(plan_.servers, {.evicting = plan_.evicts});
  for (const Operation& operation : std::exchange(operations_, {})) {
    for (size_t server = 0; server < plan_.servers; ++server) {
      Operation part = operation;
      std::erase_if(part.steps,
                    [&](const Step& step) { return server_of(step.key % plan_.names) != server; });
      if (!part.steps.empty()) histories[server].operations.push_back(std::move(part));
    }
  }
  return histories;
}

}  // namespace stele::sim
