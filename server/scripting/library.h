// A library of functions, as FUNCTION LOAD makes one, and a set of libraries.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/string_map.h"
#include "server/scripting/script.h"

namespace stele::server {

class LuaState;

// It owns its functions' references in the interpreter, which must outlive it, and counts what it
// keeps outside the interpreter towards the same bound.
class Library {
 public:
  struct Function {
    Script script;
    std::optional<std::string> description;
  };
  using Functions = std::map<std::string, Function>;  // by name in lower case

  Library(LuaState& lua, std::string name, std::string_view code);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  const std::string& name() const { return name_; }
  const std::string& code() const { return code_; }
  const Functions& functions() const { return functions_; }

  bool has(std::string_view function) const;
  // Takes over `reference`. The name is new to the library.
  void add(std::string_view function, int reference, ScriptFlags flags,
           std::optional<std::string_view> description);

 private:
  void count_bytes(size_t bytes);

  LuaState& lua_;
  const std::string name_;
  const std::string code_;
  Functions functions_;
  size_t bytes_ = 0;
};

// No two libraries have the same name, nor any two functions, whose names ignore letter case.
class LibrarySet {
 public:
  // In order, so that servers with the same libraries list and dump them alike.
  using ByName = std::map<std::string_view, std::unique_ptr<Library>>;

  LibrarySet() = default;
  explicit LibrarySet(std::unique_ptr<Library> library) { insert(std::move(library)); }

  const ByName& by_name() const { return libraries_; }
  size_t function_count() const { return functions_.size(); }
  // Null if there is none. It is valid until the set changes.
  const Script* find_function(std::string_view name) const;

  // Takes all of `added`, or returns the error reply and changes nothing.
  std::string merge(LibrarySet added, bool replace);
  bool erase(std::string_view library);

 private:
  struct Indexed {
    const Library* library;
    const Script* script;
  };

  void insert(std::unique_ptr<Library> library);

  ByName libraries_;
  std::unordered_map<std::string_view, Indexed, StringHash> functions_;
};

}  // namespace stele::server
