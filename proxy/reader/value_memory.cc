#include "proxy/reader/value_memory.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <string_view>

#include "common/base/block.h"
#include "common/base/fd.h"
#include "common/resp/output.h"

namespace stele::proxy {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
// Faulting in this much as small pages costs about as much as clearing a huge one.
constexpr size_t kMaxSmallPageBytes = size_t{128} << 10;
// Well below the kernel's limit for a process, which the allocator needs too.
constexpr size_t kMaxMappings = 16384;

class Pages final : public Shared {
 public:
  // `bytes` is null if the kernel refuses.
  static ValueBuffer map(size_t bytes) {
    if (count >= kMaxMappings) return {};
    const size_t slack = bytes >= kHugePageBytes ? kHugePageBytes : 0;
    void* mapping =
        mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return {};
    char* start = static_cast<char*>(mapping);
    if (slack > 0) {
      start += -reinterpret_cast<uintptr_t>(start) % kHugePageBytes;
      madvise(start, bytes - bytes % kHugePageBytes, MADV_HUGEPAGE);
    }
    return {Ref<Shared>(new Pages(mapping, bytes + slack)), start};
  }

  bool never_reused() const override { return true; }

 private:
  Pages(void* mapping, size_t bytes) : mapping_(mapping), bytes_(bytes) { ++count; }
  void on_unreferenced() override {
    --count;
    munmap(mapping_, bytes_);
    delete this;
  }

  static inline std::atomic<size_t> count = 0;
  void* mapping_;
  size_t bytes_;
};

bool has_transparent_huge_pages() {
  const Fd file(open("/sys/kernel/mm/transparent_hugepage/enabled", O_RDONLY | O_CLOEXEC));
  char modes[64] = {};
  // Where base pages are larger, so are huge ones: far too large for this.
  return file && read(file.get(), modes, sizeof modes - 1) > 0 && sysconf(_SC_PAGESIZE) == 4096 &&
         std::string_view(modes).find("[never]") == std::string_view::npos;
}

ValueBuffer or_block(ValueBuffer pages, size_t bytes) {
  if (pages.bytes != nullptr) return pages;
  const Ref<Block> block = Block::make(bytes);
  return {Ref<Shared>(block.get()), block->data()};
}

}  // namespace

ValueMemory::ValueMemory(bool zero_copy) : zero_copy_(zero_copy && has_transparent_huge_pages()) {}

ValueBuffer ValueMemory::for_one_use(size_t bytes) const {
  // For less, clearing a huge page costs more than the kernel's copy.
  if (!zero_copy_ || bytes < kHugePageBytes) return or_block({}, bytes);
  const size_t odd_bytes = bytes % kHugePageBytes;
  const size_t padding = odd_bytes > kMaxSmallPageBytes ? kHugePageBytes - odd_bytes : 0;
  return or_block(Pages::map(bytes + padding), bytes);
}

ValueBuffer ValueMemory::for_near_cache(size_t bytes) const {
  const bool worth_pages = zero_copy_ && bytes >= resp::Output::kLendBytes;
  return or_block(worth_pages ? Pages::map(bytes) : ValueBuffer{}, bytes);
}

}  // namespace stele::proxy
