// A load generator for what redis-benchmark cannot do: skewed keys, mixed reads and writes, TTLs,
// hashes, any one command, varied sizes, several ports, a fixed pace, and latency to a fraction of
// a microsecond.
//
// Its streams share one thread, so that the scheduler adds nothing to the first stream's latency
// while the others load the server. They all stop when the first one ends.

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "bench/tools/stream.h"

namespace stele::bench {
namespace {

constexpr int64_t kNsPerMs = 1'000'000;
constexpr int64_t kSilenceLimitNs = 30'000 * kNsPerMs;

constexpr const char* kUsage =
    "usage: stele-load port=PORT [NAME=VALUE]... [+ port=PORT [NAME=VALUE]...]...\n"
    "Each + starts a background stream. bench/tools/workload.h lists the names.\n"
    "A password is taken from REDISCLI_AUTH. Prints a line of JSON per stream.\n";

volatile std::sig_atomic_t interrupted = 0;

std::vector<Settings> parse_streams(std::span<char*> arguments) {
  std::vector<Settings> streams(1);
  for (const std::string_view argument : arguments) {
    if (argument == "+") {
      streams.emplace_back();
    } else {
      streams.back().set(argument);
    }
  }
  if (streams[0].requests == 0 && streams[0].seconds == 0 && !streams[0].until_interrupted) {
    throw std::runtime_error("the first stream needs requests or seconds");
  }
  return streams;
}

void drive(std::deque<Stream>& streams, Poller& poller) {
  int64_t heard_ns = now_ns();
  for (Stream& stream : streams) stream.start(heard_ns);
  for (;;) {
    int64_t wake_ns = heard_ns + kSilenceLimitNs;
    if (interrupted != 0) {
      interrupted = 0;
      streams[0].end_at(now_ns());
    }
    bool finished = true;
    for (Stream& stream : streams) {
      if (streams[0].finished()) stream.stop();
      wake_ns = std::min(wake_ns, stream.send_due());
      finished = finished && stream.finished();
    }
    if (finished) return;

    const int64_t now = now_ns();
    if (now > heard_ns + kSilenceLimitNs) throw std::runtime_error("no reply for 30 seconds");
    // Rounding down spins through the last millisecond, which keeps a pace exact.
    const auto timeout_ms = static_cast<int>(std::max<int64_t>(wake_ns - now, 0) / kNsPerMs);
    for (const epoll_event& event : poller.wait(timeout_ms)) {
      Stream::handle(event);
      // A free connection goes back to work at once, not after all the others were read.
      streams[0].send_due();
      heard_ns = now;
    }
  }
}

void print(const Totals& totals) {
  std::printf(R"({"requests": %)" PRIu64 R"(, "batches": %)" PRIu64 R"(, "gets": %)" PRIu64
              R"(, "hits": %)" PRIu64 R"(, "written_bytes": %)" PRIu64
              R"(, "seconds": %.9f, "p50_us": %.3f, "p99_us": %.3f, "p999_us": %.3f})"
              "\n",
              totals.requests, totals.batches, totals.gets, totals.hits, totals.written_bytes,
              static_cast<double>(totals.elapsed_ns) / 1e9, totals.latencies.quantile_us(0.5),
              totals.latencies.quantile_us(0.99), totals.latencies.quantile_us(0.999));
}

void run(std::span<char*> arguments) {
  const char* const password = std::getenv("REDISCLI_AUTH");
  Poller poller;
  std::deque<Stream> streams;
  const std::vector<Settings> all_settings = parse_streams(arguments);
  for (const Settings& settings : all_settings) {
    streams.emplace_back(settings, password != nullptr ? password : "", poller);
  }
  if (all_settings[0].until_interrupted) {
    std::signal(SIGINT, [](int) { interrupted = 1; });
    std::puts("ready");
    std::fflush(stdout);
  }
  drive(streams, poller);
  for (const Stream& stream : streams) print(stream.totals());
}

}  // namespace
}  // namespace stele::bench

int main(int argc, char** argv) {
  if (argc < 2 || std::string_view(argv[1]) == "--help") {
    std::fputs(stele::bench::kUsage, stderr);
    return 2;
  }
  try {
    stele::bench::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stele-load: %s\n", error.what());
    return 1;
  }
}
