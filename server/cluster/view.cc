#include "server/cluster/view.h"

#include <cassert>

#include "common/base/log.h"
#include "common/protocol/safeguards.h"

namespace stele::server {

ClusterView::ClusterView(net::Loop& loop, cluster::Coordinator& coordinator,
                         std::function<void()> on_news)
    : loop_(loop),
      coordinator_(coordinator),
      on_news_(std::move(on_news)),
      watch_(coordinator.watch([this] { refresh(); })),
      poll_timer_(loop.timer([this] { refresh(); })),
      retry_timer_(loop.timer([this] {
        if (binding_ == Binding::kUntilDecided) return send_proposal();
        proposal_.reset();
        on_news_();
      })) {
  refresh();
}

void ClusterView::refresh() {
  read_again_ = read_ != nullptr;
  if (read_again_) return;
  read_ = coordinator_.run({}, [this, sent_ns = loop_.now_ns(),
                                revision = state_.revision](const cluster::Outcome& outcome) {
    const bool answered = take(outcome, sent_ns, revision);
    // A watch may lag without bound.
    poll_timer_->start(!answered ? retry_ns() : read_again_ ? 0 : parameters().patience_ns());
    const std::unique_ptr<net::Operation> ended = std::move(read_);
    on_news_();
  });
}

void ClusterView::propose(cluster::Transaction transaction, Binding binding) {
  assert(!proposing());
  proposal_ = std::move(transaction);
  binding_ = binding;
  if (binding == Binding::kUntilDecided &&
      !protocol::enforced(protocol::Safeguard::kProposalsOutliveTimeout))
    binding_ = Binding::kNone;
  send_proposal();
}

cluster::Transaction ClusterView::swap_of(size_t shard, const cluster::ShardRecord& record) const {
  const std::string key = cluster::shard_key(shard);
  cluster::Transaction transaction{.puts = {{key, cluster::encode(record)}}};
  if (protocol::enforced(protocol::Safeguard::kSwapsCompare))
    transaction.conditions.push_back({key, state_.shards[shard].revision});
  return transaction;
}

// Revisions only rise, so once one attempt has been applied or refused, no other can land.
void ClusterView::send_proposal() {
  swap_ = coordinator_.run(*proposal_, [this, sent_ns = loop_.now_ns(), revision = state_.revision](
                                           const cluster::Outcome& outcome) {
    take(outcome, sent_ns, revision) ? proposal_.reset() : retry_timer_->start(retry_ns());
    const std::unique_ptr<net::Operation> ended = std::move(swap_);
    on_news_();
  });
}

bool ClusterView::take(const cluster::Outcome& outcome, int64_t sent_ns, int64_t revision_then) {
  if (outcome.kind == cluster::Outcome::Kind::kUnknown) return fail(outcome.error);
  if (outcome.listing.revision < revision_then)
    return fail("its revision has gone back, as after a restore; restart all the servers");
  try {
    state_.update(outcome.listing);
  } catch (const cluster::RecordError& error) {
    return fail(error.what());
  }
  if (!std::exchange(error_, {}).empty()) log::info("etcd answers again");
  fresh_as_of_ns_ = std::max(fresh_as_of_ns_, sent_ns);
  return true;
}

bool ClusterView::fail(const std::string& error) {
  if (error_.empty()) log::warning("cannot use etcd, and trying again: {}", error);
  error_ = error.empty() ? "no answer" : error;
  return false;
}

}  // namespace stele::server
