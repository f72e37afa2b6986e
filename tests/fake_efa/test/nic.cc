#include "tests/fake_efa/test/nic.h"

#include <infiniband/efadv.h>
#include <unistd.h>

#include <cstdlib>
#include <stdexcept>

namespace stele::fake_efa {
namespace {

constexpr uint32_t kTestQkey = 0x1234;

void must(bool done, const char* what) {
  if (!done) throw std::runtime_error(what);
}

}  // namespace

Nic::Nic(char fill, Variables settings, Shape chosen) : shape(chosen), memory(kBytes, fill) {
  for (const auto& [name, value] : settings) {
    setenv(("STELE_FAKE_EFA_" + name).c_str(), value.c_str(), 1);
  }
  ibv_device** devices = ibv_get_device_list(nullptr);
  context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  for (const auto& [name, value] : settings) unsetenv(("STELE_FAKE_EFA_" + name).c_str());

  domain = ibv_alloc_pd(context);
  channel = ibv_create_comp_channel(context);
  const auto completions = static_cast<int>(shape.completions);
  queue = ibv_create_cq(context, completions, nullptr, channel, 0);
  if (queue == nullptr) queue = ibv_create_cq(context, completions, nullptr, nullptr, 0);
  const int writable = shape.writes ? IBV_ACCESS_REMOTE_WRITE : 0;
  must(add_region(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | writable) != nullptr,
       "ibv_reg_mr");
  create_queue_pair();
}

Nic::~Nic() {
  ibv_destroy_qp(queue_pair);
  close_handles();
  for (ibv_mr* region : regions) ibv_dereg_mr(region);
  ibv_destroy_cq(queue);
  ibv_destroy_comp_channel(channel);
  ibv_dealloc_pd(domain);
  ibv_close_device(context);
}

ibv_qp* Nic::make_queue_pair(void* driver, uint32_t bytes) const {
  ibv_qp_init_attr_ex attributes{.send_cq = queue,
                                 .recv_cq = queue,
                                 .cap = {.max_send_wr = kDepth,
                                         .max_recv_wr = shape.receives,
                                         .max_send_sge = 1,
                                         .max_recv_sge = 1},
                                 .qp_type = IBV_QPT_DRIVER,
                                 .sq_sig_all = 1,
                                 .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                 .pd = domain,
                                 .send_ops_flags = IBV_QP_EX_WITH_RDMA_READ};
  if (shape.writes) {
    attributes.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
  }
  return efadv_create_qp_ex(context, &attributes, static_cast<efadv_qp_init_attr*>(driver), bytes);
}

void Nic::create_queue_pair() {
  // An efadv_qp_init_attr with its flags, which older headers lack.
  struct {
    uint64_t comp_mask;
    uint32_t type;
    uint32_t flags;
  } srd{0, EFADV_QP_DRIVER_TYPE_SRD, shape.unsolicited ? 1U : 0U};
  queue_pair = make_queue_pair(&srd, sizeof(srd));
  must(queue_pair != nullptr, "efadv_create_qp_ex");

  const auto enter = [&](ibv_qp_state state, int fields) {
    ibv_qp_attr change{.qp_state = state,
                       .qkey = kTestQkey,
                       .port_num = 1,
                       .rnr_retry = shape.rnr_retry.value_or(0)};
    must(ibv_modify_qp(queue_pair, &change, IBV_QP_STATE | fields) == 0, "ibv_modify_qp");
  };
  enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  enter(IBV_QPS_RTR, 0);
  enter(IBV_QPS_RTS, IBV_QP_SQ_PSN | (shape.rnr_retry ? IBV_QP_RNR_RETRY : 0));
}

Contact Nic::contact() const {
  Contact contact{.queue_pair = queue_pair->qp_num,
                  .qkey = kTestQkey,
                  .key = regions[0]->rkey,
                  .address = reinterpret_cast<uint64_t>(memory.data())};
  must(ibv_query_gid(context, 1, 0, &contact.gid) == 0, "ibv_query_gid");
  return contact;
}

ibv_mr* Nic::add_region(int access) {
  ibv_mr* region = ibv_reg_mr(domain, memory.data(), kBytes, access);
  if (region != nullptr) regions.push_back(region);
  return region;
}

void Nic::close_region(ibv_mr* region) {
  std::erase(regions, region);
  ibv_dereg_mr(region);
}

ibv_ah* Nic::add_handle(const ibv_gid& peer) {
  ibv_ah_attr attributes{.grh = {.dgid = peer}, .is_global = 1, .port_num = 1};
  ibv_ah* handle = ibv_create_ah(domain, &attributes);
  if (handle != nullptr) handles_.push_back(handle);
  return handle;
}

void Nic::close_handles() {
  for (ibv_ah* handle : handles_) ibv_destroy_ah(handle);
  handles_.clear();
}

TestRead Nic::whole_read(const Contact& from) {
  return {from,
          add_handle(from.gid),
          {reinterpret_cast<uint64_t>(memory.data()), kBytes, regions[0]->lkey}};
}

TestWrite Nic::whole_write(const Contact& to) {
  const TestRead read = whole_read(to);
  return {to, read.handle, read.into, 0};
}

int Nic::post(const std::vector<TestRead>& reads) {
  ibv_qp_ex* poster = ibv_qp_to_qp_ex(queue_pair);
  ibv_wr_start(poster);
  for (const TestRead& read : reads) {
    poster->wr_id = read.id;
    ibv_wr_rdma_read(poster, read.from.key, read.from.address);
    ibv_wr_set_sge(poster, read.into.lkey, read.into.addr, read.into.length);
    ibv_wr_set_ud_addr(poster, read.handle, read.from.queue_pair, read.from.qkey);
  }
  return ibv_wr_complete(poster);
}

int Nic::post_writes(const std::vector<TestWrite>& writes) {
  ibv_qp_ex* poster = ibv_qp_to_qp_ex(queue_pair);
  ibv_wr_start(poster);
  for (const TestWrite& write : writes) {
    if (write.immediate) {
      ibv_wr_rdma_write_imm(poster, write.to.key, write.to.address, *write.immediate);
    } else {
      ibv_wr_rdma_write(poster, write.to.key, write.to.address);
    }
    ibv_wr_set_sge(poster, write.from.lkey, write.from.addr, write.from.length);
    ibv_wr_set_ud_addr(poster, write.handle, write.to.queue_pair, write.to.qkey);
  }
  return ibv_wr_complete(poster);
}

int Nic::post_receive(uint64_t id, int buffers) {
  ibv_sge buffer{reinterpret_cast<uint64_t>(memory.data()), 8, regions[0]->lkey};
  ibv_recv_wr receive{.wr_id = id, .sg_list = &buffer, .num_sge = buffers};
  ibv_recv_wr* refused = nullptr;
  return ibv_post_recv(queue_pair, &receive, &refused);
}

std::vector<ibv_wc> Nic::drain() const {
  std::vector<ibv_wc> completions;
  for (ibv_wc next{}; ibv_poll_cq(queue, 1, &next) == 1;) completions.push_back(next);
  return completions;
}

ibv_wc Nic::await() const {
  ibv_wc completion{};
  for (int polls = 0; ibv_poll_cq(queue, 1, &completion) == 0; ++polls) {
    must(polls < 60'000, "no completion");
    usleep(500);
  }
  return completion;
}

uint32_t Nic::status_of(const TestRead& read) {
  must(post({read}) == 0, "ibv_wr_complete");
  return await().vendor_err;
}

uint32_t Nic::status_of(const TestWrite& write) {
  must(post_writes({write}) == 0, "ibv_wr_complete");
  return await().vendor_err;
}

}  // namespace stele::fake_efa
