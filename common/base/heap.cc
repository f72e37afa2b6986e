#include "common/base/heap.h"

#ifdef STELE_JEMALLOC
#include <jemalloc/jemalloc.h>

// Without the thread, pages go back only while the program is allocating, and on the loop's time.
[[gnu::used]] const char* malloc_conf = "background_thread:true,dirty_decay_ms:1000";
#endif

namespace stele {

std::string_view heap_allocator() {
#ifdef STELE_JEMALLOC
  constexpr std::string_view kBuild = "jemalloc-" JEMALLOC_VERSION;
  return kBuild.substr(0, kBuild.find('-', kBuild.find('.')));
#else
  return "libc";
#endif
}

}  // namespace stele
