// The FUNCTION subcommands that load, describe and serialize libraries.
#include "server/commands/scripts/functions.h"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <optional>
#include <string>
#include <vector>

#include "common/connection/words.h"
#include "common/resp/glob.h"
#include "server/codec/decoder.h"
#include "server/codec/file_writer.h"
#include "server/codec/format.h"
#include "server/codec/payload.h"
#include "server/commands/arguments.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"
#include "server/scripting/libraries.h"

namespace stele::server {
namespace {

constexpr int64_t kFunctionLoadNs = 500 * kMillisecond;
// For all of a payload's libraries. Redis sets no limit, so one that loops would hang it for good.
constexpr int64_t kFunctionRestoreNs = 10'000 * kMillisecond;

// Times the code that libraries run as they are loaded. Other clients wait meanwhile, and leases
// are renewed.
class LibraryLoadHost final : public ScriptHost {
 public:
  LibraryLoadHost(Engine& engine, Client& caller, int64_t limit_ns)
      : engine_(engine), deadline_ns_(engine_.now_ns() + limit_ns) {
    engine_.gate().begin(caller, {ScriptGate::Task::kLoading, {}, {}, engine_.now_ns()});
  }
  ~LibraryLoadHost() { engine_.gate().end(); }

  void pause_if_due() override {
    const int64_t now_ns = engine_.read_clock();
    timed_out_ = now_ns > deadline_ns_;
    engine_.gate().pause_if_due(now_ns);
  }
  bool must_stop() const override { return timed_out_ || engine_.gate().must_stop(); }

 private:
  // Such code has no redis.call, and no result.
  std::string_view call(resp::Args /*request*/, resp::Protocol /*protocol*/) override {
    assert(false);
    return "-ERR no command can be called while a library is loading\r\n";
  }
  bool may_send(const commands::Command& /*command*/, resp::Args /*request*/) const override {
    return false;
  }
  void count_error(std::string_view /*text*/) override { assert(false); }

