#include "rdma/memory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "rdma/transport.h"

namespace stele::rdma {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr unsigned kTwoMebibytePages = 21U << MAP_HUGE_SHIFT;

Fd create_memory_file(unsigned flags) {
  return Fd(memfd_create("stele", MFD_CLOEXEC | MFD_ALLOW_SEALING | flags));
}

// Empty unless all of it fits in free huge pages.
Memory map_huge_pages(size_t bytes) {
  if (bytes < kHugePageBytes) return {};
  const size_t rounded = (bytes + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
  Fd file = create_memory_file(MFD_HUGETLB | kTwoMebibytePages);
  if (!file) return {};
  Mapping mapping(rounded, kReadWrite, MAP_SHARED, file.get());
  // mmap() reserves the pages, but a container's own limit shows only when they are allocated.
  // Here that is an error; at first touch it would be SIGBUS.
  if (!mapping || fallocate(file.get(), 0, 0, static_cast<off_t>(rounded)) != 0) return {};
  return {.mapping = std::move(mapping), .file = std::move(file), .huge_pages = true};
}

Mapping map_ordinary_pages(size_t bytes, int flags, int fd) {
  Mapping mapping(bytes, kReadWrite, flags | MAP_NORESERVE, fd);
  if (!mapping) {
    const int error = errno;
    throw Error(fmt::format("cannot map {} bytes of memory: {}", bytes, errno_text(error)));
  }
  madvise(mapping.bytes().data(), bytes, MADV_HUGEPAGE);
  return mapping;
}

}  // namespace

Memory map_private(size_t bytes) {
  Memory memory = map_huge_pages(bytes);
  memory.file = Fd();
  if (!memory.mapping) memory.mapping = map_ordinary_pages(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  return memory;
}

Memory map_sealed(size_t bytes) {
  Memory memory = map_huge_pages(bytes);
  if (!memory.mapping) {
    memory.file = create_memory_file(0);
    if (!memory.file) throw_errno("cannot create a memory file");
    if (ftruncate(memory.file.get(), static_cast<off_t>(bytes)) != 0) {
      throw_errno("cannot size the memory file");
    }
    memory.mapping = map_ordinary_pages(bytes, MAP_SHARED, memory.file.get());
  }
  constexpr int kSeals = F_SEAL_FUTURE_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;
  if (fcntl(memory.file.get(), F_ADD_SEALS, kSeals) != 0) {
    throw_errno("cannot seal the memory file against writes, which takes Linux 5.1");
  }
  return memory;
}

}  // namespace stele::rdma
