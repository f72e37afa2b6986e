// Answers a client's consecutive reads from one read batch: it hands their keys to the reader, and
// turns the results into replies. A transaction that holds only reads, and has arrived whole, is
// one group of the batch, and so one snapshot.
//
// The requests stay in the queue until they are answered. One that the reader leaves to the server
// stays there with its reason, and one that the batch did not cover stays for the next run.
#pragma once

#include "common/resp/writer.h"
#include "proxy/access/guard.h"
#include "proxy/forward/errors.h"
#include "proxy/forward/forwarder.h"
#include "proxy/forward/waiter.h"
#include "proxy/frontend/request_queue.h"
#include "proxy/frontend/stats.h"
#include "proxy/reader/reader.h"

namespace stele::proxy {

class ReadRun final : ReadBatch::Owner {
 public:
  enum class Transaction {
    kOfReads,     // a run can answer it
    kIncomplete,  // so far it holds only reads
    kOther,
  };

  ReadRun(Reader& reader, RequestQueue& requests, Stats& stats, Errors& errors,
          Forwarder& forwarder, const Guard& guard, Waiter& waiter)
      : reader_(reader),
        requests_(requests),
        stats_(stats),
        errors_(errors),
        forwarder_(forwarder),
        guard_(guard),
        waiter_(waiter) {}

  // Why the read is better sent to the server at once; kNone if it is worth a run.
  Fallback obstacle(const Request& request, int64_t now_ns) const;
  // The first request is MULTI. Looking ahead may move it.
  Transaction judge_transaction(int64_t now_ns) { return scan_transaction(0, now_ns).verdict; }
  // The first request is a read that has no obstacle, or begins a Transaction::kOfReads. If the run
  // is not done() on return, the waiter is resumed later. A reply of more than `max_reply_bytes` is
  // left to the server, from which it can be streamed.
  void start(int db, size_t max_reply_bytes, int64_t now_ns);

  bool active() const { return batch_ != nullptr; }
  bool done() const { return batch_->done(); }
  // Has an active run answer nothing, so that its requests are judged afresh.
  void discard() { discarded_ = active(); }
  // Once done(). Returns the last command that it answered, if any.
  const commands::Command* finish(resp::Writer reply);

 private:
  struct Scan {
    Transaction verdict;
    size_t exec_at = 0;  // of Transaction::kOfReads
  };

  void on_done(ReadBatch& /*batch*/) override { waiter_.resume(); }

  Scan scan_transaction(size_t multi_at, int64_t now_ns);
  void add(const Request& request);
  void leave_to_server(const ReadBatch& batch, size_t first_group, size_t first_key);
  void show_to_monitors(const ReadBatch& batch);
  // These answer and pop from the front of the queue, and move `key` past what they have used.
  void answer_transaction(const ReadBatch& batch, size_t& key, resp::Writer reply);
  void answer(const ReadBatch& batch, size_t& key, resp::Writer reply);

  Reader& reader_;
  RequestQueue& requests_;
  Stats& stats_;
  Errors& errors_;
  Forwarder& forwarder_;
  const Guard& guard_;
  Waiter& waiter_;
  Reader::Batch batch_;
  bool discarded_ = false;
};

}  // namespace stele::proxy
