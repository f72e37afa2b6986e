// Answers a client's consecutive GETs and MGETs from one read batch: it hands their keys to the
// reader, and turns the results into replies.
//
// The requests stay in the queue until they are answered. One that the reader leaves to the server
// stays there with its reason, and one that the batch did not cover stays for the next run.
#pragma once

#include "common/resp/writer.h"
#include "proxy/forward/errors.h"
#include "proxy/forward/waiter.h"
#include "proxy/frontend/request_queue.h"
#include "proxy/frontend/stats.h"
#include "proxy/reader/reader.h"

namespace stele::proxy {

class ReadRun final : ReadBatch::Owner {
 public:
  ReadRun(Reader& reader, RequestQueue& requests, Stats& stats, Errors& errors, Waiter& waiter)
      : reader_(reader), requests_(requests), stats_(stats), errors_(errors), waiter_(waiter) {}

  // Why the read is better sent to the server at once; kNone if it is worth a run.
  Fallback obstacle(const Request& request, int64_t now_ns) const;
  // The first request is a read. If the run is not done() on return, the waiter is resumed later.
  // A reply of more than `max_reply_bytes` is left to the server, from which it can be streamed.
  void start(int db, size_t max_reply_bytes, int64_t now_ns);

  bool active() const { return batch_ != nullptr; }
  bool done() const { return batch_->done(); }
  // Once done().
  void finish(resp::Writer reply);

 private:
  void on_done(ReadBatch& /*batch*/) override { waiter_.resume(); }

  void write_value(const ReadResult& result, resp::Writer reply);

  Reader& reader_;
  RequestQueue& requests_;
  Stats& stats_;
  Errors& errors_;
  Waiter& waiter_;
  Reader::Batch batch_;
};

}  // namespace stele::proxy
