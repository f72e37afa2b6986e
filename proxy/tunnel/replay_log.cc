#include "proxy/tunnel/replay_log.h"

#include <cassert>

#include "common/protocol/messages.h"
#include "common/protocol/safeguards.h"
#include "common/resp/writer.h"
#include "proxy/tunnel/blocking_timeout.h"

namespace stele::proxy {

bool ReplayLog::note_sent(const Request& request, Sent how) {
  Entry entry = entry_for(request, request.runnable && how != Sent::kAsRefusal);
  counting_ &= !request.is("client|reply");
  entry.counted = counting_;
  entry.still_pending = how == Sent::kStillPending;
  if (unanswered_bytes_ == 0) first_since_ns_ = now_ns_;
  unanswered_bytes_ += entry.bytes;
  // A redirection of the next request must not swallow the news of what EXEC has changed.
  const bool needs_sync = !counting_ || entry.kind == Kind::kExec;
  unanswered_.push_back(std::move(entry));
  return needs_sync;
}

void ReplayLog::note_deferred(const Request& request) {
  if (request.is("multi")) drop_transaction();
  Entry entry = entry_for(request, request.runnable);
  entry.counted = true;
  apply(std::move(entry), !request.runnable);
}

void ReplayLog::note_muted(bool for_good) {
  assert(unanswered_.empty());
  muted_by_ = for_good ? Kind::kReplyOff : Kind::kReplySkip;
  counting_ = false;
}

void ReplayLog::note_skipped() {
  if (muted_by_ == Kind::kReplySkip) muted_by_.reset();
}

void ReplayLog::take_reply(bool is_error) {
  if (awaits_reply()) answer_first(is_error);
}

void ReplayLog::take_state(const connection::Modes& modes) {
  while (!unanswered_.empty() && unanswered_.front().kind != Kind::kSync) answer_first(false);
  if (!unanswered_.empty()) unanswered_.pop_front();
  identity_unknown_ = false;
  if (modes.muted) return;
  muted_by_.reset();
  counting_ |= unanswered_.empty();
}

std::optional<std::vector<KeptRequest>> ReplayLog::rewind(bool may_have_run) {
  using protocol::enforced;
  using protocol::Safeguard;
  if (identity_unknown_ || !transaction_counted_) return std::nullopt;
  if (may_have_run && !unanswered_are_harmless() && enforced(Safeguard::kLostWritesNeverResent))
    return std::nullopt;

  std::vector<KeptRequest> requests;
  if (const std::optional<Kind> muted_by = std::exchange(muted_by_, std::nullopt)) {
    if (!transaction_.empty()) return std::nullopt;
    std::string_view words[] = {"CLIENT", "REPLY", muted_by == Kind::kReplyOff ? "OFF" : "SKIP"};
    requests.push_back(KeptRequest::frame(words));
  }
  bool first = true;
  for (const Entry& entry : std::exchange(unanswered_, {})) {
    if (entry.kind == Kind::kSync || entry.still_pending) continue;
    const int64_t waited_ms =
        std::exchange(first, false) ? (now_ns_ - first_since_ns_) / kMillisecond : 0;
    requests.push_back(waited_ms > 0 ? deduct_wait(entry.request, waited_ms) : entry.request);
  }
  unanswered_bytes_ = 0;
  counting_ = true;
  watch_lost_ |= !watches_.empty() && enforced(Safeguard::kLostWatchFailsExec);
  drop_watches();
  return requests;
}

size_t ReplayLog::write_transaction(resp::Output& requests) const {
  assert(!transaction_.empty());
  if (doomed_) {
    transaction_.front().write_to(requests);
    resp::write_request(requests, {protocol::kCommand, "REFUSE", "ERR the transaction is doomed"});
    return 2;
  }
  for (const KeptRequest& request : transaction_) request.write_to(requests);
  return transaction_.size();
}

void ReplayLog::end_transaction() {
  drop_transaction();
  drop_watches();
  watch_lost_ = false;
}

void ReplayLog::note_released() {
  const bool watch_lost = watch_lost_;
  end_transaction();
  watch_lost_ = watch_lost;
  unanswered_.clear();
  unanswered_bytes_ = 0;
  last_block_ = nullptr;
  counting_ = true;
  muted_by_.reset();
  identity_unknown_ = false;
}

ReplayLog::Entry ReplayLog::entry_for(const Request& request, bool runs) {
  Entry entry{.request = KeptRequest::of(request), .kind = Kind::kOther};
  const Block* block = entry.request.block.get();
  entry.bytes = sizeof entry + (std::exchange(last_block_, block) != block ? block->capacity() : 0);
  // Even an EXEC that is refused ends its transaction.
  if (request.command != nullptr && request.command->name == "exec") entry.kind = Kind::kExec;
  if (!runs) return entry;
  if (request.is("multi")) entry.kind = Kind::kMulti;
  if (request.is("discard")) entry.kind = Kind::kDiscard;
  if (request.is("watch")) entry.kind = Kind::kWatch;
  if (request.is("unwatch")) entry.kind = Kind::kUnwatch;
  if (request.is("client|reply")) {
    if (resp::is_word(request.args[2], "off")) entry.kind = Kind::kReplyOff;
    if (resp::is_word(request.args[2], "skip")) entry.kind = Kind::kReplySkip;
  } else if (entry.kind == Kind::kOther) {
    entry.harmless = request.command->routing.has(commands::kChangesNothing);
    entry.changes_identity = request.command->routing.route == commands::Route::kLocal;
  }
  return entry;
}

void ReplayLog::answer_first(bool is_error) {
  first_since_ns_ = now_ns_;
  unanswered_bytes_ -= unanswered_.front().bytes;
  apply(std::move(unanswered_.front()), is_error);
  unanswered_.pop_front();
}

void ReplayLog::apply(Entry entry, bool is_error) {
  const Kind kind = entry.kind;
  if (transaction_.empty() && kind != Kind::kMulti) {
    if (is_error) return;
    if (kind == Kind::kUnwatch) end_transaction();
    if (kind == Kind::kReplyOff || (kind == Kind::kReplySkip && !muted_by_)) muted_by_ = kind;
    if (kind != Kind::kWatch) return;
    watch_bytes_ += entry.bytes;
    return watches_.push_back(std::move(entry.request));
  }
  if (kind == Kind::kExec || (kind == Kind::kDiscard && !is_error)) {
    identity_unknown_ = kind == Kind::kExec && transaction_changes_identity_;
    return end_transaction();
  }
  // In a transaction these two fail without dooming it.
  if (kind == Kind::kWatch || (kind == Kind::kMulti && (is_error || !transaction_.empty()))) return;
  if (is_error) return doom();
  transaction_bytes_ += entry.bytes;
  transaction_harmless_ &= entry.harmless;
  transaction_changes_identity_ |= entry.changes_identity;
  transaction_counted_ &= entry.counted;
  transaction_.push_back(std::move(entry.request));
}

// A queued command does nothing until EXEC.
bool ReplayLog::unanswered_are_harmless() const {
  bool queueing = !transaction_.empty();
  bool queue_harmless = transaction_harmless_;
  for (const Entry& entry : unanswered_) {
    if (entry.kind == Kind::kExec ? !queue_harmless : !queueing && !entry.harmless) return false;
    queue_harmless &= entry.harmless;
    queueing |= entry.kind == Kind::kMulti;
    if (entry.kind == Kind::kExec || entry.kind == Kind::kDiscard) {
      queueing = false;
      queue_harmless = true;
    }
  }
  return true;
}

void ReplayLog::drop_transaction() {
  transaction_ = std::vector<KeptRequest>();
  transaction_bytes_ = 0;
  doomed_ = transaction_changes_identity_ = false;
  transaction_harmless_ = transaction_counted_ = true;
}

void ReplayLog::drop_watches() {
  watches_ = std::vector<KeptRequest>();
  watch_bytes_ = 0;
}

}  // namespace stele::proxy
