// EVAL, EVALSHA, FCALL and SCRIPT, with the two FUNCTION subcommands that mirror SCRIPT's.
#include "server/commands/arguments.h"
#include "server/commands/registry.h"
#include "server/commands/scripts/script_client.h"
#include "server/engine/engine.h"
#include "server/scripting/libraries.h"

namespace stele::server {
namespace {

// What a script's flags forbid before it starts; otherwise empty.
std::string_view forbidden_by_flags(const Call& call, const ScriptFlags& flags) {
  if (!flags.declared || flags.no_writes) return {};
  if (const std::string_view error = call.engine.admission().write_error(); !error.empty())
    return error;
  if (call.engine.admission().out_of_memory() && !flags.allow_oom) return kOutOfMemoryError;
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

bool read_script_key_count(Call& call, std::string_view malformed, size_t& count) {
  const auto keys = resp::parse_integer(call.args[2]);
  if (!keys) return fail(call, malformed);
  if (*keys > std::ssize(call.args) - 3) {
    return fail(call, "ERR Number of keys can't be greater than number of args");
  }
  if (*keys < 0) return fail(call, "ERR Number of keys can't be negative");
  count = static_cast<size_t>(*keys);
  return true;
}

void run_script(Call& call, const Script& script, size_t keys) {
  const std::string_view error = forbidden_by_flags(call, script.flags);
  if (!error.empty()) return call.reply.error(error);

  const resp::Args words = call.args.subspan(3);
  ScriptClient client(call, script);
  const Scripts::Outcome outcome =
      call.engine.scripts().run(client, script, words.first(keys), words.subspan(keys),
                                call.store.random().next(), call.reply);
  // The error was counted as the inner command's, but this call has failed too.
  if (outcome == Scripts::Outcome::kCommandFailed)
    ++call.engine.stats().commands[call.command.id].failed;
}

template <bool by_sha>
void eval_command(Call& call) {
  constexpr std::string_view kUnknown = "NOSCRIPT No matching script. Please use EVAL.";
  if (by_sha && call.args[1].size() != kShaDigits) return call.reply.error(kUnknown);
  size_t keys = 0;
  if (!read_script_key_count(call, errors::kNotInteger, keys)) return;
  const Script* script =
      by_sha ? call.engine.scripts().find(call.args[1]) : load_script(call, 1, /*wanted=*/false);
  if (script != nullptr) return run_script(call, *script, keys);
  if (by_sha) call.reply.error(kUnknown);
}

void fcall_command(Call& call) {
  const Script* function = call.engine.scripts().libraries().loaded().find_function(call.args[1]);
  if (function == nullptr) return call.reply.error("ERR Function not found");
  size_t keys = 0;
  if (read_script_key_count(call, "ERR Bad number of keys provided", keys)) {
    run_script(call, *function, keys);
  }
}

void script_load(Call& call) {
  if (const Script* script = load_script(call, 2, /*wanted=*/true)) call.reply.bulk(script->name);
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

template <ScriptGate::Task::Kind kind>
void script_kill(Call& call) {
  ScriptGate& gate = call.engine.gate();
  if (!gate.running()) return call.reply.error("NOTBUSY No scripts in execution right now.");
  if (gate.has_written()) {
    return call.reply.error(
        "UNKILLABLE Sorry the script already executed write commands against the dataset. You can "
        "either wait the script termination or kill the server in a hard way using the SHUTDOWN "
        "NOSAVE command.");
  }
  if (gate.task().kind != kind) return call.reply.error(gate.busy_error());
  gate.kill();
  call.reply.ok();
}

void function_flush(Call& call) {
  if (call.args.size() > 3) return fail_subcommand(call);
  if (!has_only_flush_mode(call.args)) {
    return call.reply.error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
  }
  call.engine.scripts().libraries().flush();
  ++call.store.stats().changes;
  call.reply.ok();
}

}  // namespace

void add_scripting_commands(Registry& registry) {
  for (const char* name : {"eval", "eval_ro"}) registry.add(name, eval_command<false>);
  for (const char* name : {"evalsha", "evalsha_ro"}) registry.add(name, eval_command<true>);
  for (const char* name : {"fcall", "fcall_ro"}) registry.add(name, fcall_command);
  registry.add("script|load", script_load);
  registry.add("script|exists", script_exists);
  registry.add("script|flush", script_flush);
  registry.add("script|kill", script_kill<ScriptGate::Task::kScript>);
  registry.add("function|kill", script_kill<ScriptGate::Task::kFunction>);
  registry.add("function|flush", function_flush);
}

}  // namespace stele::server
