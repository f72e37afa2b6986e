// Takes the place of ofi/, srd/ and verbs/ in a build without their headers.
#include "rdma/backends.h"
#include "rdma/devices.h"

namespace stele::rdma {
namespace {

[[noreturn]] void throw_absent() {
  throw Error(
      "this build has only the fabrics local and none: install libfabric-dev and libibverbs-dev, "
      "and configure with -DSTELE_RDMA=ON");
}

}  // namespace

std::vector<Device> list_devices() { return {}; }
std::vector<Device> devices_last_listed() { return {}; }
std::string libfabric_version() { throw_absent(); }

Nics find_efa(const Options& /*options*/) { throw_absent(); }
Nics find_efa_direct(const Options& /*options*/) { throw_absent(); }
Nics find_srd(const Options& /*options*/) { throw_absent(); }
Nics find_spare_srd(const Options& /*options*/) { throw_absent(); }
Nics find_verbs(const Options& /*options*/) { throw_absent(); }
Nics find_tcp(const Options& /*options*/) { throw_absent(); }
Nics find_shm(const Options& /*options*/) { throw_absent(); }

WriteNics find_efa_direct_writes(const Options& /*options*/) { throw_absent(); }
WriteNics find_srd_writes(const Options& /*options*/) { throw_absent(); }
WriteNics find_verbs_writes(const Options& /*options*/) { throw_absent(); }
WriteNics find_tcp_writes(const Options& /*options*/) { throw_absent(); }

}  // namespace stele::rdma
