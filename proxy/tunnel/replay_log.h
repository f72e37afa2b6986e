// What one client has sent through its tunnel to a cluster's server, so that it can go on at
// another: the requests that are unanswered, and those that made the state which it has. No I/O.
//
// Replies are matched with requests by counting. While they may be turned off, each request is
// followed by STELE SYNC instead, whose answer stands for its reply. Listeners keep no log.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "common/connection/identity.h"
#include "proxy/forward/kept_request.h"

namespace stele::proxy {

class ReplayLog {
 public:
  enum class Sent {
    kAsItIs,
    kAsRefusal,     // the server was told to refuse it
    kStillPending,  // as it is, but the client keeps it until it is answered
  };

  // Before the calls that follow, so that a blocking command keeps its deadline.
  void set_time(int64_t now_ns) { now_ns_ = now_ns; }

  // Returns whether STELE SYNC must follow before any other request.
  [[nodiscard]] bool note_sent(const Request& request, Sent how);
  void note_sync() { unanswered_.push_back({.kind = Kind::kSync}); }
  // The proxy has answered MULTI or a later command itself, and sends it once it knows where to.
  void note_deferred(const Request& request);
  // CLIENT REPLY SKIP has been spent on a command that went another way.
  void note_skipped();
  // A fresh tunnel has been given the CLIENT REPLY OFF, or else SKIP, that the client sent earlier.
  void note_muted(bool for_good);

  void take_reply(bool is_error);
  void take_state(const connection::Modes& modes);
  bool awaits_reply() const { return !unanswered_.empty() && unanswered_.front().counted; }

  // The tunnel has gone, and with it any WATCH. Gives the requests to deal with afresh, or nothing
  // if the client cannot go on. `may_have_run`: nobody knows what became of the unanswered ones.
  std::optional<std::vector<KeptRequest>> rewind(bool may_have_run);

  // MULTI and the commands that have been queued since; empty outside a transaction.
  const std::vector<KeptRequest>& transaction() const { return transaction_; }
  bool doomed() const { return doomed_; }
  void doom() { doomed_ = true; }
  // Writes what brings a new connection to the same point, and returns the number of requests.
  size_t write_transaction(resp::Output& requests) const;
  const std::vector<KeptRequest>& watches() const { return watches_; }
  // The next EXEC must fail.
  bool watch_lost() const { return watch_lost_; }
  // As after EXEC.
  void end_transaction();
  // The server has no state left, and nothing is unanswered.
  void note_released();

  size_t unanswered_bytes() const { return unanswered_bytes_; }
  size_t bytes() const { return unanswered_bytes_ + transaction_bytes_ + watch_bytes_; }

 private:
  enum class Kind : uint8_t {
    kSync,
    kMulti,
    kExec,
    kDiscard,
    kWatch,
    kUnwatch,
    kReplyOff,
    kReplySkip,
    kOther
  };

  struct Entry {
    KeptRequest request;
    size_t bytes = 0;  // that it keeps from being freed
    Kind kind;
    bool harmless = true;
    bool changes_identity = false;
    bool counted = false;
    bool still_pending = false;
  };

  Entry entry_for(const Request& request, bool runs);
  void answer_first(bool is_error);
  void apply(Entry entry, bool is_error);
  bool unanswered_are_harmless() const;
  void drop_transaction();
  void drop_watches();

  std::deque<Entry> unanswered_;
  size_t unanswered_bytes_ = 0;
  int64_t now_ns_ = 0;
  int64_t first_since_ns_ = 0;  // when the first of them came to be that
  const Block* last_block_ = nullptr;
  bool counting_ = true;
  std::optional<Kind> muted_by_;
  // A transaction has run SELECT or the like, and only the next state says what came of that.
  bool identity_unknown_ = false;

  std::vector<KeptRequest> transaction_;
  size_t transaction_bytes_ = 0;
  bool doomed_ = false;
  bool transaction_harmless_ = true;
  bool transaction_changes_identity_ = false;
  bool transaction_counted_ = true;  // if not, nobody knows whether it is doomed

  std::vector<KeptRequest> watches_;
  size_t watch_bytes_ = 0;
  bool watch_lost_ = false;
};

}  // namespace stele::proxy
