#include "tools/run/check.h"

#include <algorithm>
#include <cctype>
#include <cstdio>

#include "tools/run/program.h"
#include "tools/run/proxies.h"

namespace stele::run {
namespace {

// Any user can name a socket, so control characters are kept from the terminal.
void say(std::string line) {
  std::replace_if(
      line.begin(), line.end(), [](unsigned char byte) { return std::iscntrl(byte) != 0; }, '?');
  std::fprintf(stderr, "stele-run: %s\n", line.c_str());
}

bool check_program(const std::vector<std::string>& command) {
  const Program program = examine_program(command);
  for (size_t i = 1; i < program.files.size(); ++i) {
    say(program.files[i - 1] + " runs " + program.files[i]);
  }
  for (const std::string& obstacle : program.obstacles) say(program.files.back() + " " + obstacle);
  if (program.obstacles.empty()) say(program.files.back() + " can load the library");
  return program.obstacles.empty();
}

bool check_proxies() {
  const std::vector<std::string> addresses = list_proxies();
  for (const std::string& address : addresses) say("a proxy offers the bypass at " + address);
  if (addresses.empty()) {
    say("no proxy offers the bypass in this network namespace: it is not running, is in another "
        "namespace, has --bypass no, or is of an older release");
  }
  return !addresses.empty();
}

}  // namespace

bool check(const std::vector<std::string>& command) {
  const bool loads = check_program(command);
  const bool offered = check_proxies();
  say(loads && offered ? "running it with STELE_RUN_LOG=1, which reports on each busy connection"
                       : "the bypass is ruled out, so the command was not run");
  return loads && offered;
}

}  // namespace stele::run
