// rdma-core, loaded at run time so that the programs also start on hosts without it, and so that a
// preloaded libfabric can bring its own copy.
#pragma once

#include <infiniband/efadv.h>
#include <infiniband/verbs.h>

#include <memory>
#include <string_view>

namespace stele::rdma::verbs {

// The calls that are not inline in the headers.
struct Library {
  decltype(&ibv_get_device_list) get_device_list;
  decltype(&ibv_free_device_list) free_device_list;
  decltype(&ibv_open_device) open_device;
  decltype(&ibv_close_device) close_device;
  decltype(&ibv_query_device) query_device;
  decltype(&ibv_query_gid) query_gid;
  decltype(&ibv_alloc_pd) alloc_pd;
  decltype(&ibv_dealloc_pd) dealloc_pd;
  decltype(&ibv_reg_mr) reg_mr;
  decltype(&ibv_dereg_mr) dereg_mr;
  decltype(&ibv_create_ah) create_ah;
  decltype(&ibv_destroy_ah) destroy_ah;
  decltype(&ibv_create_comp_channel) create_comp_channel;
  decltype(&ibv_destroy_comp_channel) destroy_comp_channel;
  decltype(&ibv_get_cq_event) get_cq_event;
  decltype(&ibv_ack_cq_events) ack_cq_events;
  decltype(&ibv_destroy_cq) destroy_cq;
  decltype(&ibv_modify_qp) modify_qp;
  decltype(&ibv_qp_to_qp_ex) qp_to_qp_ex;
  decltype(&ibv_destroy_qp) destroy_qp;
  // Null without libefa, in which case no EFA device is listed either.
  decltype(&efadv_query_device) efa_query_device;
  decltype(&efadv_create_qp_ex) efa_create_qp_ex;
};

// False if rdma-core is not installed. If true, library() may be called, from any thread.
bool available();
const Library& library();

struct Release {
  void operator()(ibv_device** list) const { library().free_device_list(list); }
  void operator()(ibv_context* context) const { library().close_device(context); }
  void operator()(ibv_pd* pd) const { library().dealloc_pd(pd); }
  void operator()(ibv_mr* mr) const { library().dereg_mr(mr); }
  void operator()(ibv_ah* ah) const { library().destroy_ah(ah); }
  void operator()(ibv_comp_channel* channel) const { library().destroy_comp_channel(channel); }
  void operator()(ibv_cq_ex* cq) const { library().destroy_cq(ibv_cq_ex_to_cq(cq)); }
  void operator()(ibv_qp* qp) const { library().destroy_qp(qp); }
};

template <typename Object>
using Owned = std::unique_ptr<Object, Release>;

// Throws Error.
Owned<ibv_context> open_device(std::string_view name);

}  // namespace stele::rdma::verbs
