// The checks that need no server.
#pragma once

#include "tools/doctor/options.h"
#include "tools/doctor/report.h"

namespace stele::doctor {

// Fills in all but Report::server. Each fabric is judged by a read from this process's own memory.
void examine_host(const Options& options, Report& report);

}  // namespace stele::doctor
