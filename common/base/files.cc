#include "common/base/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <system_error>

#include "common/base/startup.h"

namespace stele {
namespace {

namespace fs = std::filesystem;

// The disk takes the file as it is written, and its pages are then dropped. So the kernel never
// holds much of it, and the last sync is short.
constexpr uint64_t kFlushBytes = uint64_t{8} << 20;

void remove_leftovers(const fs::path& folder, const std::string& prefix) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (!entry.path().filename().string().starts_with(prefix)) continue;
    const Fd file(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (file && flock(file.get(), LOCK_EX | LOCK_NB) == 0) unlink(entry.path().c_str());
  }
}

}  // namespace

void fail_file_call(std::string_view action, const fs::path& path) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(),
                          fmt::format("cannot {} {}", action, path.string()));
}

Fd open_folder_of(const fs::path& file) {
  const fs::path folder = file.parent_path();
  return Fd(check_file_call(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                            "open the folder", folder));
}

ReplacementFile::ReplacementFile(fs::path target, mode_t mode) : target_(std::move(target)) {
  struct stat old {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces) mode = old.st_mode & ACCESSPERMS;
  const std::string prefix = target_.filename().string() + ".unfinished-";
  remove_leftovers(target_.parent_path(), prefix);
  temporary_ = target_.parent_path() / fmt::format("{}{:016x}", prefix, random_seed());
  fd_ = Fd(check_file_call(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode),
                           "create", temporary_));
  flock(fd_.get(), LOCK_EX | LOCK_NB);
  if (replaces) fchmod(fd_.get(), mode);
}

ReplacementFile::~ReplacementFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void ReplacementFile::write(std::string_view bytes) {
  written_bytes_ += bytes.size();
  while (!bytes.empty()) {
    bytes.remove_prefix(
        check_file_call(::write(fd_.get(), bytes.data(), bytes.size()), "write", temporary_));
  }
  if (written_bytes_ - flushed_bytes_ < kFlushBytes) return;
  check_file_call(
      sync_file_range(fd_.get(), 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE),
      "write", temporary_);
  if (flushed_bytes_ > 0)
    posix_fadvise(fd_.get(), 0, static_cast<off_t>(flushed_bytes_), POSIX_FADV_DONTNEED);
  flushed_bytes_ = written_bytes_;
}

void ReplacementFile::commit() {
  check_file_call(fsync(fd_.get()), "sync", temporary_);
  check_file_call(rename(temporary_.c_str(), target_.c_str()), "replace", target_);
  temporary_.clear();
  check_file_call(fsync(open_folder_of(target_).get()), "sync the folder of", target_);
}

}  // namespace stele
