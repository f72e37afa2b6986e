#include "server/persistence/snapshot_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/files.h"
#include "common/protocol/snapshot_transfer.h"

namespace stele::server {
namespace {

namespace fs = std::filesystem;

struct flock lock_at(int64_t place, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = place, .l_len = 1};
}

}  // namespace

void check_replaceable(const fs::path& path) {
  check_file_call(access(path.parent_path().c_str(), W_OK), "write to", path.parent_path());
}

std::optional<InputFile> InputFile::open(const fs::path& path) {
  const Fd folder = open_folder_of(path);
  const int fd = openat(folder.get(), path.filename().c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0 && errno == ENOENT) return std::nullopt;
  InputFile file;
  file.fd_ = Fd(check_file_call(fd, "open", path));
  struct stat status {};
  check_file_call(fstat(fd, &status), "examine", path);
  file.size_ = status.st_size;
  return file;
}

std::string_view InputFile::read(size_t max_bytes) {
  buffer_.resize(max_bytes);
  const ssize_t bytes = check_file_call(::read(fd_.get(), buffer_.data(), max_bytes), "read", "it");
  return {buffer_.data(), static_cast<size_t>(bytes)};
}

FileClaim::FileClaim(const fs::path& path)
    : folder_(open_folder_of(path)),
      place_(static_cast<int64_t>(protocol::crc64(path.filename().string()) >> 2)) {
  const struct flock lock = lock_at(place_, F_RDLCK);
  check_file_call(fcntl(folder_.get(), F_OFD_SETLK, &lock), "lock the folder of", path);
}

bool FileClaim::shared() const {
  struct flock lock = lock_at(place_, F_WRLCK);
  return fcntl(folder_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace stele::server
