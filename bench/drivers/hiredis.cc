// Times GETs through hiredis's blocking calls. bench/suite/clients.py describes what a driver takes
// and prints. This one alone can also keep a pace, and connect for each request.

#include <hiredis/hiredis.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <deque>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

namespace stele::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Connection = std::unique_ptr<redisContext, decltype(&redisFree)>;

void expect(redisContext& connection, const char* command, const char* argument,
            std::string_view expected) {
  const std::unique_ptr<redisReply, decltype(&freeReplyObject)> reply(
      static_cast<redisReply*>(redisCommand(&connection, command, argument)), freeReplyObject);
  if (!reply) throw std::runtime_error(connection.errstr);
  if (const std::string_view text(reply->str, reply->len); text != expected) {
    throw std::runtime_error("unexpected reply: " + std::string(text));
  }
}

Connection open_connection(const char* host, int port) {
  Connection connection(port == 0 ? redisConnectUnix(host) : redisConnect(host, port), redisFree);
  if (!connection) throw std::bad_alloc();
  if (connection->err != 0) throw std::runtime_error(connection->errstr);
  const char* const password = std::getenv("REDISCLI_AUTH");
  if (password != nullptr && *password != '\0') expect(*connection, "AUTH %s", password, "OK");
  return connection;
}

void run(char** argv) {
  const char* const host = argv[1];
  const int port = std::stoi(argv[2]);
  std::uniform_int_distribution<int> key_numbers(0, std::stoi(argv[3]) - 1);
  const std::string_view value = argv[4];
  const int warm_ups = std::stoi(argv[5]);
  const Seconds length(std::stod(argv[6]));
  const double rate = std::stod(argv[7]);
  const bool reconnect = std::stoi(argv[8]) != 0;

  Connection connection = open_connection(host, port);
  std::minstd_rand random(std::random_device{}());
  const auto timed_get = [&](bool on_new_connection) {
    char key[24];
    std::snprintf(key, sizeof key, "key:%012d", key_numbers(random));
    const Clock::time_point began = Clock::now();
    if (on_new_connection) {
      connection.reset();
      connection = open_connection(host, port);
    }
    expect(*connection, "GET %s", key, value);
    return std::chrono::nanoseconds(Clock::now() - began).count();
  };

  for (int i = 0; i < warm_ups; ++i) timed_get(false);
  std::puts("ready");
  std::fflush(stdout);
  std::getchar();

  std::deque<int64_t> latencies_ns;
  const std::clock_t cpu_before = std::clock();
  const Clock::time_point start = Clock::now();
  Seconds elapsed{};
  do {
    if (rate > 0) {
      const Seconds due(static_cast<double>(latencies_ns.size() + 1) / rate);
      std::this_thread::sleep_until(start + std::min(due, length));
    }
    latencies_ns.push_back(timed_get(reconnect));
    elapsed = Clock::now() - start;
  } while (elapsed < length);

  std::printf("%.9f %.6f\n", elapsed.count(),
              static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC);
  for (const int64_t ns : latencies_ns) std::puts(std::to_string(ns).c_str());
}

}  // namespace
}  // namespace stele::bench

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--version") {
    std::printf("%d.%d.%d\n", HIREDIS_MAJOR, HIREDIS_MINOR, HIREDIS_PATCH);
    return 0;
  }
  if (argc != 9) {
    std::fputs("usage: stele-hiredis HOST PORT KEYS VALUE WARM_UPS SECONDS RATE RECONNECT\n",
               stderr);
    return 2;
  }
  try {
    stele::bench::run(argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "stele-hiredis: %s\n", error.what());
    return 1;
  }
}
