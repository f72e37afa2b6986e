#include "server/export/exporters.h"

namespace stele::server {

Exporters::Exporters(net::Loop& loop, std::span<const std::unique_ptr<rdma::Exporter>> exporters)
    : fabrics_(exporters.size()) {
  for (size_t i = 0; i < fabrics_.size(); ++i) {
    Fabric& fabric = fabrics_[i];
    const auto progress = [&fabric] { fabric.progress(); };
    fabric.exporter = exporters[i].get();
    fabric.timer = loop.timer(progress);
    fabric.timer->start(0);
    if (const int fd = fabric.exporter->wait_fd(); fd >= 0) fabric.watch = loop.watch(fd, progress);
  }
}

std::vector<std::string> Exporters::names() const {
  std::vector<std::string> names;
  names.reserve(fabrics_.size());
  for (const Fabric& fabric : fabrics_) names.emplace_back(fabric.exporter->name());
  return names;
}

std::unique_ptr<rdma::Admission> Exporters::admit(std::string_view name,
                                                  std::string_view reader_address) {
  for (const Fabric& fabric : fabrics_) {
    if (fabric.exporter->name() != name) continue;
    fabric.timer->start(0);
    return fabric.exporter->admit(reader_address);
  }
  throw rdma::Error("this server does not offer that fabric");
}

void Exporters::Fabric::progress() const {
  const int64_t sleep_ns = exporter->progress();
  sleep_ns == rdma::kUntilReadable ? timer->cancel() : timer->start(sleep_ns);
}

}  // namespace stele::server
