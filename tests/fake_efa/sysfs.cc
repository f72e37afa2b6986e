#include "tests/fake_efa/sysfs.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <span>

#include "tests/fake_efa/failure.h"

namespace stele::fake_efa {
namespace {

void require_made(bool made, const std::string& path) {
  if (!made && errno != EEXIST) cannot_start("cannot make " + path + ": " + std::strerror(errno));
}

void make_directory(const std::string& path) { require_made(mkdir(path.c_str(), 0700) == 0, path); }

void make_link(const std::string& target, const std::string& path) {
  require_made(symlink(target.c_str(), path.c_str()) == 0, path);
}

void remove_tree(const char* root) {
  const auto remove_entry = [](const char* path, const struct stat*, int, FTW*) {
    std::remove(path);
    return 0;
  };
  nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

// Returns the descriptor that holds the lock, or -1 if the tree is in use, gone, or not ours.
int lock_tree(const char* root) {
  const int fd = open(root, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (fd < 0) return -1;
  struct stat status {};
  if (flock(fd, LOCK_EX | LOCK_NB) == 0 && lstat(root, &status) == 0 &&
      status.st_uid == geteuid()) {
    return fd;
  }
  close(fd);
  return -1;
}

void remove_abandoned_trees(const std::string& prefix) {
  glob_t found{};
  if (glob((prefix + "??????").c_str(), GLOB_NOSORT, nullptr, &found) == 0) {
    for (const char* root : std::span(found.gl_pathv, found.gl_pathc)) {
      const int fd = lock_tree(root);
      if (fd < 0) continue;
      remove_tree(root);
      close(fd);
    }
  }
  globfree(&found);
}

// The lock's descriptor stays open until the process ends.
std::string make_locked_tree(const std::string& prefix) {
  // Another process may take a new directory for an abandoned one before it is locked.
  for (int attempt = 0; attempt < 100; ++attempt) {
    std::string root = prefix + "XXXXXX";
    require_made(mkdtemp(root.data()) != nullptr, prefix + "XXXXXX");
    if (lock_tree(root.c_str()) >= 0) return root;
    rmdir(root.c_str());
  }
  cannot_start("cannot lock " + prefix + "XXXXXX; set TMPDIR to a local file system");
}

}  // namespace

Sysfs::Sysfs() {
  const char* temporary = std::getenv("TMPDIR");
  const std::string prefix =
      std::string(temporary != nullptr && *temporary == '/' ? temporary : "/tmp") +
      "/stele-fake-efa-sysfs.";
  remove_abandoned_trees(prefix);
  root_ = make_locked_tree(prefix);

  for (const char* name : {"/class", "/class/infiniband", "/class/infiniband_verbs", "/efa"}) {
    make_directory(root_ + name);
  }
  const std::string version_path = root_ + "/class/infiniband_verbs/abi_version";
  const int fd = open(version_path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  require_made(fd >= 0 && write(fd, "6\n", 2) == 2, version_path);
  close(fd);
  setenv("SYSFS_PATH", root_.c_str(), 1);
}

std::string Sysfs::add_device(const std::string& name, uint32_t index) const {
  std::array<char, 24> pci_name{};
  std::snprintf(pci_name.data(), pci_name.size(), "/0000:%02x:00.0", 0xe0 + index);
  const std::string pci = root_ + pci_name.data();
  std::string device = root_ + "/class/infiniband/" + name;
  make_directory(pci);
  make_link(root_ + "/efa", pci + "/driver");
  make_directory(device);
  make_link(pci, device + "/device");
  return device;
}

void Sysfs::remove() const { remove_tree(root_.c_str()); }

}  // namespace stele::fake_efa
