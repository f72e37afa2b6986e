#include "common/settings/load.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "common/base/log.h"
#include "common/settings/missing.h"

namespace stele::settings {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// Redis gains directives with each release, so an unknown name is no error. One that is nearly ours
// is: a misspelt `requirepass` must not start an open server.
void refuse_misspelling(const Table& table, const Directive& directive) {
  for (const Setting& setting : table) {
    if (!setting.inert() && !setting.once_ignored &&
        edit_distance(directive.name, setting.name) <= 2) {
      throw Error(fmt::format("{}: unknown setting '{}'; did you mean '{}'?", directive.origin,
                              directive.name, setting.name));
    }
  }
}

bool is_in_file(const Directive& directive) {
  return directive.origin.find(':') != std::string::npos;
}

// A flag or a variable already carries its setting's name.
std::string place_of(const Directive& directive) {
  return is_in_file(directive) ? directive.origin + ": " + directive.name : directive.origin;
}

void assign(const Value& value, const Directive& directive) {
  if (value.add_line) return value.add_line(place_of(directive), directive.words);
  const std::string given = directive.joined_words();
  try {
    if (directive.words.size() > 1 && !value.several_words) {
      throw Error("wrong number of arguments", "it takes one value, in quotes if that has spaces");
    }
    value.set(given);
  } catch (const Error& error) {
    // Words past the first may be another line that lost its line break.
    const bool quotable = !value.secret && directive.words.size() == 1;
    throw Error(place_of(directive) + (quotable ? " '" + given + "'" : ""), error.what());
  }
}

std::string variable_for(std::string_view name) {
  std::string variable = "STELE_";
  for (const char c : name) variable += c == '-' ? '_' : static_cast<char>(std::toupper(c));
  return variable;
}

// An empty variable counts as unset, as Compose files and shell scripts expect.
std::string_view read_variable(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  return value == nullptr ? "" : value;
}

std::string quoted_for_file(std::string_view value) {
  std::string escaped;
  for (const char c : value) {
    const bool plain = std::iscntrl(static_cast<unsigned char>(c)) == 0 && c != '"' && c != '\\';
    escaped += plain ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  const bool bare = !value.empty() && escaped.find_first_of(" '\\") == std::string::npos;
  return bare ? escaped : '"' + escaped + '"';
}

void print_settings(const Table& table) {
  for (const Setting& setting : table) {
    if (setting.inert() || !setting.value.get) continue;
    fmt::print("{} {}\n", setting.name, quoted_for_file(setting.value.get()));
  }
}

}  // namespace

std::vector<std::string> apply_directives(const Table& table,
                                          const std::vector<Directive>& directives) {
  std::vector<std::string> warnings;
  std::vector<const Setting*> begun_lists;
  std::vector<std::string_view> ignored;
  for (const Directive& directive : directives) {
    const Setting* setting = find(table, directive.name);
    const bool has_effect = setting != nullptr && !setting->inert();
    if (const MissingFeature* feature =
            has_effect ? nullptr : find_missing_feature(directive.name)) {
      if (lower_case(directive.joined_words()) == feature->harmless_value) continue;
      if (feature->fatal) {
        throw Error(fmt::format("{}: {}. Remove the setting to run without it", place_of(directive),
                                feature->reason));
      }
      warnings.push_back(fmt::format("{} is ignored: {}", place_of(directive), feature->reason));
      continue;
    }

    if (setting == nullptr) {
      refuse_misspelling(table, directive);
    } else {
      if (setting->value.clear &&
          std::count(begun_lists.begin(), begun_lists.end(), setting) == 0) {
        setting->value.clear();
        begun_lists.push_back(setting);
      }
      try {
        assign(setting->value, directive);
      } catch (const Error& error) {
        if (!setting->once_ignored || !is_in_file(directive)) throw;
        warnings.push_back(fmt::format("{}. The line is ignored", error.what()));
      }
    }
    if (!has_effect && std::count(ignored.begin(), ignored.end(), directive.name) == 0) {
      ignored.push_back(directive.name);
    }
  }

  if (!ignored.empty()) {
    std::string& warning = warnings.emplace_back("these settings have no effect here:");
    for (const std::string_view name : ignored) warning.append(" ").append(name);
  }
  return warnings;
}

std::vector<Directive> environment_directives(const Table& table) {
  std::vector<Directive> directives;
  for (const Setting& setting : table) {
    for (const std::string_view name : {setting.alias, setting.name}) {
      if (name.empty()) continue;
      const std::string variable = variable_for(name);
      const std::string_view value = read_variable(variable);
      // Kubernetes sets STELE_PORT=tcp://ADDRESS in every pod beside a Service named "stele".
      if (value.empty() || (name.ends_with("port") && value.starts_with("tcp://"))) continue;
      directives.push_back({variable, std::string(setting.name), {std::string(value)}});
    }
  }
  return directives;
}

bool load(const Program& program, const Table& table, const std::function<void()>& check, int argc,
          const char* const* argv) {
  std::optional<CommandLine> line = parse_command_line(program, table, argc, argv);
  if (!line) return false;
  if (line->config_file.empty()) line->config_file = read_variable("STELE_CONFIG");

  std::vector<Directive> from_file;
  if (!line->config_file.empty()) from_file = read_directives(line->config_file);
  for (const auto& source : {from_file, environment_directives(table), line->directives}) {
    for (const std::string& warning : apply_directives(table, source)) log::warning("{}", warning);
  }
  check();
  if (line->print_config) print_settings(table);
  return !line->print_config;
}

}  // namespace stele::settings
