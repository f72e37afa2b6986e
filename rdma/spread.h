// One fabric on several NICs, as one exporter.
#pragma once

#include <memory>
#include <vector>

#include "rdma/transport.h"

namespace stele::rdma {

// Readers are admitted to each NIC in turn, so one that cannot reach its NIC gets another when it
// attaches again. `exporters` is not empty, and all have the same name.
std::unique_ptr<Exporter> spread_over(std::vector<std::unique_ptr<Exporter>> exporters);

}  // namespace stele::rdma
