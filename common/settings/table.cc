#include "common/settings/table.h"

#include <fmt/core.h>

#include <utility>

#include "common/settings/file.h"

namespace stele::settings {
namespace {

template <typename Number>
Number within(Number number, Number min, Number max) {
  if (number < min || number > max) {
    throw Error(fmt::format("argument must be between {} and {} inclusive", min, max));
  }
  return number;
}

std::string read_password(std::string_view path) {
  std::string line = read_text(std::string(path));
  line.erase(line.find_last_not_of("\r\n") + 1);
  // An empty password would let everyone in, which whoever named a file did not mean.
  if (line.empty()) throw Error("the file is empty");
  if (line.find_first_of("\r\n") != std::string::npos) {
    throw Error("the file has more than one line");
  }
  return line;
}

}  // namespace

const Setting* find(const Table& table, std::string_view name) {
  const std::string lower = lower_case(name);
  for (const Setting& setting : table) {
    if (setting.name == lower || (!lower.empty() && setting.alias == lower)) return &setting;
  }
  return nullptr;
}

int64_t parse_in_range(std::string_view text, int64_t min, int64_t max) {
  return within(parse_integer(text), min, max);
}

size_t parse_choice(std::string_view text, std::span<const std::string_view> names) {
  const std::string lower = lower_case(text);
  std::string listed;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == lower) return i;
    listed.append(i == 0 ? "" : ", ").append(names[i]);
  }
  throw Error("argument(s) must be one of the following: " + listed);
}

Value text(std::string& field, std::string_view form) {
  return {form, [&field](std::string_view given) { field = given; }, [&field] { return field; }};
}

Value yes_or_no(bool& field) {
  const auto set = [&field](std::string_view given) {
    const std::string lower = lower_case(given);
    if (lower != "yes" && lower != "no") throw Error("argument must be 'yes' or 'no'");
    field = lower == "yes";
  };
  return {"yes|no", set, [&field] { return std::string(field ? "yes" : "no"); }};
}

Value count(uint64_t& field, uint64_t min, uint64_t max) {
  const auto set = [&field, min, max](std::string_view given) {
    field = parse_in_range(given, static_cast<int64_t>(min), static_cast<int64_t>(max));
  };
  return {"N", set, [&field] { return std::to_string(field); }};
}

Value integer(int64_t& field, int64_t min, int64_t max) {
  return {"N",
          [&field, min, max](std::string_view given) { field = parse_in_range(given, min, max); },
          [&field] { return std::to_string(field); }};
}

Value port_number(uint16_t& field) {
  const auto set = [&field](std::string_view given) {
    field = static_cast<uint16_t>(parse_in_range(given, 0, UINT16_MAX));
  };
  return {"N", set, [&field] { return std::to_string(field); }};
}

Value size(uint64_t& field, uint64_t min, uint64_t max) {
  return {
      "SIZE",
      [&field, min, max](std::string_view given) { field = within(parse_size(given), min, max); },
      [&field] { return std::to_string(field); }};
}

Value choice(std::string& field, std::span<const std::string_view> names) {
  return {"NAME",
          [&field, names](std::string_view given) { field = names[parse_choice(given, names)]; },
          [&field] { return field; }};
}

Value constant(std::string_view value, std::string_view reason) {
  const auto set = [value, reason](std::string_view given) {
    if (lower_case(given) != value) throw Error(std::string(reason));
  };
  return {.set = set, .get = [value] { return std::string(value); }, .several_words = true};
}

Value password(std::function<void(std::string_view)> store) {
  return {.form = "PASSWORD", .set = std::move(store), .secret = true};
}

Value password_file(std::function<void(std::string_view)> store) {
  auto set = [store = std::move(store)](std::string_view path) { store(read_password(path)); };
  return {.form = "FILE", .set = std::move(set), .secret = true};
}

}  // namespace stele::settings
