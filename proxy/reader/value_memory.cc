#include "proxy/reader/value_memory.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <utility>

#include "common/base/block.h"
#include "common/resp/output.h"

namespace stele::proxy {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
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

}  // namespace

ValueBuffer ValueMemory::for_one_use(size_t bytes) {
  const Ref<Block> block = Block::make(bytes);
  return {Ref<Shared>(block.get()), block->data()};
}

ValueBuffer ValueMemory::for_near_cache(size_t bytes) const {
  const bool worth_pages = zero_copy_ && bytes >= resp::Output::kLendBytes;
  ValueBuffer pages = worth_pages ? Pages::map(bytes) : ValueBuffer{};
  return pages.bytes != nullptr ? std::move(pages) : for_one_use(bytes);
}

}  // namespace stele::proxy
