#include "tests/sim/trace.h"

#include "common/base/log.h"
#include "common/base/time.h"
#include "tests/sim/world.h"

namespace stele::sim {
namespace {

bool log_shown = false;

}  // namespace

void show_log() { log_shown = true; }

// The linker sends every call of log::write() here.
void write_log_line(log::Level level, std::string_view message) __asm__(
    "__wrap__ZN5stele3log5writeENS0_5LevelESt17basic_string_viewIcSt11char_traitsIcEE");

void write_log_line(log::Level /*level*/, std::string_view message) {
  const World* world = World::current();
  if (!log_shown || world == nullptr) return;
  const Processor* host = world->current_host();
  fmt::print(stderr, "{:10.3f} ms  {:<8} {}\n", static_cast<double>(world->now_ns()) / kMillisecond,
             host != nullptr ? host->name() : "", message);
}

}  // namespace stele::sim
