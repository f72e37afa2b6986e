#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/version.h"
#include "tools/run/check.h"
#include "tools/run/preload.h"

namespace stele::run {
namespace {

constexpr int kRuledOut = 1;
// As env(1) has them.
constexpr int kOwnFailure = 125;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

constexpr const char* kHelp =
    "Runs a program so that its connections to a local stele-proxy go through shared memory.\n"
    "Usage: stele-run [--check] [--] COMMAND [ARG...]\n"
    "\n"
    "  --check            First say whether COMMAND can use the bypass; if so, run it with a log\n"
    "  -h, --help         Print this\n"
    "  -v, --version      Print the version\n"
    "\n"
    "  STELE_RUN_AFTER=N  Move a connection after N writes [16]\n"
    "  STELE_RUN_LOG=1    Report each attempt to move one, on standard error\n"
    "\n"
    "The exit status is the command's; or 125 if stele-run itself fails, 126 if the command\n"
    "cannot be run, 127 if it is not found, and 1 if --check rules the bypass out.\n";

// Returns only if it fails.
int become(char** command) {
  execvp(command[0], command);
  const int cause = errno;
  std::fprintf(stderr, "stele-run: cannot run '%s': %s\n", command[0], std::strerror(cause));
  return cause == ENOENT ? kNotFound : kCannotRun;
}

// `words` ends with a null pointer.
int launch(char** words) {
  bool checking = false;
  while (*words != nullptr && **words == '-') {
    const std::string_view option = *words++;
    if (option == "--") break;
    if (option == "-h" || option == "--help") {
      std::fputs(kHelp, stdout);
      return 0;
    }
    if (option == "-v" || option == "--version") {
      std::printf("stele-run %s\n", std::string(kVersion).c_str());
      return 0;
    }
    if (option != "--check") {
      throw std::runtime_error("unknown option " + std::string(option) + "; see --help");
    }
    checking = true;
  }
  if (*words == nullptr) throw std::runtime_error("no command is given; see --help");

  add_to_preload(find_library());
  if (checking) {
    std::vector<std::string> command;
    for (char** word = words; *word != nullptr; ++word) command.emplace_back(*word);
    if (!check(command)) return kRuledOut;
    setenv("STELE_RUN_LOG", "1", 1);
  }
  return become(words);
}

}  // namespace
}  // namespace stele::run

int main(int argc, char** argv) {
  try {
    return stele::run::launch(argc > 0 ? argv + 1 : argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stele-run: %s\n", error.what());
    return stele::run::kOwnFailure;
  }
}