  Engine& engine_;
  const int64_t deadline_ns_;
  bool timed_out_ = false;
};

Libraries& libraries_of(const Call& call) { return call.engine.scripts().libraries(); }

void function_load(Call& call) {
  for (const std::string_view option : call.args.subspan(2, call.args.size() - 3)) {
    if (resp::is_word(option, "replace")) continue;
    return call.reply.error(
        fmt::format("ERR Unknown option given: {}", connection::quotable(option)));
  }
  const bool replace = call.args.size() > 3;
  LibraryLoadHost host(call.engine, call.client, kFunctionLoadNs);
  std::string name;
  const std::string error = libraries_of(call).load(host, call.args.back(), replace, name);
  if (!error.empty()) return call.reply.error(error);
  ++call.store.stats().changes;
  call.reply.bulk(name);
}

void function_delete(Call& call) {
  if (!libraries_of(call).erase(call.args[2])) return call.reply.error("ERR Library not found");
  ++call.store.stats().changes;
  call.reply.ok();
}

void describe_function(Reply& reply, const Library::Function& function) {
  reply.map(3);
  reply.bulk("name");
  reply.bulk(function.script.name);
  reply.bulk("description");
  function.description ? reply.bulk(*function.description) : reply.null();
  reply.bulk("flags");
  const auto is_set = [&](const ScriptFlagName& each) { return function.script.flags.*each.flag; };
  reply.set(std::count_if(std::begin(kScriptFlagNames), std::end(kScriptFlagNames), is_set));
  for (const ScriptFlagName& flag : kScriptFlagNames) {
    if (is_set(flag)) reply.status(flag.name);
  }
}

void describe_library(Reply& reply, const Library& library, bool with_code) {
  reply.map(with_code ? 4 : 3);
  reply.bulk("library_name");
  reply.bulk(library.name());
  reply.bulk("engine");
  reply.bulk("LUA");
  reply.bulk("functions");
  reply.array(library.functions().size());
  for (const auto& [key, function] : library.functions()) describe_function(reply, function);
  if (!with_code) return;
  reply.bulk("library_code");
  reply.bulk(library.code());
}

void function_list(Call& call) {
  bool with_code = false;
  std::optional<std::string_view> pattern;
  for (size_t i = 2; i < call.args.size(); ++i) {
    if (!with_code && is_option(call, i, "withcode")) {
      with_code = true;
    } else if (!pattern && is_option(call, i, "libraryname")) {
      if (++i == call.args.size()) {
        return call.reply.error("ERR library name argument was not given");
      }
      pattern = call.args[i];
    } else {
      return call.reply.error(
          fmt::format("ERR Unknown argument {}", connection::quotable(call.args[i])));
    }
  }
  std::vector<const Library*> listed;
  for (const auto& [name, library] : libraries_of(call).loaded().by_name()) {
    if (!pattern || resp::glob_match(*pattern, name, /*ignore_case=*/true)) {
      listed.push_back(library.get());
    }
  }
  call.reply.array(listed.size());
  for (const Library* library : listed) describe_library(call.reply, *library, with_code);
}

void function_stats(Call& call) {
  const ScriptGate& gate = call.engine.gate();
  Reply& reply = call.reply;
  if (gate.running() && gate.task().kind != ScriptGate::Task::kFunction) {
    return reply.error(gate.busy_error());
  }
  reply.map(2);
  reply.bulk("running_script");
  if (gate.running()) {
    reply.map(3);
    reply.bulk("name");
    reply.bulk(gate.task().name);
    reply.bulk("command");
    reply.words(gate.task().request);
    reply.bulk("duration_ms");
    reply.integer((call.engine.now_ns() - gate.task().started_ns) / kMillisecond);
  } else {
    reply.null();
  }
  reply.bulk("engines");
  reply.map(1);
  reply.bulk("LUA");
  reply.map(2);
  reply.bulk("libraries_count");
  reply.integer(static_cast<int64_t>(call.engine.scripts().library_count()));
  reply.bulk("functions_count");
  reply.integer(static_cast<int64_t>(call.engine.scripts().function_count()));
}

void function_dump(Call& call) {
  std::string payload;
  for (const auto& [name, library] : libraries_of(call).loaded().by_name()) {
    rdb::write_library(library->code(), rdb::Encoder(payload));
  }
  rdb::append_footer(payload);
  call.reply.bulk(payload);
}

// Redis 7.0's release candidates kept the first line in parts, with a description that is dropped.
std::string_view decode_early_library(rdb::Decoder& decoder, std::string& code) {
  std::string scratch;
  const std::string name(decoder.string(scratch));
  code = fmt::format("#!{} name={}\n", decoder.string(scratch), name);
  if (decoder.length() != 0) decoder.string(scratch);
  return code += decoder.string(scratch);
}

// Returns the error reply, or an empty string.
std::string restore_libraries(const Call& call, std::string_view body, Libraries::Policy policy) {
  Libraries& libraries = libraries_of(call);
  LibraryLoadHost host(call.engine, call.client, kFunctionRestoreNs);
  LibrarySet staged;
  std::string scratch;
  for (rdb::Decoder decoder(body, {call.engine.config().script_max_memory}); !decoder.done();) {
    const uint8_t form = decoder.byte();
    if (form != rdb::opcode::kFunctionLibrary && form != rdb::opcode::kEarlyFunctionLibrary) {
      return "ERR given type is not a function";
    }
    std::string_view code;
    try {
      code = form == rdb::opcode::kFunctionLibrary ? decoder.string(scratch)
                                                   : decode_early_library(decoder, scratch);
    } catch (const rdb::DecodeError& error) {
      return error.kind() == rdb::DecodeError::Kind::kLongString
                 ? "ERR a library is larger than script-max-memory"
                 : "ERR Failed loading library payload";
    }
    if (std::string error = libraries.stage(host, code, staged); !error.empty()) return error;
  }
  return libraries.commit(std::move(staged), policy);
}

void function_restore(Call& call) {
  if (call.args.size() > 4) return fail_subcommand(call);
  Libraries::Policy policy = Libraries::Policy::kAppend;
  if (is_option(call, 3, "replace")) {
    policy = Libraries::Policy::kReplace;
  } else if (is_option(call, 3, "flush")) {
    policy = Libraries::Policy::kFlush;
  } else if (call.args.size() == 4 && !is_option(call, 3, "append")) {
    return call.reply.error(
        "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.");
  }
  const std::optional<std::string_view> body = rdb::body_of(call.args[2]);
  if (!body) return call.reply.error("ERR DUMP payload version or checksum are wrong");
  const std::string error = restore_libraries(call, *body, policy);
  if (!error.empty()) return call.reply.error(error);
  ++call.store.stats().changes;
  call.reply.ok();
}

}  // namespace

std::string load_library(Engine& engine, Client& caller, std::string_view code) {
  LibraryLoadHost host(engine, caller, kFunctionRestoreNs);
  std::string name;
  return engine.scripts().libraries().load(host, code, /*replace=*/false, name);
}

void add_function_commands(Registry& registry) {
  registry.add("function|load", function_load);
  registry.add("function|delete", function_delete);
  registry.add("function|list", function_list);
  registry.add("function|stats", function_stats);
  registry.add("function|dump", function_dump);
  registry.add("function|restore", function_restore);
}

}  // namespace stele::server
