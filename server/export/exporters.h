// The fabrics on which the server offers its arena, kept making progress on the loop.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/net/loop.h"
#include "rdma/transport.h"

namespace stele::server {

class Exporters {
 public:
  // The exporters must outlive it.
  Exporters(net::Loop& loop, std::span<const std::unique_ptr<rdma::Exporter>> exporters);

  std::vector<std::string> names() const;
  // Throws rdma::Error.
  std::unique_ptr<rdma::Admission> admit(std::string_view name, std::string_view reader_address);

 private:
  struct Fabric {
    void progress() const;

    rdma::Exporter* exporter;
    std::unique_ptr<net::Timer> timer;
    std::unique_ptr<net::Operation> watch;
  };

  std::vector<Fabric> fabrics_;  // never resized, since callbacks point into it
};

}  // namespace stele::server
