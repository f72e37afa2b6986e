#include "server/scripting/libraries.h"

#include <fmt/core.h>

#include "server/scripting/lua_state.h"
#include "server/scripting/sandbox.h"

namespace stele::server {
namespace {

constexpr std::string_view kLoadTimeoutError =
    "ERR Error registering functions: ERR FUNCTION LOAD timeout";

}  // namespace

Libraries::Libraries(LuaMemory& memory) : memory_(memory) {}
Libraries::~Libraries() = default;

std::string Libraries::load(ScriptHost& host, std::string_view code, bool replace,
                            std::string& name) {
  std::string error = load_into(loaded_, host, code, replace, name);
  ++version_;
  collect();
  return error;
}

bool Libraries::erase(std::string_view library) {
  const bool erased = loaded_.erase(library);
  ++version_;
  collect();
  return erased;
}

void Libraries::flush() {
  loaded_ = {};
  ++version_;
  lua_.reset();
}

std::string Libraries::stage(ScriptHost& host, std::string_view code, LibrarySet& staged) {
  // A library may be too short to meet a checkpoint, and there may be very many.
  host.pause_if_due();
  if (host.must_stop()) return std::string(kLoadTimeoutError);
  std::string name;
  return load_into(staged, host, code, /*replace=*/false, name);
}

std::string Libraries::commit(LibrarySet staged, Policy policy) {
  if (policy == Policy::kFlush) loaded_ = {};
  std::string error = loaded_.merge(std::move(staged), policy == Policy::kReplace);
  ++version_;
  collect();
  return error;
}

std::string Libraries::load_into(LibrarySet& set, ScriptHost& host, std::string_view code,
                                 bool replace, std::string& name) {
  std::string_view source = code;
  if (std::string error = take_library_shebang(source, name); !error.empty()) return error;
  if (!replace && set.by_name().contains(name)) {
    return fmt::format("ERR Library '{}' already exists", name);
  }
  if (!lua_) {
    lua_ = std::make_unique<LuaState>(memory_);
    lua_->maintain([](lua_State* lua) { open_sandbox(lua, ScriptKind::kFunction); });
  }
  collect();
  if (code.size() > memory_.free_bytes()) return memory_.error();

  auto library = std::make_unique<Library>(*lua_, name, code);
  if (std::string error = register_functions(*library, host, source); !error.empty()) return error;
  if (library->functions().empty()) return "ERR No functions registered";
  return set.merge(LibrarySet(std::move(library)), replace);
}

std::string Libraries::register_functions(Library& library, ScriptHost& host,
                                          std::string_view source) {
  ScriptRun run{.host = host, .loading = &library};
  bool compiled = false;
  lua_->maintain([](lua_State* lua) { show_loading_globals(lua, true); });
  lua_->run = &run;
  const auto failure = lua_->protect([&](lua_State* lua) {
    if (load_source(lua, source, "@user_function") != 0) {
      luaL_error(lua, "Error compiling function: %s", lua_tostring(lua, -1));
    }
    compiled = true;
    start_checkpoints(lua);
    lua_call(lua, 0, 0);
  });
  lua_->run = nullptr;
  lua_->maintain([](lua_State* lua) { show_loading_globals(lua, false); });

  if (!failure) return {};
  if (!compiled) return failure->reply;
  if (host.must_stop()) return std::string(kLoadTimeoutError);
  return "ERR Error registering functions: " + failure->reply;
}

void Libraries::collect() {
  if (lua_) lua_->collect_between_scripts();
}

}  // namespace stele::server
