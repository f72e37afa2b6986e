#include "tools/doctor/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "common/settings/parse.h"
#include "rdma/fabrics.h"
#include "tools/doctor/cluster.h"
#include "tools/doctor/prober.h"
#include "tools/doctor/session.h"
#include "tools/doctor/writes.h"

namespace stele::doctor {
namespace {

// Throws rdma::Error if this host lacks the fabric.
std::unique_ptr<rdma::Endpoint> open_fabric(const std::string& fabric, const Options& options) {
  rdma::Endpoints endpoints =
      rdma::open_endpoints({.fabric = flag_for(fabric), .device = options.device});
  if (endpoints.best_first.empty() || endpoints.best_first.front()->name() != fabric) {
    throw rdma::Error(
        "this host's libfabric or device gives another kind of EFA endpoint; srd works with "
        "any, and a server offers it under --fabric srd or auto");
  }
  return std::move(endpoints.best_first.front());
}

// Whether a proxy with this --fabric would try the server's fabric of that name.
bool would_try(const std::string& fabric, const Options& options) {
  if (options.fabric == "auto" || options.fabric == flag_for(fabric)) return true;
  if (options.fabric != "efa" || fabric != "srd") return false;
  try {
    const rdma::Endpoints own = rdma::open_endpoints({.fabric = "efa", .device = options.device});
    return own.best_first.back()->name() == fabric;
  } catch (const rdma::Error&) {
    return false;  // the report on the host says why
  }
}

void measure_reads(rdma::Endpoint& endpoint, Prober& prober, uint64_t arena_bytes,
                   Finding& finding) {
  const uint64_t largest = std::min<uint64_t>(endpoint.limits().max_read_bytes, arena_bytes);
  prober.read(1);
  for (const uint32_t bytes : {64U, 1U << 10, 16U << 10, 256U << 10, Prober::kLargestReadBytes}) {
    if (bytes <= largest) finding.measurements.push_back(prober.measure(bytes));
  }
  finding.detail = endpoint.device().empty() ? "reads work" : "reads work on " + endpoint.device();
  if (finding.name == "efa" || finding.name == "shm" || finding.name == "tcp") {
    finding.detail +=
        fmt::format("; a proxy needs --fabric {0}, as auto never picks it", finding.name);
  }
  if (prober.failed_reads() > 0) {
    finding.status = Status::kWarning;
    finding.detail += fmt::format("; {} of {} failed, the last because {}", prober.failed_reads(),
                                  prober.reads(), endpoint.last_error());
  }
}

Finding examine_fabric(Session& session, const std::string& fabric, const Options& options) {
  Finding finding{fabric};
  // A server offers more than any one host can use, so a fabric that is out of reach is no fault.
  Status on_error = Status::kAbsent;
  try {
    const std::unique_ptr<rdma::Endpoint> endpoint = open_fabric(fabric, options);
    on_error = Status::kFailed;
    const std::string ticket = session.attach(fabric, endpoint->address());
    if (fabric == "local") on_error = Status::kAbsent;
    Prober prober(*endpoint, options.timeout_ms);
    prober.connect(session.server_ip(), ticket, session.arena_bytes());
    on_error = Status::kFailed;
    measure_reads(*endpoint, prober, session.arena_bytes(), finding);
  } catch (const std::runtime_error& error) {
    finding.status = on_error;
    finding.detail = error.what();
  }
  return finding;
}

std::string describe_offer(const Session& session, const Options& options) {
  std::string names;
  for (const std::string& fabric : session.fabrics()) names += (names.empty() ? "" : ", ") + fabric;
  return fmt::format("{} has an arena of {} and offers {}", options.server->text(),
                     settings::format_size(session.arena_bytes()),
                     names.empty() ? "no fabric" : names);
}

}  // namespace

std::vector<Finding> examine_server(const Options& options) {
  std::optional<Session> session;
  try {
    session.emplace(options);
  } catch (const std::runtime_error& error) {
    return {{"connection", Status::kFailed, options.server->text() + ": " + error.what()}};
  }
  std::vector<Finding> findings{{"connection", Status::kOk, describe_offer(*session, options)}};
  bool tried = false;
  for (const std::string& fabric : session->fabrics()) {
    if (!would_try(fabric, options)) continue;
    if (options.server->tls && options.fabric == "auto" && rdma::leaves_host(fabric)) {
      findings.push_back({fabric, Status::kAbsent,
                          fmt::format("TLS does not cover it, so auto leaves it alone; --fabric {} "
                                      "reads over it unencrypted",
                                      flag_for(fabric))});
      continue;
    }
    findings.push_back(examine_fabric(*session, fabric, options));
    tried = tried || findings.back().status != Status::kAbsent;
  }
  if (!tried) {
    findings.push_back({"reads", Status::kFailed,
                        "no fabric is common to both sides, so a proxy here would send every GET "
                        "over RESP; check the server's --fabric, and run stele-doctor there too"});
  }
  findings.push_back(examine_stream(*session, options));
  if (session->topology())
    std::ranges::move(examine_cluster(*session, options), std::back_inserter(findings));
  return findings;
}

}  // namespace stele::doctor
