// The few sysfs entries without which libfabric does not accept an EFA device.
#pragma once

#include <cstdint>
#include <string>

namespace stele::fake_efa {

// A private tree in the temporary directory, locked for as long as its process lives. Making one
// removes this user's trees that nobody has locked, so a killed process leaves nothing for long.
class Sysfs {
 public:
  // Also points SYSFS_PATH at the tree.
  Sysfs();
  Sysfs(const Sysfs&) = delete;
  Sysfs& operator=(const Sysfs&) = delete;

  // Returns the device's directory. May be repeated.
  std::string add_device(const std::string& name, uint32_t index) const;

  void remove() const;

 private:
  std::string root_;
};

}  // namespace stele::fake_efa
