#include "rdma/local/dispenser.h"
#include "rdma/local/local.h"
#include "rdma/wire.h"

namespace stele::rdma::local {
namespace {

class LocalAdmission final : public Admission {
 public:
  LocalAdmission(Dispenser& dispenser, int file)
      : dispenser_(dispenser), ticket_(dispenser.issue(file)) {}
  ~LocalAdmission() override { dispenser_.withdraw(ticket_); }

  std::string ticket() const override { return to_wire(kName, ticket_); }

 private:
  Dispenser& dispenser_;
  Ticket ticket_;
};

class LocalExporter final : public Exporter {
 public:
  explicit LocalExporter(int sealed_file) : file_(sealed_file) {}

  std::string_view name() const override { return kName; }
  int wait_fd() const override { return watched_.get(); }
  int64_t progress() override { return dispenser_.progress(); }

  std::unique_ptr<Admission> admit(std::string_view /*reader_address*/) override {
    return std::make_unique<LocalAdmission>(dispenser_, file_);
  }

 private:
  int file_;
  FdSet watched_;
  Dispenser dispenser_{SOCK_SEQPACKET, watched_};
};

}  // namespace

std::unique_ptr<Exporter> export_file(int sealed_file) {
  return std::make_unique<LocalExporter>(sealed_file);
}

}  // namespace stele::rdma::local
