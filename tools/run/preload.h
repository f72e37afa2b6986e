// Puts the library into the environment that the command inherits.
#pragma once

#include <string>

namespace stele::run {

// ../lib/stele/libstele-preload.so from this program's own file. Throws std::runtime_error if it
// cannot be read, or if LD_PRELOAD cannot name it.
std::string find_library();

// Appends to LD_PRELOAD, unless the library is there already.
void add_to_preload(const std::string& library);

}  // namespace stele::run
