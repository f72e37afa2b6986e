// libfabric, loaded on first use: loading takes a third of a second on Debian, which `local` and
// `none` should not pay. One binary runs on libfabric 1.x and 2.x, whichever headers built it.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <array>
#include <csignal>
#include <memory>
#include <string>
#include <string_view>

namespace stele::rdma::ofi {

// The calls that are not inline in the headers, at the ABI of libfabric 1.9. Later versions only
// append to its structures, so nothing newer may be touched in an fi_info.
struct Library {
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
  uint32_t version;      // of the loaded library
  uint32_t api_version;  // to ask it for
};

// Throws Error if libfabric cannot be loaded. The first call sets environment variables.
const Library& library();

struct Close {
  void operator()(fi_info* info) const { library().freeinfo(info); }
  template <typename Fid>
  void operator()(Fid* object) const {
    fi_close(&object->fid);
  }
};

template <typename Object>
using Owned = std::unique_ptr<Object, Close>;

// `code` has either sign.
std::string error_text(ssize_t code);

// Throws Error with "cannot <action>: <cause>" if `result` is negative.
void check(ssize_t result, std::string_view action);

// Calls `open` with the address of a null pointer, checks its result and owns what it opened.
template <typename Object, typename Open>
Owned<Object> opened(std::string_view action, Open open) {
  Object* object = nullptr;
  check(open(&object), action);
  return Owned<Object>(object);
}

// Undoes any signal handlers installed during its life. Some providers install their own, which
// turn SIGTERM into exit(1) and a crash into a file in the working directory.
class SignalGuard {
 public:
  SignalGuard();
  SignalGuard(const SignalGuard&) = delete;
  SignalGuard& operator=(const SignalGuard&) = delete;
  ~SignalGuard();

 private:
  static constexpr std::array kSignals{SIGINT, SIGILL, SIGABRT, SIGBUS, SIGSEGV, SIGTERM};
  std::array<struct sigaction, kSignals.size()> saved_{};
};

}  // namespace stele::rdma::ofi
