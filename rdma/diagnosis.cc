#include "rdma/diagnosis.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <cerrno>

#include "rdma/system.h"

namespace stele::rdma {
namespace {

const char* efa_status_cause(int status) {
  switch (status) {
    case 1:
      return "the read was flushed from a queue that is closing";
    case 5:
      return "the device does not know the landing buffer's key";
    case 6:
      return "the read is longer than the device allows";
    case 7:
      return "the server's device refused the key or the range; the server has probably restarted";
    case 8:
      return "the server's device reset the connection";
    case 9:
      return "the server's queue pair is gone; the server has stopped or restarted";
    case 13:
      return "the server's device stopped answering; check that its instance is running";
    case 14:
      return "the server has no address handle for this host; it has ended the session";
    case kEfaNeverAnswered:
      return "the server's device never answered; the security group needs self-referencing rules "
             "for all traffic, inbound and outbound, and both instances must be in one "
             "Availability Zone and VPC";
    default:
      return "the read failed";
  }
}

// Either end writes, so these name neither.
const char* efa_write_status_cause(int status) {
  switch (status) {
    case 6:
      return "the write is longer than the device allows";
    case 7:
      return "the other end's device refused the key; it has closed the stream";
    case 8:
      return "the other end's device reset the connection";
    case 9:
      return "the other end's queue pair is gone; it has stopped or restarted";
    case 10:
      return "the other end has no receive posted; it is stopped or overloaded";
    case 13:
      return "the other end's device stopped answering; check that its instance is running";
    case 14:
      return "the other end has no address handle for this host; it has closed the stream";
    case kEfaNeverAnswered:
      return "the other end's device never answered; check the security group's rules, and that "
             "both instances are in one Availability Zone and VPC";
    default:
      return "the write failed";
  }
}

}  // namespace

std::string explain_efa_write_status(int status) {
  return fmt::format("{} (EFA status {})", efa_write_status_cause(status), status);
}

std::string explain_efa_status(int status) {
  return fmt::format("{} (EFA status {})", efa_status_cause(status), status);
}

std::string explain_registration(size_t bytes, int error) {
  std::string advice = memlock_advice(error);
  // The errno does not tell the NIC's own limit from the memlock limit.
  if (error == ENOMEM) {
    advice += "; a NIC can register only so many pages: reserve huge pages (vm.nr_hugepages)";
  } else if (error == EINVAL) {
    advice = "; it may be more than the NIC takes in one region: try a smaller --arena-size";
  }
  return fmt::format("cannot register {} KiB of memory: {}{}", bytes >> 10, errno_text(error),
                     advice);
}

std::string memlock_advice(int error) {
  rlimit limit{};
  if ((error != ENOMEM && error != EPERM && error != EAGAIN) ||
      getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return {};
  }
  return fmt::format(
      "; the memlock limit is {} KiB: raise it with `ulimit -l unlimited`, LimitMEMLOCK=infinity "
      "under systemd (for Kubernetes, in containerd's unit) or `--ulimit memlock=-1` under Docker",
      limit.rlim_cur >> 10);
}

void raise_memlock_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_MEMLOCK, &limit);
}

}  // namespace stele::rdma
