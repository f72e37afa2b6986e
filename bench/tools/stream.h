// One workload on its own connections. Each connection has one batch outstanding at a time.
//
// A paced stream keeps to a schedule and counts latency from when a batch was due, so a stall is
// charged to every request that it delayed. Any reply but the expected one throws.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "bench/tools/histogram.h"
#include "bench/tools/scanner.h"
#include "bench/tools/socket.h"
#include "bench/tools/workload.h"

namespace stele::bench {

int64_t now_ns();

struct Totals {
  uint64_t requests = 0;  // answered
  uint64_t batches = 0;
  uint64_t gets = 0;
  uint64_t hits = 0;
  uint64_t written_bytes = 0;  // keys and values
  int64_t elapsed_ns = 0;      // from the start to the last reply
  Histogram latencies;
};

class Stream {
 public:
  static constexpr int64_t kNever = INT64_MAX;

  // Connects, and sends AUTH if there is a password. Keeps a reference to `poller`.
  Stream(Settings settings, std::string_view password, Poller& poller);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  void start(int64_t start_ns) { start_ns_ = start_ns; }
  // Sends every batch that is due and has a free connection. Returns when to call again, unless an
  // event comes first.
  int64_t send_due();
  // Serves an event of any stream's connection.
  static void handle(const epoll_event& event);

  // What was due before this is still sent.
  void end_at(int64_t end_ns) { seconds_ = static_cast<double>(end_ns - start_ns_) / 1e9; }
  void stop() { stopped_ = true; }
  bool finished() const { return stopped_ && idle_.size() == connections_.size(); }
  const Totals& totals() const { return totals_; }

 private:
  struct Request {
    enum class Kind : uint8_t { kRead, kWrite, kExpire };

    uint64_t key;
    Kind kind;
  };

  struct Connection {
    Stream* stream;
    Fd socket;
    Scanner scanner;
    Output output;
    bool watching_output = false;
    std::vector<Request> batch;
    size_t answered = 0;
    int64_t due_ns = 0;
    uint64_t elements_left = 0;       // of the arrays that are being read
    std::vector<Request> follow_ups;  // fills and extensions, for the next batch
  };

  void authenticate(Connection& connection, std::string_view password);
  void send_batch(Connection& connection, int64_t due_ns);
  void flush(Connection& connection);
  void read_replies(Connection& connection);
  // Returns whether the item ends a reply.
  bool take_item(Connection& connection, const Item& item);
  bool take_command_item(Connection& connection, const Item& item);
  void take_reply(Connection& connection, const Item& reply);

  const Settings settings_;
  Workload workload_;
  Poller& poller_;
  std::deque<Connection> connections_;
  std::deque<Connection*> idle_;
  std::vector<char> buffer_ = std::vector<char>(kChunkBytes);
  int64_t start_ns_ = 0;
  double seconds_ = settings_.seconds;
  uint64_t issued_ = 0;  // not counting follow-ups
  bool stopped_ = false;
  Totals totals_;
};

}  // namespace stele::bench
