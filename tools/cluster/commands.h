#pragma once

#include "tools/cluster/options.h"

namespace stele::cluster::tool {

// Prints as it goes, and returns the exit status. Throws Failure, and RecordError.
int run_command(const Options& options);

}  // namespace stele::cluster::tool
