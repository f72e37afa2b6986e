#include "server/scripting/library.h"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>

#include "common/resp/text.h"
#include "server/scripting/lua_state.h"

namespace stele::server {
namespace {

// An allowance for the nodes that hold and index a library or a function.
constexpr size_t kLibraryEntryBytes = 256;

std::string function_key(std::string_view name) {
  std::string key(name);
  std::transform(key.begin(), key.end(), key.begin(), resp::to_lower);
  return key;
}

}  // namespace

Library::Library(LuaState& lua, std::string name, std::string_view code)
    : lua_(lua), name_(std::move(name)), code_(code) {
  count_bytes(name_.size() + code_.size());
}

Library::~Library() {
  lua_.maintain([this](lua_State* lua) {
    for (const auto& [key, function] : functions_) {
      luaL_unref(lua, LUA_REGISTRYINDEX, function.script.function);
    }
  });
  lua_.memory().library_bytes -= bytes_;
  lua_.memory().expect_garbage();
}

bool Library::has(std::string_view function) const {
  return functions_.contains(function_key(function));
}

void Library::add(std::string_view function, int reference, ScriptFlags flags,
                  std::optional<std::string_view> description) {
  assert(!has(function));
  flags.declared = true;
  Script script{std::string(function), ScriptKind::kFunction, flags, reference};
  functions_.emplace(function_key(function),
                     Function{std::move(script), std::optional<std::string>(description)});
  count_bytes(2 * function.size() + description.value_or("").size());
}

void Library::count_bytes(size_t bytes) {
  bytes_ += kLibraryEntryBytes + bytes;
  lua_.memory().library_bytes += kLibraryEntryBytes + bytes;
}

const Script* LibrarySet::find_function(std::string_view name) const {
  auto found = functions_.find(name);
  if (found == functions_.end()) found = functions_.find(function_key(name));
  return found != functions_.end() ? found->second.script : nullptr;
}

std::string LibrarySet::merge(LibrarySet added, bool replace) {
  for (const auto& [name, library] : added.libraries_) {
    if (!replace && libraries_.contains(name)) {
      return fmt::format("ERR Library {} already exists", name);
    }
  }
  for (const auto& [key, function] : added.functions_) {
    const auto taken = functions_.find(key);
    if (taken != functions_.end() && !added.libraries_.contains(taken->second.library->name())) {
      return fmt::format("ERR Function {} already exists", function.script->name);
    }
  }
  // All go before any comes, since a function may have moved between two of them.
  for (const auto& [name, library] : added.libraries_) erase(name);
  for (auto& [name, library] : added.libraries_) insert(std::move(library));
  return {};
}

bool LibrarySet::erase(std::string_view library) {
  const auto found = libraries_.find(library);
  if (found == libraries_.end()) return false;
  for (const auto& [key, function] : found->second->functions()) functions_.erase(key);
  libraries_.erase(found);
  return true;
}

void LibrarySet::insert(std::unique_ptr<Library> library) {
  for (const auto& [key, function] : library->functions()) {
    functions_.emplace(key, Indexed{library.get(), &function.script});
  }
  const std::string_view name = library->name();
  libraries_.emplace(name, std::move(library));
}

}  // namespace stele::server
