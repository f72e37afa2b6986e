#include "proxy/bypass/link_memory.h"

#include <fcntl.h>
#include <sys/mman.h>

namespace stele::proxy {

std::unique_ptr<LinkMemory> LinkMemory::make(LinkBudget& budget, Fd& file) {
  constexpr size_t kBytes = sizeof(bypass::Link);
  std::unique_ptr<LinkMemory> memory(new LinkMemory(budget));
  if (budget-- <= 0) return nullptr;
  Fd created(memfd_create("stele-bypass", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!created || ftruncate(created.get(), kBytes) != 0 ||
      fcntl(created.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return nullptr;
  }
  void* mapped = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, created.get(), 0);
  if (mapped == MAP_FAILED) return nullptr;
  memory->link_ = static_cast<bypass::Link*>(mapped);
  file = std::move(created);
  return memory;
}

LinkMemory::~LinkMemory() {
  ++budget_;
  if (link_ == nullptr) return;
  madvise(link_, sizeof *link_, MADV_REMOVE);
  munmap(link_, sizeof *link_);
}

}  // namespace stele::proxy
