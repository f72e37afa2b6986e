#include "rdma/ofi/domain.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "rdma/backends.h"
#include "rdma/diagnosis.h"
#include "rdma/system.h"

namespace stele::rdma::ofi {
namespace {

Owned<fi_info> duplicate_info(const fi_info* info) {
  Owned<fi_info> copy(library().dupinfo(info));
  if (!copy) throw std::bad_alloc();
  return copy;
}

Owned<fi_info> query_provider(const fi_info& hints) {
  const SignalGuard guard;
  fi_info* found = nullptr;
  library().getinfo(library().api_version, nullptr, nullptr, 0, &hints, &found);
  return Owned<fi_info>(found);
}

}  // namespace

std::vector<Offer> find_offers(const char* provider, fi_ep_type type, Use use, const char* fabric) {
  const Owned<fi_info> hints = duplicate_info(nullptr);
  const bool writes = use == Use::kWrites;
  hints->caps = FI_MSG | FI_RMA | (writes ? FI_WRITE | FI_REMOTE_WRITE : FI_READ | FI_REMOTE_READ);
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | (writes ? FI_RX_CQ_DATA : 0);
  hints->ep_attr->type = type;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup(provider);
  if (fabric != nullptr) hints->fabric_attr->name = strdup(fabric);

  Owned<fi_info> found = query_provider(*hints);
  if (!found && !writes) {
    // On some devices a provider demands this promise about writes even of users who only read.
    hints->mode |= FI_RX_CQ_DATA;
    found = query_provider(*hints);
  }
  std::vector<Offer> offers;
  for (const fi_info* info = found.get(); info != nullptr; info = info->next) {
    // Old versions ignore the fabric's name, and any may add providers layered over this one.
    if (std::strcmp(info->fabric_attr->prov_name, provider) != 0) continue;
    if (fabric != nullptr && std::strcmp(info->fabric_attr->name, fabric) != 0) continue;
    offers.emplace_back(duplicate_info(info));
  }
  return offers;
}

Owned<fi_info> copy_info(const fi_info& info) { return duplicate_info(&info); }

Domain::Domain(Offer offer) : Domain(std::move(offer), nullptr) {}

Domain::Domain(Offer offer, std::shared_ptr<fid_fabric> fabric)
    : offer_(std::move(offer)), fabric_(std::move(fabric)) {
  if (!fabric_) {
    fabric_ = opened<fid_fabric>("open the fabric", [&](fid_fabric** out) {
      return library().fabric(offer_->fabric_attr, out, nullptr);
    });
  }
  domain_ = opened<fid_domain>("open the domain", [&](fid_domain** out) {
    return fi_domain(fabric_.get(), offer_.get(), out, nullptr);
  });
}

uint32_t Domain::queue_depth() const {
  return static_cast<uint32_t>(std::min<size_t>(offer_->tx_attr->size, kMaxQueueDepth));
}

Owned<fid_mr> Domain::register_memory(std::span<char> memory, uint64_t access) const {
  // Providers that choose their own keys ignore this one.
  const uint64_t key = random_u64() & 0x7fff'ffff;
  fid_mr* mr = nullptr;
  const int result =
      fi_mr_reg(get(), memory.data(), memory.size(), access, 0, key, 0, &mr, nullptr);
  if (result != 0) throw Error(explain_registration(memory.size(), -result));
  return Owned<fid_mr>(mr);
}

Region Domain::region(std::span<char> memory, fid_mr* mr) const {
  const bool by_address = (offer_->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
  return {.base = by_address ? reinterpret_cast<uintptr_t>(memory.data()) : 0,
          .bytes = memory.size(),
          .key = fi_mr_key(mr)};
}

Owned<fid_cq> Domain::open_completion_queue(bool waitable, Use use) const {
  // EFA does not guard against overrun, and verbs wants room for both of an endpoint's queues.
  fi_cq_attr attributes{.size = offer_->tx_attr->size + offer_->rx_attr->size,
                        .format = use == Use::kReads ? FI_CQ_FORMAT_CONTEXT : FI_CQ_FORMAT_DATA,
                        .wait_obj = FI_WAIT_FD};
  fid_cq* cq = nullptr;
  if (!waitable || fi_cq_open(get(), &attributes, &cq, nullptr) != 0) {
    attributes.wait_obj = FI_WAIT_NONE;
    check(fi_cq_open(get(), &attributes, &cq, nullptr), "open a completion queue");
  }
  return Owned<fid_cq>(cq);
}

Owned<fid_av> Domain::open_address_vector() const {
  fi_av_attr attributes{.type = FI_AV_TABLE};
  return opened<fid_av>("open an address vector",
                        [&](fid_av** out) { return fi_av_open(get(), &attributes, out, nullptr); });
}

Owned<fid_eq> Domain::open_event_queue() const {
  fi_eq_attr attributes{.wait_obj = FI_WAIT_FD};
  return opened<fid_eq>("open an event queue", [&](fid_eq** out) {
    return fi_eq_open(fabric(), &attributes, out, nullptr);
  });
}

Owned<fid_ep> Domain::open_endpoint(fi_info& info, fid_cq* cq, fid& peers) const {
  Owned<fid_ep> ep = opened<fid_ep>(
      "open an endpoint", [&](fid_ep** out) { return fi_endpoint(get(), &info, out, nullptr); });
  check(fi_ep_bind(ep.get(), &peers, 0), "bind an endpoint");
  check(fi_ep_bind(ep.get(), &cq->fid, FI_TRANSMIT | FI_RECV), "bind a completion queue");
  return ep;
}

bool Domain::prepare_wait(fid& queue) const {
  fid* queues = &queue;
  return fi_trywait(fabric(), &queues, 1) == FI_SUCCESS;
}

int wait_fd_of(fid& queue) {
  int fd = -1;
  return fi_control(&queue, FI_GETWAIT, &fd) == 0 ? fd : -1;
}

void serve(fid_cq* cq) {
  fi_cq_entry entry{};
  if (fi_cq_read(cq, &entry, 1) != -FI_EAVAIL) return;
  fi_cq_err_entry error{};
  fi_cq_readerr(cq, &error, 0);
}

}  // namespace stele::rdma::ofi
