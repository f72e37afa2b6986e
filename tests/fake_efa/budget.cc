#include "tests/fake_efa/budget.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "tests/fake_efa/failure.h"

namespace stele::fake_efa {
namespace {

struct flock lock_on(size_t row) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(row), .l_len = 1};
}

}  // namespace

Budget::Budget(const std::string& path)
    : fd_(path.empty() ? memfd_create("stele-fake-efa-budget", MFD_CLOEXEC)
                       : open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) {
  constexpr size_t kBytes = kRows * sizeof(Row);
  void* mapping = fd_ >= 0 && ftruncate(fd_, kBytes) == 0
                      ? mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd_, 0)
                      : MAP_FAILED;
  if (mapping == MAP_FAILED) {
    cannot_start("cannot keep the host's counts in '" + path + "': " + std::strerror(errno));
  }
  rows_ = static_cast<Row*>(mapping);
  while (!claim(own_row_)) {
    if (++own_row_ == kRows) cannot_start("too many processes share the host " + path);
  }
  for (auto& device : rows_[own_row_]) {
    for (auto& count : device) count = 0;
  }
}

bool Budget::take(uint32_t device, Resource resource, uint64_t amount, uint64_t limit) {
  uint64_t total = cell(own_row_, device, resource) += amount;
  for (size_t row = 0; row < kRows; ++row) {
    const uint64_t held = cell(row, device, resource);
    if (held > 0 && claimed_by_another(row)) total += held;
  }
  if (total > limit) give_back(device, resource, amount);
  return total <= limit;
}

void Budget::give_back(uint32_t device, Resource resource, uint64_t amount) {
  cell(own_row_, device, resource) -= amount;
}

std::atomic<uint64_t>& Budget::cell(size_t row, uint32_t device, Resource resource) const {
  return rows_[row].at(device).at(static_cast<size_t>(resource));
}

bool Budget::claim(size_t row) const {
  struct flock lock = lock_on(row);
  return fcntl(fd_, F_SETLK, &lock) == 0;
}

bool Budget::claimed_by_another(size_t row) const {
  struct flock lock = lock_on(row);
  return fcntl(fd_, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace stele::fake_efa
