// What happens when the library is loaded: all that would not be safe later, in a signal handler.
#include <cstdlib>
#include <string_view>

#include "preload/libc.h"
#include "preload/options.h"

namespace stele::preload {
namespace {

[[gnu::constructor]] void start() {
  const SavedErrno saved;
#define STELE_RESOLVE(name, type) libc::name.get();
  STELE_INTERCEPTED(STELE_RESOLVE)
#undef STELE_RESOLVE

  const char* log = getenv("STELE_RUN_LOG");
  options.log = log != nullptr && std::string_view(log) == "1";
  const char* after = getenv("STELE_RUN_AFTER");
  if (const int writes = after != nullptr ? atoi(after) : 0; writes > 0) {
    options.link_at_write = writes;
  }
}

}  // namespace
}  // namespace stele::preload
