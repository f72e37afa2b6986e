// Verbs that list, open and describe devices.
#include <infiniband/efadv.h>

#include <algorithm>
#include <cstring>

#include "tests/fake_efa/host.h"

#undef ibv_query_port

namespace stele::fake_efa {
namespace {

// EFADV_DEVICE_ATTR_CAPS_* bits, of which older headers lack the last two.
constexpr uint32_t kCanRead = 1 << 0;
constexpr uint32_t kCanRetryAndNameSender = 1 << 1 | 1 << 2;
constexpr uint32_t kCanWrite = 1 << 3;
constexpr uint32_t kCanReceiveUnsolicited = 1 << 4;

struct Generation {
  uint32_t part_id;
  uint32_t capability_bits;
};

Generation generation_of(const Settings& settings) {
  if (settings.capabilities == Capabilities::kNoRead) return {0xefa0, kCanRetryAndNameSender};
  if (settings.capabilities == Capabilities::kReadOnly) {
    return {0xefa1, kCanRetryAndNameSender | kCanRead};
  }
  return {0xefa2, kCanRetryAndNameSender | kCanRead | (settings.can_write() ? kCanWrite : 0) |
                      (settings.can_receive_unsolicited() ? kCanReceiveUnsolicited : 0)};
}

// The caller's headers may be older or newer than ours, and its struct shorter or longer.
template <typename Attributes>
void copy_out(const Attributes& attributes, void* into, size_t bytes) {
  std::memset(into, 0, bytes);
  std::memcpy(into, &attributes, std::min(bytes, sizeof(attributes)));
}

int describe_port(ibv_context* /*context*/, uint8_t port, ibv_port_attr* into, size_t bytes) {
  if (port != 1) return EINVAL;
  ibv_port_attr attributes{};
  attributes.state = IBV_PORT_ACTIVE;
  attributes.max_mtu = IBV_MTU_4096;
  attributes.active_mtu = IBV_MTU_4096;
  attributes.gid_tbl_len = 1;
  attributes.max_msg_sz = kMaxSendBytes;
  attributes.pkey_tbl_len = 1;
  attributes.max_vl_num = 1;
  attributes.active_width = 2;   // four lanes
  attributes.active_speed = 32;  // of 25 Gb/s
  attributes.phys_state = 5;     // link up
  attributes.link_layer = IBV_LINK_LAYER_UNSPECIFIED;
  copy_out(attributes, into, bytes);
  return 0;
}

Device& prepare_device(Host& host, uint32_t index) {
  Device& device = host.devices.at(index);
  if (device.name[0] != '\0') return device;
  const std::string name = "fake_efa" + std::to_string(index);
  const std::string path = host.sysfs.add_device(name, index);
  if (path.size() >= sizeof(device.ibdev_path)) cannot_start("TMPDIR is too long: " + path);
  device.index = index;
  device.node_type = IBV_NODE_UNSPECIFIED;
  device.transport_type = IBV_TRANSPORT_UNSPECIFIED;
  name.copy(device.name, sizeof(device.name) - 1);
  name.copy(device.dev_name, sizeof(device.dev_name) - 1);
  path.copy(device.dev_path, sizeof(device.dev_path) - 1);
  path.copy(device.ibdev_path, sizeof(device.ibdev_path) - 1);
  return device;
}

}  // namespace

extern "C" {

ibv_device** ibv_get_device_list(int* num_devices) {
  const uint32_t count = Settings::from_environment().devices;
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  auto** list = new ibv_device* [count + 1] {};
  for (uint32_t index = 0; index < count; ++index) list[index] = &prepare_device(host, index);
  if (num_devices != nullptr) *num_devices = static_cast<int>(count);
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

int ibv_get_device_index(ibv_device* device) {
  return static_cast<int>(static_cast<Device*>(device)->index);
}

__be64 ibv_get_device_guid(ibv_device* device) {
  return htobe64(1 + static_cast<Device*>(device)->index);
}

int ibv_fork_init() { return 0; }

ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

ibv_context* ibv_open_device(ibv_device* device) {
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  auto* context = new Context{};
  context->settings = Settings::from_environment();
  context->gid = host.gid;
  context->gid.device = static_cast<uint8_t>(static_cast<Device*>(device)->index);
  context->gid.zone = context->settings.zone;
  context->sz = sizeof(verbs_context);
  context->query_port = describe_port;
  context->context.device = device;
  context->context.cmd_fd = -1;
  context->context.async_fd = -1;
  // libfabric takes a single vector to mean that the device has no interrupts.
  context->context.num_comp_vectors = context->settings.notifications ? 2 : 1;
  context->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  install_completion_verbs(*context);
  install_posting_verbs(*context);
  host.stats.publish(context->settings.stats_path);
  return &context->context;
}

int ibv_close_device(ibv_context* context) {
  delete &Context::of(context);
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const Settings& settings = Context::of(context).settings;
  *device_attr = {};
  std::string("fake").copy(device_attr->fw_ver, sizeof(device_attr->fw_ver) - 1);
  device_attr->node_guid = ibv_get_device_guid(context->device);
  device_attr->max_mr_size = settings.max_region_bytes;
  device_attr->page_size_cap = ~uint64_t{4095};
  device_attr->vendor_id = 0x1d0f;
  device_attr->vendor_part_id = generation_of(settings).part_id;
  device_attr->max_qp = static_cast<int>(settings.max_queue_pairs);
  device_attr->max_qp_wr = static_cast<int>(std::min(settings.queue_depth, settings.max_receives));
  device_attr->max_sge = kMaxScatter;
  device_attr->max_sge_rd = 1;
  device_attr->max_cq = 512;
  device_attr->max_cqe = static_cast<int>(settings.max_completions);
  device_attr->max_mr = kMaxRegions;
  device_attr->max_pd = 256;
  device_attr->max_ah = static_cast<int>(settings.max_address_handles);
  device_attr->max_pkeys = 1;
  device_attr->phys_port_cnt = 1;
  return 0;
}

int efadv_query_device(ibv_context* ibvctx, efadv_device_attr* attr, uint32_t inlen) {
  if (inlen < offsetof(efadv_device_attr, inline_buf_size) + sizeof(uint16_t)) return EINVAL;
  const Settings& settings = Context::of(ibvctx).settings;
  efadv_device_attr attributes{};
  attributes.max_sq_wr = settings.queue_depth;
  attributes.max_rq_wr = settings.max_receives;
  attributes.max_sq_sge = kMaxScatter;
  attributes.max_rq_sge = kMaxScatter;
  attributes.inline_buf_size = kMaxInlineBytes;
  attributes.device_caps = generation_of(settings).capability_bits;
  attributes.max_rdma_size = (attributes.device_caps & kCanRead) != 0 ? settings.max_read_bytes : 0;
  copy_out(attributes, attr, inlen);
  return 0;
}

int efadv_query_ah(ibv_ah* ibvah, efadv_ah_attr* attr, uint32_t inlen) {
  copy_out(efadv_ah_attr{.ahn = static_cast<uint16_t>(ibvah->handle)}, attr, inlen);
  return 0;
}

int ibv_query_port(ibv_context* context, uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  return describe_port(context, port_num, reinterpret_cast<ibv_port_attr*>(port_attr),
                       offsetof(ibv_port_attr, flags));
}

int ibv_query_gid(ibv_context* context, uint8_t port_num, int index, ibv_gid* gid) {
  if (port_num != 1 || index != 0) {
    errno = EINVAL;
    return -1;
  }
  std::memcpy(gid, &Context::of(context).gid, sizeof(*gid));
  return 0;
}

int ibv_query_pkey(ibv_context* /*context*/, uint8_t /*port_num*/, int /*index*/, __be16* pkey) {
  *pkey = 0xffff;
  return 0;
}

}  // extern "C"
}  // namespace stele::fake_efa
