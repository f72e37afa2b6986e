// EVAL, EVALSHA and SCRIPT.
#include "server/commands/arguments.h"
#include "server/commands/registry.h"
#include "server/commands/script_client.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

// What a script's flags forbid before it starts; otherwise empty.
std::string_view forbidden_by_flags(const Call& call, const ScriptFlags& flags) {
  if (!flags.declared || flags.no_writes) return {};
  if (call.engine.out_of_memory() && !flags.allow_oom) return kOutOfMemoryError;
  if (call.command.has(commands::kReadOnly)) {
    return "ERR Can not execute a script with write flag using *_ro command.";
  }
  return {};
}

// Writes the error if it gives null.
const Script* load_script(Call& call, size_t position, bool wanted) {
  const Scripts::Loaded loaded = call.engine.scripts().load(call.args[position], wanted);
  if (loaded.script == nullptr) call.reply.error(loaded.error);
  return loaded.script;
}

template <bool by_sha>
void eval_command(Call& call) {
  constexpr std::string_view kUnknown = "NOSCRIPT No matching script. Please use EVAL.";
  if (by_sha && call.args[1].size() != kShaDigits) return call.reply.error(kUnknown);
  const resp::Args words = call.args.subspan(3);
  const auto keys = resp::parse_integer(call.args[2]);
  if (!keys) return call.reply.error("ERR value is not an integer or out of range");
  if (*keys > std::ssize(words)) {
    return call.reply.error("ERR Number of keys can't be greater than number of args");
  }
  if (*keys < 0) return call.reply.error("ERR Number of keys can't be negative");

  Scripts& scripts = call.engine.scripts();
  const Script* script =
      by_sha ? scripts.find(call.args[1]) : load_script(call, 1, /*wanted=*/false);
  if (script == nullptr) {
    if (by_sha) call.reply.error(kUnknown);
    return;
  }
  const std::string_view error = forbidden_by_flags(call, script->flags);
  if (!error.empty()) return call.reply.error(error);

  ScriptClient client(call, script->flags);
  const Scripts::Outcome outcome =
      scripts.run(client, *script, words.first(*keys), words.subspan(*keys),
                  call.store.random().next(), call.reply);
  // The error was counted as the inner command's, but this call has failed too.
  if (outcome == Scripts::Outcome::kCommandFailed)
    ++call.engine.stats().commands[call.command.id].failed;
}

void script_load(Call& call) {
  if (const Script* script = load_script(call, 2, /*wanted=*/true)) call.reply.bulk(script->sha);
}

void script_exists(Call& call) {
  call.reply.array(call.args.size() - 2);
  for (const std::string_view sha : call.args.subspan(2)) {
    call.reply.integer(call.engine.scripts().contains(sha) ? 1 : 0);
  }
}

bool has_only_flush_mode(resp::Args args) {
  return args.size() == 2 ||
         (args.size() == 3 && (resp::is_word(args[2], "sync") || resp::is_word(args[2], "async")));
}

void script_flush(Call& call) {
  if (!has_only_flush_mode(call.args)) {
    return call.reply.error("ERR SCRIPT FLUSH only support SYNC|ASYNC option");
  }
  call.engine.scripts().flush();
  call.reply.ok();
}

void script_kill(Call& call) {
  ScriptGate& gate = call.engine.gate();
  if (!gate.running()) return call.reply.error("NOTBUSY No scripts in execution right now.");
  if (gate.has_written()) {
    return call.reply.error(
        "UNKILLABLE Sorry the script already executed write commands against the dataset. You can "
        "either wait the script termination or kill the server in a hard way using the SHUTDOWN "
        "NOSAVE command.");
  }
  gate.kill();
  call.reply.ok();
}

// No function can be loaded, so there are none afterwards, as was asked.
void function_flush(Call& call) {
  if (call.args.size() > 3) return fail_subcommand(call);
  if (has_only_flush_mode(call.args)) return call.reply.ok();
  call.reply.error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
}

}  // namespace

void add_scripting_commands(Registry& registry) {
  for (const char* name : {"eval", "eval_ro"}) registry.add(name, eval_command<false>);
  for (const char* name : {"evalsha", "evalsha_ro"}) registry.add(name, eval_command<true>);
  registry.add("script|load", script_load);
  registry.add("script|exists", script_exists);
  registry.add("script|flush", script_flush);
  registry.add("script|kill", script_kill);
  registry.add("function|flush", function_flush);
}

}  // namespace stele::server
