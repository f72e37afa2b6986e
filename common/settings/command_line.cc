#include "common/settings/command_line.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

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

const CLI::Option* add_setting(CLI::App& app, const Setting& setting) {
  std::string names = fmt::format("--{}", setting.name);
  if (!setting.alias.empty()) names += fmt::format(",--{}", setting.alias);
  std::string help(setting.help);
  if (const std::string shown = shown_default(setting.value); !shown.empty()) {
    help += fmt::format(" [{}]", shown);
  }
  return app.add_option(names, CLI::callback_t(), help)
      ->type_name(std::string(setting.value.form))
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->group(setting.inert() ? "" : "Settings");
}

// CLI11's own message would list every stray word, and one of them may be a password.
Error stray_argument(const std::string& argument) {
  if (!argument.starts_with("--")) {
    return Error("an argument belongs to no option",
                 "quote a value that has spaces, and see --help");
  }
  return Error("unknown option " + argument.substr(0, argument.find_first_of("= ")), "see --help");
}

}  // namespace

std::optional<CommandLine> parse_command_line(const Program& program, const Table& table, int argc,
                                              const char* const* argv) {
  CommandLine line;
  // As with redis-server, the file may simply come first.
  if (argc > 1 && argv[1][0] != '-') {
    line.config_file = argv[1];
    --argc;
    ++argv;
  }

  CLI::App app(std::string(program.summary), std::string(program.name));
  app.allow_extras()->footer(kHelpFooter)->get_formatter()->column_width(36);
  app.set_version_flag("-v,--version", fmt::format("{} {}", program.name, kVersion));
  const CLI::Option* config =
      app.add_option("--config", CLI::callback_t(), "Read settings in redis.conf's syntax")
          ->type_name("FILE");
  const CLI::Option* print =
      app.add_flag("--print-config")->description("Check and print the settings, and exit");
  std::vector<const CLI::Option*> options;
  for (const Setting& setting : table) options.push_back(add_setting(app, setting));

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw Error(error.what());
  }
  if (const auto stray = app.remaining(); !stray.empty()) throw stray_argument(stray.front());
  if (config->count() + (line.config_file.empty() ? 0 : 1) > 1) {
    throw Error("only one file of settings can be given", "it can include others");
  }

  if (config->count() != 0) line.config_file = config->results().front();
  line.print_config = print->count() != 0;
  for (size_t i = 0; i < table.size(); ++i) {
    std::vector<std::string> words = options[i]->results();
    if (words.empty()) continue;
    if (!table[i].value.several_words) words.erase(words.begin(), words.end() - 1);
    const std::string name(table[i].name);
    line.directives.push_back({"--" + name, name, std::move(words)});
  }
  return line;
}

}  // namespace stele::settings
