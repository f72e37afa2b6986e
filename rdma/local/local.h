// The `local` fabric: a reader on the server's host maps the arena and copies from it, and a
// writer shares its rings with the server.
#pragma once

#include <memory>

#include "rdma/transport.h"
#include "rdma/write_port.h"

namespace stele::rdma::local {

// `sealed_file` comes from map_sealed() and must outlive the exporter.
std::unique_ptr<Exporter> export_file(int sealed_file);

std::unique_ptr<Endpoint> open_endpoint();

std::unique_ptr<WritePort> open_write_port(bool accepts, size_t max_pairs);

}  // namespace stele::rdma::local
