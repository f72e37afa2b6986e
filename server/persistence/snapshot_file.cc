#include "server/persistence/snapshot_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <system_error>

#include "common/base/startup.h"
#include "common/protocol/snapshot_transfer.h"

namespace stele::server {
namespace {

namespace fs = std::filesystem;

// The disk takes the file as it is written, and its pages are then dropped. So the kernel never
// holds much of it, and the last sync is short.
constexpr uint64_t kFlushBytes = uint64_t{8} << 20;

template <typename Result>
Result checked(Result result, std::string_view action, const fs::path& path) {
  if (result >= 0) return result;
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(),
                          fmt::format("cannot {} {}", action, path.string()));
}

Fd open_folder_of(const fs::path& file) {
  const fs::path folder = file.parent_path();
  return Fd(
      checked(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open the folder", folder));
}

void remove_leftovers(const fs::path& folder, const std::string& prefix) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with(prefix)) continue;
    const Fd file(open(entry.path().c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK));
    if (file && flock(file.get(), LOCK_EX | LOCK_NB) == 0) unlink(entry.path().c_str());
  }
}

struct flock lock_at(int64_t place, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = place, .l_len = 1};
}

}  // namespace

fs::path snapshot_path(const SnapshotConfig& config) {
  return fs::absolute(fs::path(config.folder) /
                      (config.file_name.empty() ? "dump.rdb" : config.file_name));
}

void check_replaceable(const fs::path& path) {
  checked(access(path.parent_path().c_str(), W_OK), "write to", path.parent_path());
}

std::optional<InputFile> InputFile::open(const fs::path& path) {
  const Fd folder = open_folder_of(path);
  const int fd = openat(folder.get(), path.filename().c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0 && errno == ENOENT) return std::nullopt;
  InputFile file;
  file.fd_ = Fd(checked(fd, "open", path));
  struct stat status {};
  checked(fstat(fd, &status), "examine", path);
  file.size_ = status.st_size;
  return file;
}

std::string_view InputFile::read(size_t max_bytes) {
  buffer_.resize(max_bytes);
  const ssize_t bytes = checked(::read(fd_.get(), buffer_.data(), max_bytes), "read", "it");
  return {buffer_.data(), static_cast<size_t>(bytes)};
}

ReplacementFile::ReplacementFile(fs::path target) : target_(std::move(target)) {
  const std::string prefix = target_.filename().string() + ".unfinished-";
  temporary_ = target_.parent_path() / fmt::format("{}{:016x}", prefix, random_seed());
  fd_ = Fd(checked(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
                   "create", temporary_));
  if (flock(fd_.get(), LOCK_EX | LOCK_NB) == 0) remove_leftovers(target_.parent_path(), prefix);
}

ReplacementFile::~ReplacementFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void ReplacementFile::write(std::string_view bytes) {
  written_bytes_ += bytes.size();
  while (!bytes.empty()) {
    bytes.remove_prefix(
        checked(::write(fd_.get(), bytes.data(), bytes.size()), "write", temporary_));
  }
  if (written_bytes_ - flushed_bytes_ < kFlushBytes) return;
  checked(sync_file_range(fd_.get(), 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE),
          "write", temporary_);
  if (flushed_bytes_ > 0)
    posix_fadvise(fd_.get(), 0, static_cast<off_t>(flushed_bytes_), POSIX_FADV_DONTNEED);
  flushed_bytes_ = written_bytes_;
}

void ReplacementFile::commit() {
  checked(fsync(fd_.get()), "sync", temporary_);
  checked(rename(temporary_.c_str(), target_.c_str()), "replace", target_);
  temporary_.clear();
  checked(fsync(open_folder_of(target_).get()), "sync the folder of", target_);
}

FileClaim::FileClaim(const fs::path& path)
    : folder_(open_folder_of(path)),
      place_(static_cast<int64_t>(protocol::crc64(path.filename().string()) >> 2)) {
  const struct flock lock = lock_at(place_, F_RDLCK);
  checked(fcntl(folder_.get(), F_OFD_SETLK, &lock), "lock the folder of", path);
}

bool FileClaim::shared() const {
  struct flock lock = lock_at(place_, F_WRLCK);
  return fcntl(folder_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace stele::server
