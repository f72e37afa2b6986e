// The checks against a running server.
#pragma once

#include <vector>

#include "tools/doctor/options.h"
#include "tools/doctor/report.h"

namespace stele::doctor {

// Attaches over each fabric that Options::server offers, or only Options::fabric, and times reads.
// Then tries a stream for writes.
std::vector<Finding> examine_server(const Options& options);

}  // namespace stele::doctor
