#include "server/access/save.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <system_error>

#include "common/acl/file.h"
#include "common/base/fd.h"
#include "server/config/users.h"

namespace stele::server {
namespace {

void require_success(bool succeeded, const char* what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

void write_and_sync(const Fd& file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(file.get(), text.data(), text.size());
    require_success(written > 0, "writing");
    text.remove_prefix(written);
  }
  require_success(fsync(file.get()) == 0, "syncing");
}

// The format has no quoting, so an empty name or a selector's pattern with a quote does not fit it.
void require_same_users(const acl::Users& users, const std::string& path) {
  const auto same = [](const acl::UserRef& ours, const acl::User& read) {
    return ours->name == read.name && ours->rights.size() == read.rights.size() &&
           ours->describe(acl::Wording::kExact) == read.describe(acl::Wording::kExact);
  };
  if (!std::ranges::equal(users.all(), read_acl_file(path, acl::NewChannels::kNone), same))
    throw std::runtime_error("a name or a pattern would not be read back as it is");
}

}  // namespace

void save_users(const acl::Users& users, const std::string& path) {
  const std::filesystem::path target =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  std::string temporary = target.string() + ".tmp-XXXXXX";
  const Fd file(mkostemp(temporary.data(), O_CLOEXEC));
  require_success(static_cast<bool>(file), "creating a file beside it");
  try {
    if (struct stat old{}; stat(target.c_str(), &old) == 0)
      require_success(fchmod(file.get(), old.st_mode & ACCESSPERMS) == 0, "setting permissions");
    write_and_sync(file, acl::format_users(users));
    require_same_users(users, temporary);
    require_success(std::rename(temporary.c_str(), target.c_str()) == 0, "renaming");
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
  const Fd folder(open(target.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  require_success(folder && fsync(folder.get()) == 0, "syncing its folder");
}

}  // namespace stele::server
