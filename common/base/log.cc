#include "common/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace stele::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("stele", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%Y-%m-%d %H:%M:%S.%e %P %l: %v");
    return made;
  }();
  return instance;
}

}  // namespace

void set_level(std::string_view name) {
  if (name == "debug" || name == "verbose") return logger().set_level(spdlog::level::debug);
  if (name == "warning") return logger().set_level(spdlog::level::warn);
  logger().set_level(name == "nothing" ? spdlog::level::err : spdlog::level::info);
}

void write(Level level, std::string_view message) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  std::string line;
  for (const char c : message) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      line += fmt::format("\\x{:02x}", byte);
    } else {
      line += c;
    }
  }
  logger().log(kLevels[static_cast<int>(level)], spdlog::string_view_t(line));
}

}  // namespace stele::log
