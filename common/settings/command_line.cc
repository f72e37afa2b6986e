#include "common/settings/command_line.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "common/base/version.h"

namespace stele::settings {
namespace {

constexpr char kHelpFooter[] =
    "Each setting can also be a variable (STELE_UNIXSOCKET for --unixsocket) or a line in the\n"
    "--config file. A flag beats a variable, and a variable beats the file.";

std::string shown_default(const Value& value) {
  if (!value.get) return "";
  return value.form == "SIZE" ? format_size(parse_size(value.get())) : value.get();
}

void add_to_help(CLI::App& app, const Setting& setting) {
  std::string names = fmt::format("--{}", setting.name);
  if (!setting.alias.empty()) names += fmt::format(",--{}", setting.alias);
  std::string help(setting.help);
  if (const std::string shown = shown_default(setting.value); !shown.empty()) {
    help += fmt::format(" [{}]", shown);
  }
  app.add_option(names, CLI::callback_t(), help)->type_name(std::string(setting.value.form));
}

void print_help(const Program& program, const Table& table) {
  CLI::App app(std::string(program.summary), std::string(program.name));
  app.footer(kHelpFooter)->get_formatter()->column_width(36);
  app.set_version_flag("-v,--version");
  app.add_option("--config", CLI::callback_t(), "Read settings in redis.conf's syntax")
      ->type_name("FILE");
  app.add_flag("--print-config")->description("Check and print the settings, and exit");
  app.option_defaults()->group("Settings");
  for (const Setting& setting : table) {
    if (!setting.inert()) add_to_help(app, setting);
  }
  fmt::print("{}", app.help());
}

bool is_flag(std::string_view word) {
  return word.starts_with("--") || word == "-h" || word == "-v";
}

// As in redis-server, a flag is a line of the file: it takes the words up to the next flag. The
// first word of a setting that we know is its value whatever it looks like, as a password may.
Directive take_flag(const Table& table, std::span<const char* const>& arguments) {
  const std::string_view flag = arguments.front();
  arguments = arguments.subspan(1);
  const size_t name_end = flag.find_first_of("= ");
  Directive directive{std::string(flag.substr(0, name_end))};
  directive.name = lower_case(directive.origin.substr(2));
  if (name_end != std::string_view::npos) directive.words.emplace_back(flag.substr(name_end + 1));

  const Setting* setting = find(table, directive.name);
  const bool needs_value = setting != nullptr && !setting->inert();
  for (; !arguments.empty(); arguments = arguments.subspan(1)) {
    if (is_flag(arguments.front()) && !(needs_value && directive.words.empty())) break;
    directive.words.emplace_back(arguments.front());
  }
  if (setting != nullptr) directive.name = setting->name;
  // redis-server takes this for --save "".
  if (directive.words.empty() && directive.name == "save") directive.words.emplace_back();
  if (!directive.words.empty()) return directive;
  const bool known = setting != nullptr || directive.name == "config";
  throw Error(known ? directive.origin + " needs a value" : "unknown option " + directive.origin,
              "see --help");
}

// A repeated flag adds to a setting of several words, and replaces any other.
void add_directive(const Table& table, Directive directive, std::vector<Directive>& directives) {
  const Setting* setting = find(table, directive.name);
  if (setting != nullptr && setting->value.several_words) {
    for (Directive& earlier : directives) {
      if (earlier.name != directive.name) continue;
      earlier.words.insert(earlier.words.end(), directive.words.begin(), directive.words.end());
      return;
    }
  }
  directives.push_back(std::move(directive));
}

}  // namespace

std::optional<CommandLine> parse_command_line(const Program& program, const Table& table, int argc,
                                              const char* const* argv) {
  CommandLine line;
  std::span<const char* const> arguments(argv + 1, argv + argc);
  // As with redis-server, the file may simply come first.
  if (!arguments.empty() && arguments.front()[0] != '-') {
    line.config_file = arguments.front();
    arguments = arguments.subspan(1);
  }

  while (!arguments.empty()) {
    const std::string_view word = arguments.front();
    if (word == "-h" || word == "--help") {
      print_help(program, table);
      return std::nullopt;
    }
    if (word == "-v" || word == "--version") {
      fmt::print("{} {}\n", program.name, kVersion);
      return std::nullopt;
    }
    // It is not quoted, since it may be a password.
    if (!is_flag(word)) throw Error("an argument belongs to no option", "see --help");
    if (word == "--print-config") {
      line.print_config = true;
      arguments = arguments.subspan(1);
    } else if (Directive flag = take_flag(table, arguments); flag.name == "include") {
      for (Directive& included : read_directives(flag.joined_words())) {
        line.directives.push_back(std::move(included));
      }
    } else if (flag.name != "config") {
      add_directive(table, std::move(flag), line.directives);
    } else if (line.config_file.empty() && flag.words.size() == 1) {
      line.config_file = flag.words.front();
    } else {
      throw Error("only one file of settings can be given", "it can include others");
    }
  }
  // Where two settings fill one field, as a password and its file do, the same one always wins.
  const auto place = [&table](const Directive& directive) {
    const Setting* setting = find(table, directive.name);
    return setting != nullptr ? setting - table.data() : std::ssize(table);
  };
  std::stable_sort(line.directives.begin(), line.directives.end(),
                   [&](const Directive& a, const Directive& b) { return place(a) < place(b); });
  return line;
}

}  // namespace stele::settings
