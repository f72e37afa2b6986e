#include "tools/doctor/writes.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <functional>

#include "rdma/system.h"
#include "rdma/write_ports.h"

namespace stele::doctor {
namespace {

Finding judge_device_writes(const rdma::Device& device) {
  const std::string& problem = device.problem.empty() ? device.write_problem : device.problem;
  Finding finding{device.name, problem.empty() ? Status::kOk : Status::kAbsent, problem};
  finding.can_write = problem.empty();
  if (device.efa) finding.unsolicited_receive = device.unsolicited_receive;
  if (!problem.empty()) return finding;
  finding.detail = "has RDMA write";
  if (device.efa) {
    finding.detail += fmt::format(", {} the unsolicited receive, which Stele does not need",
                                  device.unsolicited_receive ? "with" : "without");
  }
  return finding;
}

struct TrialEnd final : rdma::RingPair::Handler {
  TrialEnd(rdma::WritePort& port, rdma::WritePort::Role role)
      : pair(port.open(role, 4096, *this)) {}

  void on_connected() override { connected = true; }
  void on_arrival(uint16_t signal) override { arrival = signal; }
  void on_written(uint16_t /*signal*/) override {}
  void on_failure(std::string_view why) override { failure = why; }

  bool connected = false;
  std::optional<uint16_t> arrival;
  std::string failure;
  std::unique_ptr<rdma::RingPair> pair;
};

// The port writes to itself, once in each direction. Throws rdma::Error.
void try_writes(rdma::WritePort& port, const Options& options) {
  constexpr std::string_view kSample = "written from one ring to the other";
  constexpr uint16_t kSignal = 0x1234;
  TrialEnd dialer(port, rdma::WritePort::Role::kDialer);
  TrialEnd acceptor(port, rdma::WritePort::Role::kAcceptor);
  const auto await = [&](const std::function<bool()>& done) {
    const int64_t deadline_ns = rdma::monotonic_ns() + options.timeout_ms * kMillisecond;
    while (!done()) {
      if (rdma::monotonic_ns() > deadline_ns) throw rdma::Error("a trial write never arrived");
      if (!port.poll()) usleep(200);
      for (const TrialEnd* end : {&dialer, &acceptor}) {
        end->pair->poll();
        if (!end->failure.empty()) throw rdma::Error(end->failure);
      }
    }
  };
  const auto write = [&](TrialEnd& from, const TrialEnd& to) {
    await([&] { return from.connected; });
    kSample.copy(from.pair->outbox().data(), kSample.size());
    from.pair->post(std::array{rdma::Write{0, kSample.size(), kSignal}});
    await([&] { return to.arrival.has_value(); });
    if (to.arrival != kSignal ||
        kSample != std::string_view(to.pair->inbox().data(), kSample.size()))
      throw rdma::Error("a write gave wrong bytes");
  };
  acceptor.pair->connect(dialer.pair->offer(), "127.0.0.1");
  dialer.pair->connect(acceptor.pair->offer(), "127.0.0.1");
  write(dialer, acceptor);
  write(acceptor, dialer);
}

Finding judge_fabric_writes(const Finding& reads, const Options& options) {
  Finding finding{reads.name, Status::kAbsent, "the fabric does not work here: see above"};
  finding.can_write = false;
  if (!reads.one_sided.has_value()) return finding;
  const std::string flag = flag_for(reads.name);
  const rdma::WritePorts ports =
      rdma::open_write_ports({.fabric = flag, .device = options.device, .ip = "127.0.0.1"},
                             {.devices = true, .accepts = true, .max_pairs = 2});
  if (ports.best_first.empty()) {
    finding.detail = ports.obstacles.at(0).substr(flag.size() + std::string_view(": ").size());
    return finding;
  }
  rdma::WritePort& port = *ports.best_first.front();
  try {
    try_writes(port, options);
  } catch (const rdma::Error& error) {
    finding.status = Status::kWarning;
    finding.detail = error.what();
    return finding;
  }
  finding.status = Status::kOk;
  finding.can_write = true;
  finding.detail = "writes work";
  if (port.name() != reads.name) finding.detail += fmt::format(", through {}", port.name());
  if (!port.mapped()) finding.detail += "; both programs need --fabric-writes yes";
  return finding;
}

}  // namespace

std::vector<Finding> examine_writes(const std::vector<rdma::Device>& devices,
                                    const std::vector<Finding>& fabrics, const Options& options) {
  std::vector<Finding> findings;
  for (const rdma::Device& device : devices) findings.push_back(judge_device_writes(device));
  for (const Finding& reads : fabrics) findings.push_back(judge_fabric_writes(reads, options));
  return findings;
}

Finding examine_stream(const Session& known, const Options& options) {
  const size_t one_pair_bytes = 2 * rdma::stream::Limits().large_ring_bytes;
  Finding finding{"writes", Status::kAbsent};
  finding.can_write = false;
  try {
    const Session session(options, known.login(),
                          rdma::stream::set_up({.fabric = options.fabric, .device = options.device},
                                               "yes", one_pair_bytes, /*accepts=*/false));
    const rdma::stream::Report stream = session.stream_report();
    if (stream.fabrics.empty()) {
      finding.detail = "they stay on TCP: " + stream.obstacle;
      return finding;
    }
    finding.status = Status::kOk;
    finding.can_write = true;
    finding.fabric = *stream.fabrics.begin();
    finding.detail = "a stream works over " + finding.fabric;
    if (finding.fabric != "local") finding.detail += "; a proxy needs --fabric-writes yes";
  } catch (const std::runtime_error& error) {
    finding.status = Status::kWarning;
    finding.detail = fmt::format("a connection that asked for a stream was lost: {}", error.what());
  }
  return finding;
}

}  // namespace stele::doctor
