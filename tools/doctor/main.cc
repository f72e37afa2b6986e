#include <fmt/core.h>

#include <csignal>
#include <cstdio>

#include "common/base/log.h"
#include "common/settings/parse.h"
#include "tools/doctor/host.h"
#include "tools/doctor/options.h"
#include "tools/doctor/report.h"
#include "tools/doctor/server.h"

namespace stele::doctor {
namespace {

bool examine(const Options& options) {
  std::signal(SIGPIPE, SIG_IGN);
  log::set_level("warning");
  Report report;
  examine_host(options, report);
  if (options.server) report.server = examine_server(options);
  fmt::print("{}", options.json ? to_json(report) : to_text(report));
  return report.ok();
}

}  // namespace
}  // namespace stele::doctor

int main(int argc, char** argv) {
  try {
    const auto options = stele::doctor::parse_options(argc, argv);
    return !options || stele::doctor::examine(*options) ? 0 : 1;
  } catch (const stele::settings::Error& error) {
    std::fprintf(stderr, "stele-doctor: %s\n", error.what());
    return 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stele-doctor: %s\n", error.what());
    return 1;
  }
}
