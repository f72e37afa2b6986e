#include "server/cluster/node.h"

#include <algorithm>

#include "common/acl/password.h"
#include "common/base/log.h"
#include "server/cluster/choices.h"
#include "server/scripting/libraries.h"

namespace stele::server {
namespace {

constexpr size_t kMaxCallers = 64;

}  // namespace

using protocol::enforced;
using protocol::Safeguard;

Node::Node(net::Loop& loop, Engine& engine, Export& exported, cluster::Coordinator& coordinator,
           Owner& owner)
    : loop_(loop),
      engine_(engine),
      export_(exported),
      owner_(owner),
      view_(loop, coordinator, [this] { advance(); }),
      enrollment_(config(), view_, fmt::format("{:016x}", loop.random())),
      replayer_(engine),
      context_{loop,
               engine,
               exported,
               view_,
               log_,
               uncommitted_,
               replayer_,
               [this] { take_frames(); },
               [this](int64_t at_ns) { advance_by(at_ns); }},
      gate_(context_),
      timer_(loop.timer([this] { advance(); })) {
  engine_.store().join_cluster(uncommitted_);
  engine_.store().follow_primary(true);
  engine_.set_slots({});
  publish_topology();
  engine_.registry().bind("role", [this](Call& call) { report().write_role(call.reply); });
  for (const char* name : {"replicaof", "slaveof"}) {
    engine_.registry().bind(
        name, [](Call& call) { call.reply.error("ERR REPLICAOF not allowed in cluster mode."); });
  }
}

Node::~Node() = default;

void Node::start() {
  timer_ns_ = advanced_ns_ = loop_.now_ns();
  advance();
}

void Node::leave(std::function<void()> done) {
  on_left_ = std::move(done);
  if (!std::exchange(leaving_, true))
    leave_by_ns_ = loop_.now_ns() + 2 * view_.parameters().promise_ns();
  if (timer_ns_ == 0) return finish_leaving(leave_by_ns_);
  advance_by(0);
}

void Node::after_updates() {
  if (primary_) primary_->close_batch();
}

void Node::keep_alive() {
  const int64_t now_ns = loop_.now_ns();
  if (now_ns - std::max(kept_alive_ns_, advanced_ns_) < view_.parameters().heartbeat_ns()) return;
  kept_alive_ns_ = now_ns;
  if (primary_) primary_->keep_alive(now_ns);
  if (standby_) standby_->keep_alive();
}

bool Node::is_secret(std::string_view given) {
  const std::string known = acl::hash_password(view_.parameters().secret);
  return state().created() && acl::contains_hash({&known, 1}, acl::hash_password(given));
}

void Node::accept(net::Channel& channel) {
  if (callers_.size() == kMaxCallers) return;
  callers_.push_back(
      {std::make_unique<PeerLink>(loop_, channel, context_.on_frames), loop_.now_ns()});
  // A call usually follows a change of the records.
  view_.refresh();
  advance_by(0);
}

NodeReport Node::report() const {
  return {config(), view_,          engine_.store(), log_,          id(),
          shard_,   primary_.get(), standby_.get(),  loop_.now_ns()};
}

void Node::advance_by(int64_t at_ns) {
  if (at_ns >= timer_ns_) return;
  const int64_t now_ns = loop_.now_ns();
  timer_ns_ = std::max(at_ns, now_ns);
  timer_->start(timer_ns_ - now_ns);
}

void Node::advance() {
  if (timer_ns_ == 0) return;
  const int64_t now_ns = loop_.now_ns();
  discount_pause(now_ns);
  timer_ns_ = now_ns + view_.parameters().heartbeat_ns();
  timer_->start(timer_ns_ - now_ns);

  if (!engine_.in_script()) {
    engine_.begin_batch();
    check_enrollment();
    publish_topology();
    take_role(now_ns);
  }
  if (primary_ && primary_->is_current()) note_members(state().shards[*shard_].members.size());
  if (leaving_ && primary_) primary_->resign();
  if (leaving_ && standby_) standby_->resign();
  if (standby_) standby_->advance(now_ns);
  std::erase_if(callers_, [&](Caller& caller) {
    return answer(caller) == Answer::kGiven ||
           now_ns - caller.since_ns > view_.parameters().promise_ns();
  });
  if (primary_) {
    const size_t replicas = primary_->replicas().listed();
    primary_->advance(now_ns);
    if (primary_->replicas().listed() > replicas) gate_.on_replica_added();
  } else {
    empty_store(now_ns);
  }
  engine_.host().after_commands();
  gate_.review();
  if (on_left_) finish_leaving(now_ns);
}

void Node::take_frames() {
  if (standby_) standby_->take_frames();
  if (primary_) primary_->take_frames();
  if (!callers_.empty()) advance_by(0);
  gate_.review();
}

// The timers of a process that has stood still fire before it has read what came meanwhile.
void Node::discount_pause(int64_t now_ns) {
  const int64_t pause_ns =
      now_ns - std::exchange(advanced_ns_, now_ns) - view_.parameters().heartbeat_ns();
  if (pause_ns < view_.parameters().heartbeat_ns()) return;
  if (primary_) primary_->replicas().discount_pause(pause_ns, now_ns);
  if (standby_) standby_->discount_pause(pause_ns, now_ns);
}

void Node::check_enrollment() {
  if (expelled()) return;
  if (enrollment_.update()) {
    assert(!primary_);
    standby_.reset();
    emptying_ = shard_.has_value();
    shard_.reset();
    broken_ = false;
    owner_.on_copy_changed(false);
  }
  if (expelled()) owner_.on_expelled(enrollment_.expulsion());
}

void Node::publish_topology() {
  int64_t version = 0;
  for (const auto& record : state().shards) version = std::max(version, record.revision);
  if (version == map_version_) return;
  const bool newly_created = std::exchange(map_version_, version) == 0;
  gate_.set_map_version(version);
  export_.topology().publish(protocol::format_topology(state().topology()));
  // They were greeted with a lease that the cluster's timings may not allow.
  if (newly_created) export_.topology().end_sessions();
}

void Node::take_role(int64_t now_ns) {
  if (standby_ && !standby_->failure().empty()) {
    log::error("giving up this copy of shard {}: {}", *shard_, standby_->failure());
    broken_ = true;
    owner_.on_copy_changed(false);
  }
  if (primary_ && (expelled() || !primary_->is_current())) step_down();
  if (id() == 0 || broken_ || expelled()) {
    standby_.reset();
    return enrollment_.renew();
  }
  if (const std::optional<size_t> listed = state().shard_of(id())) {
    const cluster::ShardRecord& record = state().shards[*listed];
    const bool leads = record.members.front().id == id();
    set_slots(record.slots);
    owner_.on_copy_changed(true);
    if (leads && !primary_) promote(*listed, now_ns);
    if (!leads && !standby_)
      standby_ = std::make_unique<Standby>(context_, *listed, id(), /*has_log=*/true);
    shard_ = listed;
  } else if (shard_) {
    if (standby_) standby_->advance(now_ns);
    if (!leaving_ && (!standby_ || !standby_->linked())) enrollment_.renew(shard_);
  }
  is_spare() ? volunteer_.advance(enrollment_.as_member(), now_ns) : volunteer_.withdraw();
}

void Node::promote(size_t shard, int64_t now_ns) {
  const cluster::ShardRecord& record = state().shards[shard];
  const bool founds = !standby_;
  int64_t start_ns =
      founds ? now_ns + view_.parameters().promise_ns() : standby_->promised_until_ns();
  if (record.handed_over ||
      !enforced(founds ? Safeguard::kRestartWaits : Safeguard::kPromiseAwaited))
    start_ns = 0;
  standby_.reset();
  engine_.store().follow_primary(false);
  primary_ = std::make_unique<Primary>(context_, shard, start_ns);
  members_ = record.members.size();
  gate_.set_primary(primary_.get());
  if (founds && !record.handed_over)
    log::warning(
        "every copy of shard {} is gone, so it starts afresh, or from this server's snapshot",
        shard);
  if (founds && record.slots.any()) owner_.on_founding();
}

void Node::step_down() {
  log::info("no longer the primary of shard {}", *shard_);
  primary_->close_batch();
  gate_.drop_held_replies();
  gate_.set_primary(nullptr);
  primary_.reset();
  engine_.store().follow_primary(true);
  gate_.redirect_waiting_clients();
  export_.topology().end_sessions();
}

void Node::set_slots(const protocol::SlotSet& slots) {
  const protocol::SlotSet& before = engine_.config().slots;
  if (slots == before) return;
  const bool loses = (before & ~slots).any();
  engine_.set_slots(slots);
  gate_.on_slots_changed();
  if (loses && primary_ && enforced(Safeguard::kMoveEndsSessions))
    export_.topology().end_sessions();
}

// What was written while there were enough replicas would now be acknowledged with too few.
void Node::note_members(size_t members) {
  if (std::exchange(members_, members) > members && members <= config().min_replicas_to_write)
    gate_.drop_held_replies();
}

// Revoking comes first and in steps, so that no flush has to, this one or a later primary's.
void Node::empty_store(int64_t now_ns) {
  Store& store = engine_.store();
  if (const DatabaseSet all = DatabaseSet().set(); store.exposure().described(all)) {
    store.exposure().revoke_some(all);
    return advance_by(now_ns);
  }
  if (!std::exchange(emptying_, false)) return;
  {
    const Update update(store, engine_.unix_ms());
    for (int db = 0; db < protocol::kDatabases; ++db) store.flush(db);
  }
  engine_.scripts().libraries().flush();
  engine_.set_slots({});
  log_.restart_at({});
  uncommitted_.forget();
  advance_by(now_ns);
}

Node::Answer Node::answer(Caller& caller) {
  using Purpose = peer::Hello::Purpose;
  PeerLink& link = *caller.link;
  const auto decline = [&link](std::string_view why) {
    link.send(peer::Decline{}, why);
    link.flush();
    return Answer::kGiven;
  };
  std::optional<peer::Frame> frame = link.front();
  if (!frame) return link.failure().empty() ? Answer::kLater : Answer::kGiven;
  const std::optional<peer::Hello> hello = frame->take<peer::Hello>();
  if (!hello || hello->version != peer::kVersion)
    return decline("it speaks another version of the protocol");
  if (hello->callee_id > id() || hello->shard >= state().shards.size()) return Answer::kLater;
  const cluster::ShardRecord& record = state().shards[hello->shard];
  if (hello->callee_id < id()) return decline("it is no longer that copy");
  if (hello->epoch > record.epoch || engine_.in_script()) return Answer::kLater;
  if (hello->epoch < record.epoch &&
      (hello->purpose != Purpose::kFollow || enforced(Safeguard::kOldEpochRefused)))
    return decline("the shard has another primary by now");

  if (hello->purpose == Purpose::kImport) {
    if (!primary_ || shard_ != hello->shard) return decline("it is not the primary");
    if (const std::string_view why = primary_->import_obstacle(); !why.empty()) return decline(why);
    link.pop(*frame);
    primary_->begin_import(std::move(caller.link));
    return Answer::kGiven;
  }
  // The proposal may change its id, or make it another shard's founder.
  if (record.find(id()) == nullptr && (view_.proposing() || emptying_)) return Answer::kLater;
  if (hello->purpose == Purpose::kJoin) {
    if (!is_spare()) return decline("it is no spare");
    log::info("taking a copy of shard {}", hello->shard);
    shard_ = hello->shard;
    set_slots(record.slots);
    standby_ = std::make_unique<Standby>(context_, hello->shard, id(), /*has_log=*/false);
  } else if (!standby_ || shard_ != hello->shard || !standby_->has_log()) {
    return decline("it has no copy of the shard");
  }
  link.pop(*frame);
  standby_->attach(std::move(caller.link));
  return Answer::kGiven;
}

void Node::finish_leaving(int64_t now_ns) {
  const bool listed = !expelled() && !broken_ && state().shard_of(id());
  const bool can_leave =
      primary_ ? primary_->is_current() && primary_->has_successor() : standby_ != nullptr;
  if (listed && can_leave && now_ns < leave_by_ns_) return;
  if (listed && can_leave) log::warning("stopping without having left shard {}", *shard_);
  std::exchange(on_left_, nullptr)();
}

}  // namespace stele::server
