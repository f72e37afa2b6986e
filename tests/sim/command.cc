#include "tests/sim/command.h"

#include <map>
#include <span>

#include "common/resp/writer.h"

namespace stele::sim {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kLongScriptStart =
    "redis.call('PUBLISH', ARGV[#KEYS + 1], ARGV[#KEYS + 2]) for i = 1, 2000 do end ";

Words script_words(const Action& action, size_t place, const Plan& plan, const Values& values) {
  std::string script(action.verb == Verb::kLongScript ? kLongScriptStart : "");
  script += "for i, key in ipairs(KEYS) do redis.call(";
  script += plan.uses_hashes ? "'HSET', key, 'v'" : "'SET', key";
  script += ", ARGV[i]) end return 1";
  Words words = {"EVAL", script, std::to_string(action.names.size())};
  for (const uint32_t name : action.names) words.push_back(key_name(plan, name));
  for (const uint32_t value : action.values) words.push_back(values.bytes(value));
  words.insert(words.end(), {std::string(kScriptChannel), std::to_string(place)});
  return words;
}

// Empty if the verb is the same for any type.
Words hash_words(const Action& action, const Plan& plan, const Values& values) {
  const std::string key = key_name(plan, action.names[0]);
  switch (action.verb) {
    case Verb::kGet:
      return {"HGET", key, "v"};
    case Verb::kGetAsList:
      return {"HMGET", key, "v"};
    case Verb::kStrlen:
      return {"HSTRLEN", key, "v"};
    case Verb::kSet:
      return {
          "HSET", key, "v", values.bytes(action.values[0]), "p", std::string(action.number, 'p')};
    case Verb::kAppend:
      return {"HSET", key, "v", values.bytes(action.values[0])};
    default:
      return {};
  }
}

Words words_of(const Action& action, size_t place, const Plan& plan, const Values& values) {
  static const std::map<Verb, std::string> kNames = {{Verb::kGet, "GET"},
                                                     {Verb::kMget, "MGET"},
                                                     {Verb::kGetStart, "GETRANGE"},
                                                     {Verb::kGetOtherType, "GET"},
                                                     {Verb::kStrlen, "STRLEN"},
                                                     {Verb::kExists, "EXISTS"},
                                                     {Verb::kType, "TYPE"},
                                                     {Verb::kTtl, "TTL"},
                                                     {Verb::kSet, "SET"},
                                                     {Verb::kMset, "MSET"},
                                                     {Verb::kDel, "DEL"},
                                                     {Verb::kAppend, "APPEND"},
                                                     {Verb::kSetGet, "SET"},
                                                     {Verb::kSetNx, "SET"},
                                                     {Verb::kGetDel, "GETDEL"},
                                                     {Verb::kPexpire, "PEXPIRE"},
                                                     {Verb::kPexpireAt, "PEXPIREAT"},
                                                     {Verb::kPersist, "PERSIST"},
                                                     {Verb::kRename, "RENAME"}};
  const Verb verb = action.verb;
  if (verb == Verb::kSelect) return {"SELECT", std::to_string(action.db)};
  if (verb == Verb::kSwapDb) return {"SWAPDB", "0", "1"};
  if (verb == Verb::kFlushDb) return {"FLUSHDB"};
  if (is_script(verb)) return script_words(action, place, plan, values);
  Words words = plan.uses_hashes ? hash_words(action, plan, values) : Words();
  if (!words.empty()) return words;

  words = {kNames.at(verb)};
  for (size_t i = 0; i < action.names.size(); ++i) {
    words.push_back(key_name(plan, action.names[i]));
    if (!action.values.empty()) words.push_back(values.bytes(action.values[i]));
  }
  if (verb == Verb::kSetGet) words.emplace_back("GET");
  if (verb == Verb::kSetNx) words.emplace_back("NX");
  if (verb == Verb::kGetStart) words.emplace_back("0");
  if (verb == Verb::kGetStart || verb == Verb::kPexpireAt) {
    words.push_back(std::to_string(action.number));
  }
  if (action.ttl_ms != 0 && verb == Verb::kSet) words.emplace_back("PX");
  if (action.ttl_ms != 0) words.push_back(std::to_string(action.ttl_ms));
  return words;
}

}  // namespace

Requests encode(const Command& command, const Plan& plan, const Values& values) {
  resp::Output output;
  const auto write = [&](const Action& action) {
    const Words words = words_of(action, command.place, plan, values);
    resp::Writer request(output, resp::Protocol::kResp2);
    request.array(words.size());
    for (const std::string& word : words) request.bulk(word);
  };
  std::span<const Action> actions = command.actions;
  std::string watch;
  if (command.form == Command::Form::kWatched) {
    resp::write_request(output, {"WATCH", key_name(plan, actions[0].names[0])});
    write(actions[0]);
    actions = actions.subspan(1);
    watch = output.take_string();
  }
  if (command.has_exec()) resp::write_request(output, {"MULTI"});
  for (const Action& action : actions) write(action);
  if (command.has_exec()) resp::write_request(output, {"EXEC"});
  return watch.empty() ? Requests{output.take_string()} : Requests{watch, output.take_string()};
}

}  // namespace stele::sim
