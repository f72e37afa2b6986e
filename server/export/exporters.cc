#include "server/export/exporters.h"

namespace stele::server {

Offers::Offers(net::Loop& loop, std::span<const std::unique_ptr<rdma::Exporter>> exporters)
    : offers_(exporters.size()) {
  for (size_t i = 0; i < offers_.size(); ++i) {
    Offer& offer = offers_[i];
    const auto progress = [&offer] { offer.progress(); };
    offer.exporter = exporters[i].get();
    offer.timer = loop.timer(progress);
    offer.timer->start(0);
    if (const int fd = offer.exporter->wait_fd(); fd >= 0) offer.watch = loop.watch(fd, progress);
  }
}

std::vector<std::string> Offers::names() const {
  std::vector<std::string> names;
  names.reserve(offers_.size());
  for (const Offer& offer : offers_) names.emplace_back(offer.exporter->name());
  return names;
}

std::unique_ptr<rdma::Admission> Offers::admit(std::string_view fabric,
                                               std::string_view reader_address) {
  for (const Offer& offer : offers_) {
    if (offer.exporter->name() != fabric) continue;
    offer.timer->start(0);
    return offer.exporter->admit(reader_address);
  }
  throw rdma::Error("this server does not offer that fabric");
}

void Offers::Offer::progress() const {
  const int64_t sleep_ns = exporter->progress();
  sleep_ns == rdma::kUntilReadable ? timer->cancel() : timer->start(sleep_ns);
}

}  // namespace stele::server
