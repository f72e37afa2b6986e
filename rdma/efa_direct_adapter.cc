#include "rdma/efa_direct_adapter.h"

#include <cassert>

#include "rdma/efa_wire.h"

namespace stele::rdma {
namespace {

class AdaptedAdmission final : public Admission {
 public:
  explicit AdaptedAdmission(std::unique_ptr<Admission> srd) : srd_(std::move(srd)) {}

  std::string ticket() const override {
    const auto [server, arena] = from_wire<srd::Ticket>(srd::kName, "ticket", srd_->ticket());
    // The device's queue pair numbers have 16 bits.
    const ofi::EfaName name{.gid = server.gid,
                            .qp_number = static_cast<uint16_t>(server.qp_number),
                            .qkey = server.qkey};
    return to_wire(ofi::kEfaDirect, ofi::EfaTicket{{.name = name}, arena});
  }

 private:
  std::unique_ptr<Admission> srd_;
};

class EfaDirectAdapter final : public Exporter {
 public:
  explicit EfaDirectAdapter(Exporter& srd) : srd_(srd) {}

  std::string_view name() const override { return ofi::kEfaDirect; }
  int64_t progress() override { return kUntilReadable; }
  int wait_fd() const override { return -1; }

  std::unique_ptr<Admission> admit(std::string_view reader_address) override {
    const ofi::EfaName reader = from_wire<ofi::EfaAddress>(name(), "address", reader_address).name;
    const srd::Address address{reader.gid, reader.qp_number, reader.qkey};
    return std::make_unique<AdaptedAdmission>(srd_.admit(to_wire(srd::kName, address)));
  }

 private:
  Exporter& srd_;
};

}  // namespace

std::unique_ptr<Exporter> adapt_to_efa_direct(Exporter& srd) {
  assert(srd.name() == srd::kName);
  return std::make_unique<EfaDirectAdapter>(srd);
}

}  // namespace stele::rdma
