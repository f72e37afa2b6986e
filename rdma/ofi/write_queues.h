// The libfabric data path of writes, for every provider: a pair's registrations, posting from them,
// and the receives that immediates use up.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "rdma/ofi/domain.h"
#include "rdma/write_device.h"

namespace stele::rdma::ofi {

struct WriteTarget {
  fid_ep* ep = nullptr;
  fi_addr_t address = FI_ADDR_UNSPEC;
  Region inbox{};
  uint32_t immediate = 0;        // to be joined with each signal
  bool defers_doorbell = false;  // the provider honours FI_MORE
};

class RegisteredRings {
 public:
  RegisteredRings(const Domain& domain, RingMemory rings);

  // How the peer addresses it.
  const Region& inbox() const { return inbox_; }
  WriteLink::Posted post(const WriteTarget& to, std::span<WriteRequest* const> requests) const;

 private:
  std::span<char> outbox_;
  Owned<fid_mr> inbox_mr_;
  Owned<fid_mr> outbox_mr_;
  Region inbox_;
};

// Keeps one endpoint's receive queue full, and reads its completions. It must outlive the endpoint.
class CompletionReader {
 public:
  class Listener {
   public:
    virtual void on_immediate(uint32_t immediate, WriteEvents& events) = 0;
    virtual void on_write_error(const fi_cq_err_entry& error, WriteEvents& events) = 0;
    // Returns whether to post it again.
    virtual bool on_receive_error(const fi_cq_err_entry& error, WriteEvents& events) = 0;
    virtual void on_receive_refused(WriteEvents& events) = 0;

   protected:
    ~Listener() = default;
  };

  // It has as many receives as the domain's offer says.
  CompletionReader(const Domain& domain, Listener& listener);

  // `ep` is enabled, and `cq` is of FI_CQ_FORMAT_DATA.
  void start(fid_ep* ep, fid_cq* cq);
  // Takes one batch or one error. False if there was neither, or it has not started.
  bool poll(WriteEvents& events);

 private:
  bool is_receive(const void* context) const;
  ssize_t post_receive(void* context);
  bool take_error(WriteEvents& events);

  Listener& listener_;
  std::array<char, kDiscardBytes> discard_{};
  Owned<fid_mr> discard_mr_;
  std::vector<fi_context2> receives_;
  fid_ep* ep_ = nullptr;
  fid_cq* cq_ = nullptr;
};

}  // namespace stele::rdma::ofi
