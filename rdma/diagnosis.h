// Turns a device's error codes into a likely cause and its fix.
#pragma once

#include <cstddef>
#include <string>

namespace stele::rdma {

inline constexpr int kEfaNeverAnswered = 15;

// `status` is an EFA completion's vendor_err, which libfabric passes on as prov_errno.
std::string explain_efa_status(int status);
std::string explain_efa_write_status(int status);

// For a failure, with errno value `error`, to register `bytes` of memory.
std::string explain_registration(size_t bytes, int error);

// Advice to append to a failure with errno value `error`. Empty unless memlock may be the cause.
std::string memlock_advice(int error);

// Lifts the soft memlock limit to the hard one, which takes no privilege.
void raise_memlock_limit();

}  // namespace stele::rdma
