// COMMAND INFO, GETKEYS and GETKEYSANDFLAGS: what clients route requests by.
#include <array>
#include <bit>
#include <string>
#include <utility>

#include "common/commands/by_name.h"
#include "common/commands/categories.h"
#include "common/commands/key_uses.h"
#include "server/commands/admin/introspection.h"

namespace stele::server {
namespace {

// In Redis's order. It does not show kMayReplicate.
constexpr std::pair<uint32_t, std::string_view> kFlagNames[] = {
    {commands::kWrite, "write"},
    {commands::kReadOnly, "readonly"},
    {commands::kDenyOom, "denyoom"},
    {commands::kAdmin, "admin"},
    {commands::kPubSub, "pubsub"},
    {commands::kNoScript, "noscript"},
    {commands::kBlocking, "blocking"},
    {commands::kLoading, "loading"},
    {commands::kStale, "stale"},
    {commands::kSkipMonitor, "skip_monitor"},
    {commands::kSkipSlowlog, "skip_slowlog"},
    {commands::kAsking, "asking"},
    {commands::kFast, "fast"},
    {commands::kNoAuth, "no_auth"},
    {commands::kNoMandatoryKeys, "no_mandatory_keys"},
    {commands::kNoAsyncLoading, "no_async_loading"},
    {commands::kNoMulti, "no_multi"},
    {commands::kAllowBusy, "allow_busy"},
};

// Tips tell a cluster client which nodes to ask, and how to combine or compare their replies.
struct CommandTips {
  std::string_view names;
  std::array<std::string_view, 3> tips;
};

constexpr std::string_view kOutputVaries = "nondeterministic_output";
constexpr std::string_view kOrderVaries = "nondeterministic_output_order";
constexpr std::string_view kAskAllNodes = "request_policy:all_nodes";
constexpr std::string_view kAskAllShards = "request_policy:all_shards";
constexpr std::string_view kAskByKeys = "request_policy:multi_shard";
constexpr std::string_view kAllMustSucceed = "response_policy:all_succeeded";
constexpr std::string_view kTakeSum = "response_policy:agg_sum";
constexpr std::string_view kTakeLeast = "response_policy:agg_min";
constexpr std::string_view kCombineSpecially = "response_policy:special";

constexpr CommandTips kCommandTips[] = {
    {"client|info client|list cluster|bumpepoch cluster|count-failure-reports "
     "cluster|getkeysinslot cluster|info cluster|links cluster|nodes cluster|replicas "
     "cluster|shards cluster|slaves cluster|slots dump hrandfield hscan lastsave object|encoding "
     "object|freq object|idletime object|refcount pttl spop srandmember sscan time ttl xadd "
     "xautoclaim xclaim xinfo|consumers xpending xtrim zrandmember zscan",
     {kOutputVaries}},
    {"command command|docs command|info command|list function|list hgetall hkeys hvals sdiff "
     "sinter smembers sunion",
     {kOrderVaries}},
    {"scan", {kOutputVaries, "request_policy:special"}},

    {"mget", {kAskByKeys}},
    {"mset", {kAskByKeys, kAllMustSucceed}},
    {"msetnx", {kAskByKeys, kTakeLeast}},
    {"del exists touch unlink", {kAskByKeys, kTakeSum}},

    {"flushall flushdb function|delete function|flush function|load function|restore memory|purge "
     "ping",
     {kAskAllShards, kAllMustSucceed}},
    {"function|kill script|kill", {kAskAllShards, "response_policy:one_succeeded"}},
    {"script|exists", {kAskAllShards, "response_policy:agg_logical_and"}},
    {"dbsize", {kAskAllShards, kTakeSum}},
    {"wait", {kAskAllShards, kTakeLeast}},
    {"keys", {kAskAllShards, kOrderVaries}},
    {"randomkey", {kAskAllShards, kOutputVaries}},
    {"function|stats info memory|doctor memory|malloc-stats memory|stats",
     {kOutputVaries, kAskAllShards, kCombineSpecially}},

    {"config|set latency|reset script|flush script|load slowlog|reset",
     {kAskAllNodes, kAllMustSucceed}},
    {"slowlog|get", {kAskAllNodes, kOutputVaries}},
    {"slowlog|len", {kAskAllNodes, kTakeSum, kOutputVaries}},
    {"latency|doctor latency|graph latency|histogram latency|history latency|latest",
     {kOutputVaries, kAskAllNodes, kCombineSpecially}},
};

void write_command_tips(resp::Writer reply, const commands::Command& command) {
  std::vector<std::string_view> tips;
  if (const CommandTips* row = commands::row_for<kCommandTips>(command)) {
    tips.assign(row->tips.begin(), row->tips.end());
    std::erase(tips, "");
  }
  reply.set(tips.size());
  for (const std::string_view tip : tips) reply.bulk(tip);
}

void write_bit_names(resp::Writer reply, uint32_t bits, std::span<const std::string_view> names,
                     std::string_view prefix = {}) {
  reply.set(std::popcount(bits));
  for (; bits != 0; bits &= bits - 1) {
    reply.status(std::string(prefix).append(names[std::countr_zero(bits)]));
  }
}

// With a `keyword`, that is the first field.
void write_key_step(resp::Writer reply, std::string_view step, std::string_view type,
                    std::initializer_list<std::pair<std::string_view, int>> fields,
                    std::string_view keyword = {}) {
  reply.bulk(step);
  reply.map(2);
  reply.bulk("type");
  reply.bulk(type);
  reply.bulk("spec");
  reply.map(fields.size() + (keyword.empty() ? 0 : 1));
  if (!keyword.empty()) {
    reply.bulk("keyword");
    reply.bulk(keyword);
  }
  for (const auto& [name, value] : fields) {
    reply.bulk(name);
    reply.integer(value);
  }
}

void write_key_rule(resp::Writer reply, const commands::KeyRule& rule) {
  using Kind = commands::KeyRule::Kind;
  reply.map(3);
  reply.bulk("flags");
  write_bit_names(reply, rule.uses, commands::kKeyUseNames);
  if (rule.kind == Kind::kUnknown) {
    write_key_step(reply, "begin_search", "unknown", {});
    return write_key_step(reply, "find_keys", "unknown", {});
  }
  if (rule.keyword.empty()) {
    write_key_step(reply, "begin_search", "index", {{"index", rule.start}});
  } else {
    write_key_step(reply, "begin_search", "keyword", {{"startfrom", rule.start}}, rule.keyword);
  }
  if (rule.kind == Kind::kRange) {
    write_key_step(reply, "find_keys", "range",
                   {{"lastkey", rule.last}, {"keystep", rule.step}, {"limit", rule.limit}});
  } else {
    write_key_step(reply, "find_keys", "keynum",
                   {{"keynumidx", 0}, {"firstkey", 1}, {"keystep", 1}});
  }
}

void write_command_info(resp::Writer reply, const commands::Command& command) {
  std::vector<std::string_view> flags;
  for (const auto& [flag, name] : kFlagNames) {
    if (command.has(flag)) flags.push_back(name);
  }
  if (command.keys.movable()) flags.emplace_back("movablekeys");

  reply.array(10);
  reply.bulk(command.name);
  reply.integer(command.arity);
  write_status_set(reply, flags);
  reply.integer(command.keys.first);
  reply.integer(command.keys.last);
  reply.integer(command.keys.step);
  write_bit_names(reply, commands::categories_of(command), commands::kCategoryNames, "@");
  write_command_tips(reply, command);
  const std::vector<commands::KeyRule> rules = commands::key_rules(command);
  reply.set(rules.size());
  for (const commands::KeyRule& rule : rules) write_key_rule(reply, rule);
  command.subcommands.empty() ? reply.set(0) : reply.array(command.subcommands.size());
  for (const commands::Command* subcommand : command.subcommands) {
    write_command_info(reply, *subcommand);
  }
}

void command_info(Call& call) {
  const CommandList commands = named_commands(call.args);
  call.reply.array(commands.size());
  for (const commands::Command* command : commands) {
    command != nullptr ? write_command_info(call.reply, *command) : call.reply.null();
  }
}

void write_request_keys(Call& call, bool with_uses) {
  const resp::Args request = call.args.subspan(2);
  const auto [command, runnable] = commands::resolve(request);
  if (command == nullptr) return call.reply.error("ERR Invalid command specified");
  if (!command->keys.any() || command->has(commands::kPubSub)) {
    return call.reply.error("ERR The command has no key arguments");
  }
  if (!runnable) return call.reply.error("ERR Invalid number of arguments specified for command");
  std::vector<size_t> positions;
  if (!commands::find_keys(*command, request, positions)) positions.clear();
  if (positions.empty() && !command->has(commands::kNoMandatoryKeys)) {
    return call.reply.error("ERR Invalid arguments specified for command");
  }
  call.reply.array(positions.size());
  for (size_t i = 0; i < positions.size(); ++i) {
    if (with_uses) call.reply.array(2);
    call.reply.bulk(request[positions[i]]);
    if (with_uses) {
      write_bit_names(call.reply, commands::uses_of_key(*command, request, i),
                      commands::kKeyUseNames);
    }
  }
}

}  // namespace

void add_command_info_commands(Registry& registry) {
  registry.add("command", command_info);
  registry.add("command|info", command_info);
  registry.add("command|getkeys", [](Call& call) { write_request_keys(call, false); });
  registry.add("command|getkeysandflags", [](Call& call) { write_request_keys(call, true); });
}

}  // namespace stele::server
