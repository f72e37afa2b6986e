#include "tests/fake_efa/stats.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <charconv>
#include <cstring>

#include "tests/fake_efa/failure.h"

namespace stele::fake_efa {
namespace {

// A line is a name, spaces, and a number that ends at a fixed column.
constexpr size_t kNameColumns = 27;
constexpr size_t kNumberColumns = 20;
constexpr size_t kLineBytes = kNameColumns + kNumberColumns + 1;
constexpr size_t kStatsFileBytes = kLineBytes * Stats::kCounters;

std::string counter_name(size_t counter) {
  constexpr std::array<const char*, Stats::kReadsOfDevice> kNames = {"reads",
                                                                     "read_bytes",
                                                                     "failed_reads",
                                                                     "doorbells",
                                                                     "writes",
                                                                     "write_bytes",
                                                                     "failed_writes",
                                                                     "write_doorbells",
                                                                     "duplicate_writes",
                                                                     "receiver_not_ready",
                                                                     "sends",
                                                                     "address_handles",
                                                                     "registered_bytes",
                                                                     "remotely_writable_bytes",
                                                                     "queue_pairs",
                                                                     "low_latency_queue_pairs"};
  if (counter < kNames.size()) return kNames.at(counter);
  return "reads_fake_efa" + std::to_string(counter - kNames.size());
}

}  // namespace

void Stats::publish(const std::string& path) {
  if (path.empty() || path == path_) return;
  path_ = path;
  const std::string pid = std::to_string(getpid());
  std::string target = path;
  if (const size_t at = target.find("%p"); at != std::string::npos) target.replace(at, 2, pid);

  // The file appears whole, and a process that still maps an older one at this path is unharmed.
  const std::string draft = target + ".new" + pid;
  const auto require = [&](bool done) {
    if (!done) cannot_start("cannot write counters to " + target + ": " + std::strerror(errno));
  };
  const int fd = open(draft.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
  require(fd >= 0 && ftruncate(fd, kStatsFileBytes) == 0);
  void* mapping = mmap(nullptr, kStatsFileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  require(mapping != MAP_FAILED);
  close(fd);
  if (text_ != nullptr) munmap(text_, kStatsFileBytes);
  text_ = static_cast<char*>(mapping);

  for (size_t counter = 0; counter < kCounters; ++counter) {
    std::string line = counter_name(counter);
    line.resize(kLineBytes - 1, ' ');
    line += '\n';
    line.copy(text_ + counter * kLineBytes, kLineBytes);
    print(counter);
  }
  require(std::rename(draft.c_str(), target.c_str()) == 0);
}

void Stats::add(size_t counter, int64_t amount) {
  values_.at(counter) += static_cast<uint64_t>(amount);
  if (text_ != nullptr) print(counter);
}

void Stats::print(size_t counter) {
  std::array<char, 2 * kNumberColumns> padded{};
  padded.fill(' ');
  const char* end =
      std::to_chars(padded.begin() + kNumberColumns, padded.end(), values_.at(counter)).ptr;
  std::memcpy(text_ + counter * kLineBytes + kNameColumns, end - kNumberColumns, kNumberColumns);
}

}  // namespace stele::fake_efa
