#include "tests/fake_efa/segment.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <ctime>
#include <string>
#include <string_view>

#include "tests/fake_efa/failure.h"

namespace stele::fake_efa {
namespace {

// Builds whose segments differ in size do not recognise each other.
std::string segment_name() { return "stele-fake-efa." + std::to_string(sizeof(Segment)) + "."; }

Segment* map_segment_file(int fd) {
  void* mapping = mmap(nullptr, sizeof(Segment), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return mapping != MAP_FAILED ? static_cast<Segment*>(mapping) : nullptr;
}

}  // namespace

bool QueuePairEntry::take_receive(uint32_t incarnation) {
  uint64_t seen = receives;
  while (seen >> 32 == incarnation && static_cast<uint32_t>(seen) > 0) {
    if (receives.compare_exchange_weak(seen, seen - 1)) return true;
  }
  return false;
}

void QueuePairEntry::clear() {
  domain = 0;
  blackhole = false;
  receives = uint64_t{incarnation() + 1} << 32;
}

uint64_t Segment::translate(KeyKind kind, uint32_t key, uint32_t domain, uint32_t access,
                            uint64_t address, uint64_t bytes) const {
  const RegionEntry& region = regions.at(key % kMaxRegions);
  const uint32_t remote_key = region.remote_key;
  const uint32_t expected = kind == KeyKind::kRemote ? remote_key : region.local_key.load();
  if (remote_key == 0 || key != expected) return 0;
  if (region.domain != domain || (region.access & access) != access) return 0;
  const uint64_t offset = address - region.device_address;
  if (offset > region.bytes || bytes > region.bytes - offset) return 0;
  const uint64_t host_address = region.host_address + offset;
  return region.remote_key == remote_key ? host_address : 0;
}

uint16_t Segment::find_address_handle(uint32_t domain, const Gid& peer) const {
  const uint32_t end = address_handles_end;
  for (uint32_t number = 0; number < end; ++number) {
    const AddressHandleEntry& entry = address_handles.at(number);
    if (entry.domain == domain && entry.peer == peer.identity()) {
      return static_cast<uint16_t>(number);
    }
  }
  return kNoAddressHandle;
}

void Segment::ring() {
  ++bell;
  syscall(SYS_futex, &bell, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void Segment::wait(uint32_t seen, int64_t timeout_ns) {
  const timespec timeout{timeout_ns / 1'000'000'000, timeout_ns % 1'000'000'000};
  syscall(SYS_futex, &bell, FUTEX_WAIT, seen, &timeout, nullptr, 0);
}

Segment& create_segment(Gid& gid) {
  const int fd = memfd_create(segment_name().c_str(), MFD_CLOEXEC);
  Segment* segment =
      fd >= 0 && ftruncate(fd, sizeof(Segment)) == 0 ? map_segment_file(fd) : nullptr;
  if (segment == nullptr) {
    cannot_start(std::string("cannot make shared memory: ") + std::strerror(errno));
  }
  gid = {.pid = getpid(), .segment_fd = static_cast<uint32_t>(fd), .nonce = unpredictable_number()};
  segment->nonce = gid.nonce;
  segment->nonce_address = reinterpret_cast<uint64_t>(&segment->nonce);
  return *segment;
}

Segment* map_segment(const Gid& gid) {
  const std::string path =
      "/proc/" + std::to_string(gid.pid) + "/fd/" + std::to_string(gid.segment_fd);
  // Look before opening: the id may belong to another program by now.
  std::array<char, 64> link{};
  if (readlink(path.c_str(), link.data(), link.size() - 1) < 0) {
    return refuse(errno == ENOENT ? ESRCH : errno);
  }
  if (!std::string_view(link.data()).starts_with("/memfd:" + segment_name())) return refuse(ESRCH);

  const int fd = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (fd < 0) return refuse(errno == ENOENT ? ESRCH : errno);
  Segment* segment = lseek(fd, 0, SEEK_END) == sizeof(Segment) ? map_segment_file(fd) : nullptr;
  close(fd);
  if (segment != nullptr && segment->nonce == gid.nonce) return segment;
  unmap_segment(segment);
  return refuse(ESRCH);
}

void unmap_segment(Segment* segment) {
  if (segment != nullptr) munmap(segment, sizeof(Segment));
}

uint32_t unpredictable_number() {
  uint32_t number = 0;
  if (getrandom(&number, sizeof(number), 0) != sizeof(number)) cannot_start("getrandom failed");
  return number;
}

}  // namespace stele::fake_efa
