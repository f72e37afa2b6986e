// Verbs that libfabric tries and can do without. Left out, they would resolve to rdma-core's, which
// would crash on the fake's objects. The labels avoid prototypes that differ between its versions.
#include "tests/fake_efa/failure.h"

namespace stele::fake_efa {

void* create_plain_queue_pair() __asm__("ibv_create_qp");
void* create_plain_queue_pair() { return refuse(EOPNOTSUPP); }

void* create_shared_receive_queue() __asm__("ibv_create_srq");
void* create_shared_receive_queue() { return refuse(EOPNOTSUPP); }

void* register_device_memory() __asm__("ibv_reg_dmabuf_mr");
void* register_device_memory() { return refuse(EOPNOTSUPP); }

int query_region() __asm__("efadv_query_mr");
int query_region() { return EOPNOTSUPP; }

// Without the last two, libfabric 2.3 and later use verbs instead of the hardware's rings.
int query_completion_ring() __asm__("efadv_query_cq");
int query_completion_ring() { return EOPNOTSUPP; }

int query_work_rings() __asm__("efadv_query_qp_wqs");
int query_work_rings() { return EOPNOTSUPP; }

}  // namespace stele::fake_efa
