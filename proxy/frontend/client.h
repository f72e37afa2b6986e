// One application connection. It takes the requests in order and deals with each by its route.
//
// Order within the connection: a run of reads starts only when every earlier command has been
// answered, and no later command is looked at until the run has settled. Whatever must wait is left
// in the input, and parsed again when serve() is next called.
//
// The worker holds a reference until it closes, and so does a run until it settles.
#pragma once

#include <memory>
#include <optional>

#include "common/connection/identity.h"
#include "common/connection/limits.h"
#include "common/net/channel.h"
#include "common/resp/request_parser.h"
#include "proxy/forward/forwarder.h"
#include "proxy/forward/reply_queue.h"
#include "proxy/frontend/stats.h"
#include "proxy/tunnel/pinning.h"
#include "proxy/tunnel/upload.h"

namespace stele::proxy {

class ReadRun;
class Worker;
struct ProxyReport;

class Client final : public Shared, net::Channel::Owner {
 public:
  Client(Worker& worker, std::unique_ptr<net::Stream> stream, uint64_t id);

  // Does all that can be done now. Not from inside another client's serve(): use wake() there.
  void serve();
  void wake(int64_t delay_ns = 0) { timer_->start(delay_ns); }
  // Takes no further command, and closes when the earlier ones are answered.
  void close_after_replies();
  void kill();
  void close_if_idle(int64_t now_ns);

  // For a command that needs the other threads: nothing more is taken until resume().
  void suspend() { suspended_ = true; }
  void resume();

  connection::Identity& identity() { return identity_; }
  connection::ClientReport report() const;
  resp::RequestLimits request_limits() const;
  // For a reply of the proxy's own, in its place among the others.
  resp::Writer reply() { return {replies_.local(), identity_.protocol}; }
  Worker& worker() { return worker_; }
  ReplyQueue& replies() { return replies_; }
  Forwarder& forwarder() { return forwarder_; }
  // The threads' counts, between INFO's two steps.
  std::shared_ptr<const ProxyReport>& gathered_report() { return gathered_report_; }

 private:
  enum class State { kOpen, kClosing, kKilled, kClosed };
  enum class Stall { kInput, kServer, kOutput, kTurn };

  void on_unreferenced() override { delete this; }
  void on_received(size_t bytes) override;
  void on_writable() override { serve(); }
  void on_input_end(std::string_view error) override;

  void collect_replies();
  Stall take_requests();
  bool begin_upload();
  // Nothing once it has ended.
  std::optional<Stall> advance_upload();
  // These return false if the request stays in the input.
  bool dispatch(resp::Args args);
  bool route(const Request& request);
  bool read(const Request& request);
  void finish_run();
  void reject(const Request& request, std::string_view error);

  bool holds_back(Stall stall);
  bool output_full() const;
  void check_limits();
  void close();

  Worker& worker_;
  connection::Identity identity_;
  net::Channel channel_{*this};
  resp::RequestParser parser_;
  ReplyQueue replies_{*this, channel_.output};
  Forwarder forwarder_{*this, worker_, replies_};
  Pinning dedication_{*this, worker_};
  std::unique_ptr<net::Timer> timer_;
  connection::OutputWatch output_watch_;
  State state_ = State::kOpen;
  bool suspended_ = false;
  int64_t held_until_ns_ = 0;
  std::shared_ptr<const ProxyReport> gathered_report_;

  std::unique_ptr<Upload> upload_;
  ReadRun* run_ = nullptr;
  int fruitless_runs_ = 0;
  // The next reads go over RESP, for this reason.
  size_t plain_reads_ = 0;
  Fallback plain_reason_ = Fallback::kNone;
};

}  // namespace stele::proxy
