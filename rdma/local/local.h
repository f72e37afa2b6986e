// The `local` fabric: a reader on the server's host maps the arena and copies from it.
#pragma once

#include <memory>

#include "rdma/transport.h"

namespace stele::rdma::local {

// `sealed_file` comes from map_sealed() and must outlive the exporter.
std::unique_ptr<Exporter> export_file(int sealed_file);

std::unique_ptr<Endpoint> open_endpoint();

}  // namespace stele::rdma::local
