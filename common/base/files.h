// Files on disk. Every call blocks, and throws a std::system_error that names the file.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "common/base/fd.h"

namespace stele {

// With errno's cause. `action` follows "cannot".
[[noreturn]] void fail_file_call(std::string_view action, const std::filesystem::path& path);

// Passes on a system call's result, unless that is negative.
template <typename Result>
Result check_file_call(Result result, std::string_view action, const std::filesystem::path& path) {
  if (result < 0) fail_file_call(action, path);
  return result;
}

Fd open_folder_of(const std::filesystem::path& file);

// Takes the place of a file at commit(), and until then is a temporary one beside it. A crash at
// any moment leaves one of the two whole.
class ReplacementFile {
 public:
  // It gets the old file's permissions or, if there is none, what the umask leaves of `mode`. What
  // earlier crashes have left is removed.
  ReplacementFile(std::filesystem::path target, mode_t mode);
  ~ReplacementFile();

  const std::filesystem::path& temporary() const { return temporary_; }
  void write(std::string_view bytes);
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  Fd fd_;  // locked, which tells others that the file is no leftover
  uint64_t written_bytes_ = 0;
  uint64_t flushed_bytes_ = 0;
};

}  // namespace stele
