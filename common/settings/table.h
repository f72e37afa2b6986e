// A program's settings as one table, which serves flags, STELE_* variables, files and CONFIG alike.
// A table refers to the fields of one configuration struct and must not outlive it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/settings/parse.h"

namespace stele::settings {

// How one field is read from text and written as text.
struct Value {
  std::string_view form;                      // its placeholder in --help, such as SIZE
  std::function<void(std::string_view)> set;  // throws Error
  std::function<std::string()> get;           // as CONFIG GET gives it; empty for a password
  bool several_words = false;
  bool secret = false;  // errors never quote the text
  // Present if `set` adds to a list. Each source of settings starts the list afresh.
  std::function<void()> clear;
  // In place of `set`, for a list of lines whose words must stay apart. All sources add to it.
  std::function<void(const std::string& origin, const std::vector<std::string>& words)> add_line;
};

// Whether CONFIG SET may change it.
enum Change : uint8_t { kAtStart, kLive };

struct Setting {
  std::string_view name;
  Value value;
  Change change = kAtStart;
  // Empty for a setting that is only there for Redis's tools, and has no effect.
  std::string_view help;
  std::string_view alias;
  // A release ignored it, and a file that started that one must start this too. So what a file gets
  // wrong about it is only warned of.
  bool once_ignored = false;

  bool inert() const { return help.empty(); }
};

using Table = std::vector<Setting>;

// By name or alias, in any letter case. Null if there is none.
const Setting* find(const Table& table, std::string_view name);

inline constexpr uint64_t kUnbounded = INT64_MAX;

Value text(std::string& field, std::string_view form);
Value yes_or_no(bool& field);
Value count(uint64_t& field, uint64_t min, uint64_t max);
Value integer(int64_t& field, int64_t min, int64_t max);
Value port_number(uint16_t& field);
Value size(uint64_t& field, uint64_t min, uint64_t max);
// `names` must outlive the value.
Value choice(std::string& field, std::span<const std::string_view> names);
// Accepts only what it already is, and gives `reason` for anything else.
Value constant(std::string_view value, std::string_view reason);
Value password(std::function<void(std::string_view)> store);
// Takes the name of a file that holds the password on one line.
Value password_file(std::function<void(std::string_view)> store);

// For values of other kinds. Both throw Error.
int64_t parse_in_range(std::string_view text, int64_t min, int64_t max);
size_t parse_choice(std::string_view text, std::span<const std::string_view> names);

}  // namespace stele::settings
