#include "server/cluster/primary.h"

#include <algorithm>

#include "common/base/log.h"

namespace stele::server {
namespace {

// Clients on the same core get their turn.
constexpr int64_t kPurgePauseNs = 100 * kMicrosecond;

}  // namespace

using protocol::enforced;
using protocol::Safeguard;
using Binding = ClusterView::Binding;

Primary::Primary(const NodeContext& context, size_t shard, int64_t start_ns)
    : context_(context),
      shard_(shard),
      epoch_(record().epoch),
      start_ns_(start_ns),
      replicas_(context, shard, epoch_),
      purge_(context.engine.store()) {
  replicas_.follow_record(record());
}

bool Primary::is_current() const {
  return shard_ < context_.state().shards.size() && record().epoch == epoch_ &&
         !record().members.empty();
}

int64_t Primary::lease_ns(int64_t now_ns) const {
  if (!started_ || withholds_leases_ || !has_mandate(now_ns)) return 0;
  const int64_t longest_ns = context_.parameters().patience_ns();
  const int64_t left_ns = std::max<int64_t>(replicas_.mandate_ends_ns() - now_ns, 0);
  return left_ns < longest_ns && enforced(Safeguard::kLeaseWithinMandate) ? left_ns : longest_ns;
}

void Primary::take_frames() {
  if (replicas_.take_frames() || busy()) context_.advance_by(0);
}

void Primary::advance(int64_t now_ns) {
  if (!is_current()) return;
  replicas_.follow_record(record());
  replicas_.advance(now_ns);
  start_if_due(now_ns);
  advance_moves(now_ns);
  if (handover_) advance_handover(now_ns);
  if (!context_.view.proposing() && !drop_replica(now_ns) && !add_replica(now_ns) && !busy())
    follow_plan(now_ns);

  const Fence* fence = handover_ ? &*handover_ : export_ ? export_->fence() : nullptr;
  withholds_leases_ = fence != nullptr && fence->withholds_leases();
  closed_ = (fence != nullptr && fence->closed()) || (import_ && import_->closed());

  Store& store = context_.engine.store();
  if (!serves(now_ns) || import_ || replicas_.full() || store.updating() ||
      !store.has_foreign_keys())
    return;
  if (is_obsolete(context_.state(), shard_)) return;
  purge_.step(context_.engine.unix_ms());
  context_.advance_by(now_ns + kPurgePauseNs);
}

void Primary::close_batch() {
  replicas_.close_batch();
  if (export_ && !context_.engine.store().updating()) export_->send_changes();
}

void Primary::keep_alive(int64_t now_ns) {
  replicas_.keep_alive(now_ns);
  if (export_) export_->keep_alive();
  if (import_) import_->keep_alive();
}

bool Primary::has_successor() const { return !successors(context_.state(), shard_).empty(); }

std::string_view Primary::import_obstacle() const {
  if (!started_ || resigning_ || context_.engine.loading()) return "it is not serving";
  return busy() || context_.engine.store().has_foreign_keys() ? "it is busy with other slots" : "";
}

void Primary::begin_import(std::unique_ptr<PeerLink> link) {
  import_ = std::make_unique<SlotImport>(context_, replicas_, shard_, std::move(link));
}

std::string_view Primary::task() const {
  if (context_.engine.loading()) return "loading";
  if (busy()) return handover_ ? "handing-over" : export_ ? "exporting" : "importing";
  if (replicas_.joiner() != nullptr) return "copying";
  return context_.engine.store().has_foreign_keys() ? "purging" : "none";
}

uint64_t Primary::task_keys() const {
  if (export_) return export_->keys();
  return replicas_.joiner() != nullptr ? replicas_.joiner()->copied_keys() : 0;
}

// A lease that this process granted in an earlier term is for other keys.
void Primary::start_if_due(int64_t now_ns) {
  if (started_) return;
  if (now_ns < start_ns_) return context_.advance_by(start_ns_);
  if (context_.exported.sessions().any_may_read(now_ns)) return;
  started_ = true;
  context_.uncommitted.note_every_bucket();
  context_.uncommitted.withhold(false);
  log::info("serving shard {} as its primary, in epoch {}", shard_, epoch_);
}

void Primary::advance_moves(int64_t now_ns) {
  if (import_) import_->advance(now_ns);
  if (import_ && (import_->ended() || (resigning_ && !import_->closed()))) import_.reset();
  if (!export_) return;
  export_->advance(now_ns);
  if (!export_->ended() && (!resigning_ || export_->bound())) return;
  export_->failure().empty() ? last_error_.clear() : note_failure(export_->failure(), now_ns);
  export_.reset();
}

// If the swap has landed, this is no longer in office and does not get here.
void Primary::advance_handover(int64_t now_ns) {
  if (context_.view.proposing() && handover_proposed_) return;
  if (handover_proposed_ || handover_->overdue(now_ns)) {
    note_failure(handover_proposed_ ? "cannot hand over: the record changed meanwhile"
                                    : "cannot hand over: etcd or the replicas are too slow",
                 now_ns);
    handover_proposed_ = false;
    return handover_.reset();
  }
  handover_->advance(now_ns);
  const cluster::Member* next = successor(now_ns);
  if (next == nullptr) return handover_.reset();
  if (!handover_->closed() || replicas_.pending() != 0 || context_.view.proposing()) return;
  log::info("handing shard {} over to {}", shard_, next->name);
  context_.view.propose(
      context_.view.swap_of(shard_, led_by(record(), next->id, /*handed_over=*/true)),
      Binding::kUntilDecided);
  handover_proposed_ = true;
}

bool Primary::drop_replica(int64_t now_ns) {
  const cluster::Member* victim = nullptr;
  std::string_view why;
  for (const RemoteReplica& replica : replicas_.replicas()) {
    if (&replica == replicas_.joiner() || replica.fault(now_ns).empty()) continue;
    victim = &replica.member();
    why = replica.fault(now_ns);
  }
  if (victim == nullptr) {
    victim = surplus_member(context_.state(), shard_);
    why = "it is being drained";
  }
  if (victim == nullptr) return false;
  if (context_.view.reachable())
    log::warning("dropping {} from shard {}: {}", victim->name, shard_, why);
  context_.view.propose(context_.view.swap_of(shard_, without(record(), victim->id)),
                        Binding::kNone);
  return true;
}

bool Primary::add_replica(int64_t now_ns) {
  const RemoteReplica* joiner = replicas_.joiner();
  if (joiner == nullptr) {
    if (!started_ || resigning_ || context_.engine.loading()) return false;
    std::erase_if(backoff_until_, [now_ns](const auto& spare) { return spare.second <= now_ns; });
    const auto eligible = [this](int64_t id) { return !backoff_until_.contains(id); };
    if (const auto spare = choose_spare(context_.state(), shard_, eligible))
      replicas_.invite(*spare);
    return false;
  }
  const cluster::Member& member = joiner->member();
  if (const std::string_view fault = joiner->fault(now_ns); !fault.empty()) {
    note_failure(fmt::format("cannot copy shard {} to {}: {}", shard_, member.name, fault), now_ns);
    backoff_until_[member.id] = now_ns + context_.parameters().patience_ns() * 2;
    replicas_.abandon_joiner();
    context_.advance_by(now_ns);
    return false;
  }
  if (joiner->stage() != RemoteReplica::Stage::kCounted || closed_ ||
      (!joiner->acknowledged() && enforced(Safeguard::kMarkerAwaited))) {
    return false;
  }
  cluster::ShardRecord with_it = record();
  with_it.members.push_back(member);
  cluster::Transaction addition = context_.view.swap_of(shard_, with_it);
  // It may be giving up just now, and would then throw its copy away.
  addition.conditions.push_back({cluster::server_key(member.name), member.id});
  context_.view.propose(std::move(addition), Binding::kUntilDecided);
  last_error_.clear();
  return true;
}

void Primary::follow_plan(int64_t now_ns) {
  Engine& engine = context_.engine;
  const cluster::State& state = context_.state();
  if (!context_.view.reachable() || now_ns < rest_until_ns_ || engine.loading()) return;
  // A pause is this server's alone, so its keys stay here until that is over.
  if (engine.pause().wanted() != Pause::Level::kNone && !resigning_) return;
  if ((resigning_ || must_hand_over(state, shard_)) && successor(now_ns) != nullptr &&
      (started_ || !enforced(Safeguard::kHandoverAwaitsPromise))) {
    handover_.emplace(context_, Safeguard::kHandoverEndsLeases);
    return;
  }
  if (!started_ || resigning_) return;
  if (is_obsolete(state, shard_)) {
    // Stepping down would close the clients whose replies are still held.
    if (replicas_.pending() != 0) return;
    const cluster::ShardRecord empty{.epoch = epoch_};
    return context_.view.propose(context_.view.swap_of(shard_, empty), Binding::kNone);
  }
  const std::vector<SlotMove> moves = due_moves(state, shard_);
  if (moves.empty()) return;
  export_ = std::make_unique<SlotExport>(context_, replicas_, shard_,
                                         moves[context_.loop.random() % moves.size()]);
}

const cluster::Member* Primary::successor(int64_t now_ns) const {
  for (const cluster::Member* member : successors(context_.state(), shard_)) {
    const RemoteReplica& replica = *replicas_.find(member->id);
    if (replica.following() && replica.fault(now_ns).empty() && replica.acknowledged())
      return member;
  }
  return nullptr;
}

// The rest varies, or two shards that have slots for each other would go on refusing each other.
void Primary::note_failure(std::string error, int64_t now_ns) {
  if (error != last_error_) log::info("{}; trying again later", error);
  last_error_ = std::move(error);
  const auto heartbeats = static_cast<int64_t>(1 + context_.loop.random() % 4);
  rest_until_ns_ = now_ns + heartbeats * context_.parameters().heartbeat_ns();
}

}  // namespace stele::server
