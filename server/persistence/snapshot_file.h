// The snapshot on disk. Every call blocks, and throws an exception that names the file and the
// cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/fd.h"

namespace stele::server {

// That its folder may be written to.
void check_replaceable(const std::filesystem::path& path);

class InputFile {
 public:
  // Nothing if the folder is there and the file is not.
  static std::optional<InputFile> open(const std::filesystem::path& path);

  uint64_t size() const { return size_; }
  // The next bytes, which last until the next call. Empty at the end.
  std::string_view read(size_t max_bytes);

 private:
  Fd fd_;
  uint64_t size_ = 0;
  std::string buffer_;
};

// Tells other processes that this one has the file for its snapshot. It leaves nothing on disk.
class FileClaim {
 public:
  explicit FileClaim(const std::filesystem::path& path);

  bool shared() const;

 private:
  Fd folder_;
  int64_t place_;  // of a lock on the folder
};

}  // namespace stele::server
