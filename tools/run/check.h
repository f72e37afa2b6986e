#pragma once

#include <string>
#include <vector>

namespace stele::run {

// Says on standard error whether `command` can use the bypass, and if not, why. Returns whether
// nothing rules it out. Standard output is left to the command.
bool check(const std::vector<std::string>& command);

}  // namespace stele::run
