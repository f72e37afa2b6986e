#include "proxy/forward/resender.h"

#include <algorithm>
#include <cassert>

namespace stele::proxy {

void Resender::add(Ref<Exchange> exchange, std::unique_ptr<Job> job) {
  assert(exchange->way && exchange->unanswered > 0);
  exchange->carrier = Exchange::Carrier::kResender;
  tasks_.push_back({std::move(exchange), std::move(job)});
  replies_.set_resending(true);
}

void Resender::advance(bool killed) {
  if (replies_.any_returned()) {
    if (replies_.any_in_flight()) return;
    take_returned();
  }
  deliver();
  // A read that is sent again could see a later write whose fate is unknown.
  const bool hopeless =
      killed || broken_ ||
      (replies_.broken() && protocol::enforced(protocol::Safeguard::kLostReadsNeverPassWrites));
  ended_ |= hopeless || map_changes_ != router_.shards().map().changes();
  while (!tasks_.empty()) {
    if (ended_ && any_in_flight()) return;
    if (hopeless) return abandon();
    if (ended_) begin_round();
    while (passed_ < tasks_.size() && send(tasks_[passed_])) ++passed_;
    deliver();
    if (!ended_) break;
  }
  if (!tasks_.empty()) return;
  ended_ = true;
  router_.forget_setbacks();
  replies_.set_resending(false);
}

size_t Resender::buffered_bytes() const {
  size_t bytes = 0;
  for (const Task& task : tasks_) {
    for (const Job::Part& part : task.job->parts())
      bytes += part.attempt ? part.attempt->buffer.size() : 0;
  }
  return bytes;
}

void Resender::on_lost(const Exchange& attempt) {
  broken_ |= attempt.broken;
  note_return(attempt);
  waiter_.wake(0);
}

void Resender::take_returned() {
  for (const Ref<Exchange>& exchange : replies_.take_returned()) {
    note_return(*exchange);
    for (const KeptRequest& request : std::span(exchange->requests).last(exchange->unanswered)) {
      add(exchange, Job::resend(request, exchange->way->shard, exchange->sink != nullptr));
    }
  }
}

void Resender::note_return(const Exchange& exchange) {
  ended_ = true;
  returned_by_ = exchange.way->shard;
  connection_lost_ |= exchange.carrier == Exchange::Carrier::kNoneSinceLoss;
}

bool Resender::any_in_flight() const {
  return std::any_of(tasks_.rend() - static_cast<ptrdiff_t>(passed_), tasks_.rend(),
                     [](const Task& task) {
                       return std::ranges::any_of(task.job->parts(), [](const Job::Part& part) {
                         return part.attempt && part.attempt->in_flight();
                       });
                     });
}

void Resender::begin_round() {
  ended_ = false;
  passed_ = 0;
  map_changes_ = router_.shards().map().changes();
  used_.assign(router_.shards().size(), nullptr);
  const std::optional<size_t> shard = std::exchange(returned_by_, std::nullopt);
  if (!shard || router_.bear_setback(std::exchange(connection_lost_, false))) return;
  for (const Task& task : tasks_) {
    if (task.job->due()) task.job->fail(router_.shards()[*shard].unreachable_error());
  }
}

bool Resender::send(const Task& task) {
  Job& job = *task.job;
  if (job.due()) job.plan(router_.shards().map(), router_.shards().slots());
  if (!reach(job)) return false;

  Way way = *task.exchange->way;
  const auto upstream_for = [&](const Job::Part& part) -> Upstream& {
    return upstreams_.get(router_.shards()[part.placement.shard], way.db, way.protocol, way.lane);
  };
  for (const Job::Part& part : job.parts()) {
    const Upstream* used = part.due() ? used_[part.placement.shard] : nullptr;
    ended_ |= used != nullptr && used != &upstream_for(part);
  }
  if (ended_) return false;

  const commands::Command* command = job.command();
  for (Job::Part& part : job.parts()) {
    if (!part.due()) continue;
    way.shard = part.placement.shard;
    Upstream& upstream = upstream_for(part);
    used_[way.shard] = &upstream;
    Exchange& attempt = part.begin_attempt();
    attempt.owner = this;
    attempt.way = way;
    attempt.unanswered = 1;
    if (command == nullptr || command->routing.has(commands::kChangesNothing))
      attempt.harmless_tail = 1;
    upstream.add(Ref<Exchange>(&attempt));
    upstream.name_map();
    upstream.act_for(*way.user);
    part.request.write_to(upstream.requests());
  }
  return true;
}

// No part goes until all can.
bool Resender::reach(Job& job) {
  router_.release();
  std::vector<Job::Part>& parts = job.parts();
  for (size_t i = 0; i < parts.size();) {
    Job::Part& part = parts[i++];
    if (!part.due()) continue;
    const bool soon = job.best_effort() && part.placement.kind == Placement::Kind::kOneShard;
    const Destination destination = soon
                                        ? router_.reach_soon(router_.shards()[part.placement.shard])
                                        : router_.reach(part.placement);
    if (destination.status == Destination::Status::kWait) return false;
    if (destination.shard == nullptr) {
      parts.erase(parts.begin() + static_cast<ptrdiff_t>(--i));
      if (!soon || parts.empty()) job.fail(destination.error);
      continue;
    }
    part.placement = Placement::at(destination.shard->index());
    // A script might write, and would then hold up the other clients of its upstream.
    const commands::Command* command = job.command();
    if (command != nullptr &&
        destination.shard->pause() >= (command->routing.has(commands::kRunsScript)
                                           ? protocol::Pause::kWrites
                                           : pause_that_holds(*command))) {
      router_.hold();
      return false;
    }
  }
  return true;
}

void Resender::deliver() {
  for (; !tasks_.empty() && tasks_.front().job->done(); tasks_.pop_front()) {
    const auto& [exchange, job] = tasks_.front();
    if (exchange->sink != nullptr) {
      const size_t before = exchange->sink->size();
      job->write_reply(*exchange->sink);
      exchange->largest_reply_bytes =
          std::max(exchange->largest_reply_bytes, exchange->sink->size() - before);
      if (!job->error().empty()) errors_.count(job->error());
    }
    --exchange->unanswered;
    passed_ -= passed_ > 0 ? 1 : 0;
  }
}

// The queue stays resending(), since its client is about to be closed.
void Resender::abandon() {
  for (const Task& task : std::exchange(tasks_, {})) task.exchange->broken = true;
  passed_ = 0;
}

}  // namespace stele::proxy
