#include "proxy/frontend/info_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "common/base/text.h"
#include "common/resp/text.h"

namespace stele::proxy {
namespace {

std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + separator.size()));
  return taken;
}

double to_number(std::string_view text) { return std::strtod(std::string(text).c_str(), nullptr); }

// Leaves `a` as it is unless both are numbers.
std::string sum_of(std::string_view a, std::string_view b) {
  const auto whole_a = resp::parse_integer(a);
  const auto whole_b = resp::parse_integer(b);
  int64_t sum = 0;
  if (whole_a && whole_b && !__builtin_add_overflow(*whole_a, *whole_b, &sum)) {
    return std::to_string(std::max<int64_t>(sum, 0));
  }
  const size_t point = a.find('.');
  if (point == std::string_view::npos || a.find_first_not_of("0123456789.") != std::string::npos) {
    return std::string(a);
  }
  return fmt::format("{:.{}f}", to_number(a) + to_number(b), a.size() - point - 1);
}

// For values such as "calls=3,usec=12,usec_per_call=4.00", which list the same names in order.
std::string sum_of_lists(std::string_view a, std::string_view b) {
  std::string sum;
  double calls = 0;
  double usec = 0;
  while (!a.empty()) {
    std::string_view ours = take_until(a, ",");
    std::string_view theirs = take_until(b, ",");
    const std::string_view name = take_until(ours, "=");
    take_until(theirs, "=");
    std::string value = name == "avg_ttl" ? std::string(ours) : sum_of(ours, theirs);
    if (name == "calls") calls = to_number(value);
    if (name == "usec") usec = to_number(value);
    if (name == "usec_per_call") value = fmt::format("{:.2f}", calls > 0 ? usec / calls : 0);
    sum.append(sum.empty() ? "" : ",").append(name).append("=").append(value);
  }
  return sum;
}

// Every shard has all of these.
bool is_mirrored(std::string_view name) {
  return name.starts_with("pubsub") || name == "tracking_clients" ||
         name == "tracking_total_prefixes" || name == "number_of_functions" ||
         name == "number_of_libraries" || name == "number_of_cached_scripts";
}

// Of snapshots and replication, the shard that is furthest behind speaks for all.
bool is_further_behind(std::string_view name, std::string_view value, std::string_view than) {
  if (value == "err" || value == "down" || value == "slave") return true;
  const bool least = name == "rdb_last_save_time" || name == "rdb_saves" ||
                     name == "loading_loaded_perc" || name.ends_with("_repl_offset");
  const bool most = name == "loading" || name == "master_sync_stopped" ||
                    name.ends_with("_in_progress") || name.ends_with("_time_sec") ||
                    name.find("_seconds") != std::string::npos;
  return least ? to_number(value) < to_number(than) : most && to_number(value) > to_number(than);
}

bool adds_up(std::string_view title, std::string_view name) {
  if (name.ends_with("_ratio") || name.starts_with("total_system_memory")) return false;
  if (name == "rdb_changes_since_last_save" || name.starts_with("rdb_last_load_keys")) return true;
  return title == "Clients" || title == "Memory" || title == "Stats" || title == "CPU";
}

}  // namespace

void InfoText::absorb(std::string_view text) {
  Section* section = nullptr;
  while (!text.empty()) {
    std::string_view line = take_until(text, "\r\n");
    if (line.starts_with("# ")) {
      section = find_section(line.substr(2));
      if (section == nullptr)
        section = &sections_.emplace_back(Section{std::string(line.substr(2))});
    } else if (section != nullptr && !line.empty()) {
      const std::string_view name = take_until(line, ":");
      absorb_field(*section, name, line);
    }
  }
}

void InfoText::set(std::string_view name, std::string value) {
  if (Field* field = find_field(name)) field->value = std::move(value);
}

void InfoText::add(std::string_view name, int64_t amount) {
  if (Field* field = find_field(name)) field->value = sum_of(field->value, std::to_string(amount));
}

void InfoText::add_calls(std::string_view command, int64_t calls, uint64_t rejected,
                         uint64_t failed) {
  Section* section = find_section("Commandstats");
  const std::string name = fmt::format("cmdstat_{}", command);
  if (section == nullptr || (calls < 0 && find_field(name) == nullptr)) return;
  absorb_field(*section, name,
               fmt::format("calls={},usec=0,usec_per_call=0.00,rejected_calls={},failed_calls={}",
                           calls, rejected, failed));
}

void InfoText::add_errors(std::string_view code, uint64_t count) {
  add("total_error_replies", static_cast<int64_t>(count));
  if (Section* section = find_section("Errorstats")) {
    absorb_field(*section, fmt::format("errorstat_{}", code), fmt::format("count={}", count));
  }
}

void InfoText::drop(std::string_view name) {
  for (Section& section : sections_)
    std::erase_if(section.fields, [name](const Field& field) { return field.name == name; });
}

void InfoText::drop_section(std::string_view title) {
  std::erase_if(sections_, [title](const Section& section) { return section.title == title; });
}

std::string InfoText::render() const {
  std::string text;
  for (const Section& section : sections_) {
    text += fmt::format("{}# {}\r\n", text.empty() ? "" : "\r\n", section.title);
    for (const Field& field : section.fields)
      text += fmt::format("{}:{}\r\n", field.name, field.value);
  }
  return text;
}

InfoText::Section* InfoText::find_section(std::string_view title) {
  for (Section& section : sections_) {
    if (section.title == title) return &section;
  }
  return nullptr;
}

InfoText::Field* InfoText::find_field(std::string_view name) {
  for (Section& section : sections_) {
    for (Field& field : section.fields) {
      if (field.name == name) return &field;
    }
  }
  return nullptr;
}

void InfoText::absorb_field(Section& section, std::string_view name, std::string_view value) {
  auto& fields = section.fields;
  const auto field =
      std::find_if(fields.begin(), fields.end(), [name](const Field& f) { return f.name == name; });
  if (field == fields.end()) {
    fields.push_back({std::string(name), std::string(value)});
  } else if (section.title == "Keyspace" || section.title == "Commandstats" ||
             section.title == "Errorstats") {
    field->value = sum_of_lists(field->value, value);
  } else if (name.ends_with("_human") && field != fields.begin()) {
    // It follows the field that it restates.
    field->value = human_bytes(resp::parse_integer(std::prev(field)->value).value_or(0));
  } else if (is_mirrored(name)) {
    if (to_number(value) > to_number(field->value)) field->value = value;
  } else if (adds_up(section.title, name)) {
    field->value = sum_of(field->value, value);
  } else if (section.title == "Persistence" || section.title == "Replication") {
    if (is_further_behind(name, value, field->value)) field->value = value;
  }
}

}  // namespace stele::proxy
