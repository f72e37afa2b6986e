#include "rdma/spread.h"

#include <algorithm>

#include "rdma/system.h"

namespace stele::rdma {
namespace {

class SpreadExporter final : public Exporter {
 public:
  explicit SpreadExporter(std::vector<std::unique_ptr<Exporter>> exporters)
      : exporters_(std::move(exporters)) {
    for (const auto& exporter : exporters_) {
      if (exporter->wait_fd() >= 0) watched_.add(exporter->wait_fd());
    }
  }

  std::string_view name() const override { return exporters_.front()->name(); }
  int wait_fd() const override { return watched_.get(); }

  std::unique_ptr<Admission> admit(std::string_view reader_address) override {
    return exporters_[admissions_++ % exporters_.size()]->admit(reader_address);
  }

  int64_t progress() override {
    int64_t sleep_ns = kUntilReadable;
    for (const auto& exporter : exporters_) sleep_ns = std::min(sleep_ns, exporter->progress());
    return sleep_ns;
  }

 private:
  std::vector<std::unique_ptr<Exporter>> exporters_;
  FdSet watched_;
  size_t admissions_ = 0;
};

}  // namespace

std::unique_ptr<Exporter> spread_over(std::vector<std::unique_ptr<Exporter>> exporters) {
  if (exporters.size() == 1) return std::move(exporters.front());
  return std::make_unique<SpreadExporter>(std::move(exporters));
}

}  // namespace stele::rdma
