#include "proxy/session/fabric_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/base/time.h"
#include "rdma/fabrics.h"

namespace stele::proxy {
namespace {

constexpr int64_t kAttachAgainNs = 2 * kSecond;

}  // namespace

void FabricChoice::restart() {
  position_ = 0;
  errors_.clear();
}

FabricPort* FabricChoice::choose(std::span<const std::string> offered, bool host_only) {
  restart_ns_ = 0;
  for (; position_ < ports_.size(); ++position_) {
    const std::string_view name = chosen().endpoint().name();
    if (std::ranges::find(offered, name) == offered.end()) continue;
    if (!host_only || !rdma::leaves_host(name)) return &chosen();
  }
  return nullptr;
}

void FabricChoice::note_failure(std::string_view error) {
  errors_ += fmt::format("; {}: {}", chosen().endpoint().name(), error);
  ++position_;
}

bool FabricChoice::give_up(int64_t now_ns, bool in_cluster) {
  if (errors_.empty()) return true;
  const bool counts = !in_cluster || std::exchange(failed_before_, true);
  restart_ns_ = counts ? now_ns + kAttachAgainNs : now_ns;
  return counts;
}

std::string FabricChoice::why_none(std::span<const std::string> offered, bool host_only) const {
  if (host_only && std::ranges::any_of(offered, rdma::leaves_host)) {
    return "GETs go over TLS, which does not cover one-sided reads: `auto` uses no fabric that "
           "leaves the host. Name one with --fabric to read keys and values unencrypted" +
           errors_;
  }
  if (!errors_.empty()) return "no fabric works, so GETs go over RESP" + errors_;
  return ports_.empty() ? "" : "it offers no fabric that this proxy has, so GETs go over RESP";
}

void FabricChoice::on_connection_ended() {
  failed_before_ = false;
  restart_ns_ = 0;
}

}  // namespace stele::proxy
