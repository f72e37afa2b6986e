#include <csignal>
#include <cstdio>

#include "common/base/log.h"
#include "common/base/startup.h"
#include "tools/cluster/commands.h"

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  stele::log::set_level("warning");
  stele::raise_open_file_limit(0);
  int status_on_error = 2;
  try {
    const auto options = stele::cluster::tool::parse_options(argc, argv);
    status_on_error = 1;
    return options ? stele::cluster::tool::run_command(*options) : 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stele-cluster: %s\n", error.what());
    return status_on_error;
  }
}
