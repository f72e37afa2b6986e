// The process's log, on standard error. Safe from any thread. Control characters are escaped, so
// text from a peer cannot forge a line.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace stele::log {

enum class Level { kDebug, kInfo, kWarning, kError };

// Takes Redis's names: debug, verbose, notice, warning or nothing. The error that stops a program
// is written even under the last.
void set_level(std::string_view name);
void write(Level level, std::string_view message);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kDebug, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace stele::log
