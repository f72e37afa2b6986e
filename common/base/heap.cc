#include "common/base/heap.h"

#include <unistd.h>

#include <cstdint>
#include <cstdio>

#ifdef STELE_JEMALLOC
#include <jemalloc/jemalloc.h>

// Without the thread, pages go back only while the program is allocating, and on the loop's time.
[[gnu::used]] const char* malloc_conf = "background_thread:true,dirty_decay_ms:1000";
#endif

namespace stele {

#ifdef STELE_JEMALLOC

std::string_view heap_allocator() {
  constexpr std::string_view kBuild = "jemalloc-" JEMALLOC_VERSION;
  return kBuild.substr(0, kBuild.find('-', kBuild.find('.')));
}

HeapUse heap_use() {
  // The figures are as of the last write to this.
  uint64_t epoch = 1;
  mallctl("epoch", nullptr, nullptr, &epoch, sizeof epoch);
  const auto figure = [](const char* name) {
    size_t value = 0;
    size_t size = sizeof value;
    mallctl(name, &value, &size, nullptr, 0);
    return value;
  };
  return {figure("stats.allocated"), figure("stats.active"), figure("stats.resident")};
}

std::string heap_report() {
  std::string report;
  const auto append = [](void* text, const char* more) {
    *static_cast<std::string*>(text) += more;
  };
  malloc_stats_print(append, &report, nullptr);
  return report;
}

bool purge_heap() {
  const std::string name = "arena." + std::to_string(MALLCTL_ARENAS_ALL) + ".purge";
  return mallctl(name.c_str(), nullptr, nullptr, nullptr, 0) == 0;
}

#else

std::string_view heap_allocator() { return "libc"; }
HeapUse heap_use() { return {}; }
std::string heap_report() { return {}; }
bool purge_heap() { return true; }

#endif

size_t process_resident_bytes() {
  size_t pages = 0;
  if (FILE* file = std::fopen("/proc/self/statm", "re")) {
    if (std::fscanf(file, "%*s %zu", &pages) != 1) pages = 0;
    std::fclose(file);
  }
  return pages * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace stele
