#include "tools/run/preload.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <stdexcept>
#include <string_view>
#include <system_error>

#include "tools/run/text.h"

namespace stele::run {
namespace {

// The loader splits LD_PRELOAD at these, and has no way to escape them.
constexpr std::string_view kSeparators = " :";

std::string_view parent_of(std::string_view path) {
  return path.substr(0, std::min(path.rfind('/'), path.size()));
}

}  // namespace

std::string find_library() {
  std::array<char, PATH_MAX> self{};
  if (readlink("/proc/self/exe", self.data(), self.size() - 1) < 0) {
    throw std::system_error(errno, std::generic_category(),
                            "cannot find the library without /proc/self/exe");
  }
  std::string library(parent_of(parent_of(self.data())));
  library += "/lib/stele/libstele-preload.so";
  if (library.find_first_of(kSeparators) != std::string::npos) {
    throw std::runtime_error("LD_PRELOAD cannot name " + library +
                             "; move stele-run and the library to a path with no space or colon");
  }
  if (access(library.c_str(), R_OK) != 0) {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(), "cannot read its library, " + library);
  }
  return library;
}

void add_to_preload(const std::string& library) {
  const char* inherited = std::getenv("LD_PRELOAD");
  std::string list = inherited != nullptr ? inherited : "";
  for (const std::string& entry : split(list, kSeparators)) {
    if (entry == library) return;
  }
  // Last, because a sanitizer's runtime insists on being first.
  list += list.empty() ? library : ":" + library;
  if (setenv("LD_PRELOAD", list.c_str(), 1) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot set LD_PRELOAD");
  }
}

}  // namespace stele::run
