// The checks of writes over a fabric. TCP can carry them all, so none of these fails.
#pragma once

#include <string>
#include <vector>

#include "rdma/devices.h"
#include "tools/doctor/options.h"
#include "tools/doctor/report.h"
#include "tools/doctor/session.h"

namespace stele::doctor {

// One for each device, and one for each of `fabrics`, which are the findings on reads.
std::vector<Finding> examine_writes(const std::vector<rdma::Device>& devices,
                                    const std::vector<Finding>& fabrics, const Options& options);

// Opens a stream as a proxy with --fabric-writes yes does, and greets the server over it. `known`
// is a session with that server.
Finding examine_stream(const Session& known, const Options& options);

}  // namespace stele::doctor
