#include "proxy/forward/forwarder.h"

#include <algorithm>
#include <cassert>
#include <charconv>

#include "common/connection/handshake.h"
#include "proxy/forward/denials.h"

namespace stele::proxy {
namespace {

Lane lane_for(const Request& request, size_t likely_reply_bytes) {
  const commands::Routing& routing = request.command->routing;
  if (routing.has(commands::kPauses | commands::kChangesUsers)) return Lane::kPause;
  if (routing.has(commands::kRunsScript | commands::kTakesLong)) return Lane::kSlow;
  const bool bulky = request.bytes.size() >= kBulkLaneBytes ||
                     (!routing.has(commands::kShortReply) && likely_reply_bytes >= kBulkLaneBytes);
  return bulky ? Lane::kBulk : Lane::kShort;
}

}  // namespace

Dispatch Forwarder::forward(const Request& request) {
  if (Shard* shard = router_.sole_shard()) return forward_to(*shard, request);
  const Placement placement = router_.place(request);
  if (placement.kind == Placement::Kind::kSeveralShards) return split(request);
  const Destination destination = router_.reach(placement);
  if (destination.shard == nullptr) return wait_or_fail(request, destination);
  return forward_to(*destination.shard, request);
}

Dispatch Forwarder::forward_to(Shard& shard, const Request& request) {
  const Target target = target_for(shard, request);
  if (target.upstream == nullptr) return Dispatch::kWait;
  begin(target, request);
  write(target, request);
  if (request.command->routing.has(commands::kSetsString)) {
    refresh_.note_write(shard.session(), *target.upstream, identity_.db, request);
  }
  return Dispatch::kTaken;
}

Dispatch Forwarder::broadcast(const Request& request, Merger merger) {
  if (in_cluster()) return run_alone(request, Job::broadcast(request, std::move(merger)));
  const bool best_effort = request.command->routing.has(commands::kBestEffort);
  std::vector<Target> targets;
  std::string first_error;
  for (size_t index = 0; index < router_.shards().size(); ++index) {
    const Destination destination = router_.reach(router_.shards()[index]);
    if (destination.status == Destination::Status::kFailed && best_effort) {
      if (first_error.empty()) first_error = destination.error;
      continue;
    }
    if (destination.shard == nullptr) return wait_or_fail(request, destination);
    targets.push_back(target_for(*destination.shard, request));
    if (targets.back().upstream == nullptr) return Dispatch::kWait;
  }
  if (targets.empty()) return fail(request, first_error);
  replies_.begin_merge(targets.size(), std::move(merger));
  for (const Target target : targets) {
    begin(target, request);
    write(target, request);
  }
  return Dispatch::kTaken;
}

Dispatch Forwarder::scan(const Request& request) {
  const size_t shards = router_.shards().size();
  if (shards == 1 && !in_cluster()) return forward(request);
  const std::string_view text = request.args[1];
  uint64_t cursor = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), cursor);
  if (error != std::errc() || end != text.end()) return fail(request, "ERR invalid cursor");
  if (in_cluster()) return run_alone(request, Job::scan(request, cursor));

  // The cursor is the server's own times the number of servers, plus the server's position.
  const Destination destination = router_.reach(router_.shards()[cursor % shards]);
  if (destination.shard == nullptr) return wait_or_fail(request, destination);
  const Target target = target_for(*destination.shard, request);
  if (target.upstream == nullptr) return Dispatch::kWait;
  const std::string own_cursor = std::to_string(cursor / shards);
  std::vector<std::string_view> args(request.args.begin(), request.args.end());
  args[1] = own_cursor;
  replies_.begin_merge(
      1, merger_of_text([shard = target.shard, shards](Parts parts, resp::Output& output) {
        const auto to_client = [&](uint64_t own) {
          return own != 0 ? own * shards + shard : (shard + 1) % shards;
        };
        rewrite_scan_cursor(parts.front(), to_client, output);
      }));
  begin(target, request);
  write(target, args);
  return Dispatch::kTaken;
}

Dispatch Forwarder::share_script(const Request& request) {
  const Placement placement = router_.place(request);
  std::vector<std::pair<Target, bool>> targets;
  for (size_t index = 0; index < router_.shards().size(); ++index) {
    Shard& shard = router_.shards()[index];
    const bool runs_it = placement.kind == Placement::Kind::kOneShard && placement.shard == index;
    if (runs_it || !shard.ready()) continue;
    targets.emplace_back(target_for(shard, request),
                         shard.session().offers(protocol::Capability::kCache));
    if (targets.back().first.upstream == nullptr) return Dispatch::kWait;
  }
  for (const auto& [target, caches] : targets) {
    const std::string_view words[] = {caches ? protocol::kCommand : "SCRIPT",
                                      caches ? "CACHE" : "LOAD", request.args[1]};
    begin_unanswered(target, request);
    write(target, words);
  }
  return Dispatch::kTaken;
}

void Forwarder::show(const Request& request) {
  const Placement placement = router_.place(request);
  size_t index = placement.kind == Placement::Kind::kOneShard ? placement.shard : 0;
  while (index < router_.shards().size() && !router_.shards()[index].ready()) ++index;
  if (index == router_.shards().size() || !router_.shards()[index].mirrors()) return;
  const Target target = any_target_for(router_.shards()[index], request);
  if (target.upstream == nullptr) return;

  const std::string db = std::to_string(identity_.db);
  std::vector<std::string_view> words = {protocol::kCommand, "SAW", db, identity_.address};
  for (size_t i = 0; i < request.args.size(); ++i) {
    words.push_back(connection::is_secret(*request.command, request.args, i) ? ""
                                                                             : request.args[i]);
  }
  begin_unanswered(target, request);
  write(target, words);
}

Dispatch Forwarder::deny(const Request& request, bool at_exec) {
  Shard* shard = log_keeper();
  if (shard == nullptr) {
    const acl::Context context = at_exec ? acl::Context::kExec : acl::Context::kTopLevel;
    return fail(request, acl::denial_error(request.denied_for, *request.command, context));
  }
  const Target target = target_for(*shard, request);
  if (target.upstream == nullptr) return Dispatch::kWait;
  resp::Output denial;
  write_denial(denial, request, {.identity = identity_}, at_exec);
  begin_harmless(target, request);
  write(target, denial);
  return Dispatch::kTaken;
}

void Forwarder::report_failed_login(const Request& request, std::string_view user) {
  Shard* shard = log_keeper();
  if (shard == nullptr) return;
  const Target target = any_target_for(*shard, request);
  if (target.upstream == nullptr) return;
  resp::Output denial;
  write_failed_login(denial, request, user, {.identity = identity_});
  begin_unanswered(target, request);
  write(target, denial);
}

std::optional<Dispatch> Forwarder::verify(const Request& request, std::string_view user,
                                          std::string_view hash, Merger merger) {
  const Destination any = router_.reach(Placement{});
  if (any.shard == nullptr) return wait_or_fail(request, any);
  std::vector<Target> targets;
  for (size_t index = 0; index < router_.shards().size(); ++index) {
    Shard& shard = router_.shards()[index];
    if (!shard.ready() || !shard.has_users()) continue;
    targets.push_back(target_for(shard, request));
    if (targets.back().upstream == nullptr) return Dispatch::kWait;
  }
  if (targets.empty()) return fail(request, "ERR no server that has users is reachable");
  const bool muted = replies_.muted();
  replies_.set_muted(false);
  replies_.begin_merge(targets.size(), std::move(merger));
  const std::string_view words[] = {protocol::kCommand, "VERIFY", user, hash};
  for (const Target target : targets) {
    begin_harmless(target, request);
    write(target, words);
  }
  replies_.set_muted(muted);
  return std::nullopt;
}

Shard* Forwarder::log_keeper() const {
  for (size_t index = 0; index < router_.shards().size(); ++index) {
    Shard& shard = router_.shards()[index];
    if (shard.ready() && shard.has_users()) return &shard;
  }
  return nullptr;
}

Forwarder::Target Forwarder::target_for(Shard& shard, const Request& request) {
  // An earlier command for the same key may be on its way back from the old owner.
  if (const uint64_t changes = router_.shards().map().changes(); changes != map_changes_) {
    if (!replies_.empty() && protocol::enforced(protocol::Safeguard::kMapChangeAwaitsReplies))
      return {shard.index(), nullptr};
    map_changes_ = changes;
    latest_.clear();
  }
  Upstream& wanted = upstreams_.get(shard, identity_.db, identity_.protocol,
                                    lane_for(request, replies_.recent_reply_bytes()));
  if (latest_.empty()) latest_.resize(router_.shards().size());
  const Latest& latest = latest_[shard.index()];
  if (!latest.exchange || !latest.exchange->in_flight()) return {shard.index(), &wanted};
  return {shard.index(), latest.upstream->suits(wanted) ? latest.upstream : nullptr};
}

Forwarder::Target Forwarder::any_target_for(Shard& shard, const Request& request) {
  const Target target = target_for(shard, request);
  if (target.upstream != nullptr || map_changes_ != router_.shards().map().changes()) return target;
  return {target.shard, latest_[target.shard].upstream};
}

void Forwarder::begin(Target target, const Request& request) {
  expect_reply(target, request);
  target.upstream->act_for(*identity_.user);
  if (monitored() && router_.shards()[target.shard].mirrors()) [[unlikely]] {
    resp::write_request(target.upstream->requests(),
                        {protocol::kCommand, "FROM", identity_.address});
  }
}

void Forwarder::write(Target target, const Request& request) {
  request.write_to(target.upstream->requests());
  if (in_cluster()) replies_.keep(KeptRequest::of(request));
}

void Forwarder::write(Target target, resp::Args words) {
  resp::Output& requests = target.upstream->requests();
  if (!in_cluster()) return resp::Writer(requests, resp::Protocol::kResp2).words(words);
  std::vector<std::string_view> copy(words.begin(), words.end());
  KeptRequest request = KeptRequest::frame(copy);
  request.write_to(requests);
  replies_.keep(std::move(request));
}

void Forwarder::write(Target target, resp::Output& request) {
  const std::string bytes = request.take_string();
  target.upstream->requests().append(bytes);
  if (in_cluster()) replies_.keep(KeptRequest::copy_of(bytes));
}

void Forwarder::begin_unanswered(Target target, const Request& request) {
  const bool muted = replies_.muted();
  replies_.set_muted(true);
  begin_harmless(target, request);
  replies_.set_muted(muted);
}

void Forwarder::begin_harmless(Target target, const Request& request) {
  // If its reply is lost, nothing has happened that the client must hear of.
  static const commands::Command* const kHarmless = commands::find_command("ping");
  expect_reply(
      target,
      {.args = request.args, .command = kHarmless, .runnable = true, .bytes = request.bytes});
}

void Forwarder::expect_reply(Target target, const Request& request) {
  Latest& latest = latest_[target.shard];
  assert(!latest.exchange || !latest.exchange->in_flight() || latest.upstream == target.upstream);
  const Exchange* open = replies_.open_exchange();
  if (open == nullptr || !target.upstream->ends_with(*open)) {
    latest = {target.upstream, Ref<Exchange>(&replies_.begin_exchange())};
    target.upstream->add(latest.exchange);
    if (in_cluster()) {
      latest.exchange->way = {target.shard, identity_.db, identity_.protocol,
                              target.upstream->lane(), identity_.user};
    }
  }
  replies_.expect(request);
  if (in_cluster()) target.upstream->name_map();
}

Dispatch Forwarder::run_alone(const Request& request, std::unique_ptr<Job> job) {
  if (!replies_.empty()) return Dispatch::kWait;
  const Ref<Exchange> exchange(&replies_.begin_exchange());
  replies_.expect(request);
  exchange->way = {0, identity_.db, identity_.protocol,
                   lane_for(request, replies_.recent_reply_bytes()), identity_.user};
  resender().add(exchange, std::move(job));
  resender().advance(/*killed=*/false);
  if (!replies_.resending()) waiter_.wake(0);
  return Dispatch::kTaken;
}

Resender& Forwarder::resender() {
  if (!resender_)
    resender_ = std::make_unique<Resender>(router_, upstreams_, replies_, errors_, waiter_);
  return *resender_;
}

Dispatch Forwarder::split(const Request& request) {
  const commands::Command& command = *request.command;
  if (const std::string_view error = splitting_error(request); !error.empty())
    return fail(request, error);

  struct Part {
    Target target;
    std::vector<std::string_view> args;
  };
  std::vector<Part> parts;
  std::vector<uint16_t> sources;
  const Shards& shards = router_.shards();
  for (const size_t position : router_.key_positions()) {
    const auto owner = static_cast<size_t>(shards.slots().owner(request.args[position]));
    auto part = std::find_if(parts.begin(), parts.end(),
                             [owner](const Part& other) { return other.target.shard == owner; });
    if (part == parts.end()) {
      const Destination destination = router_.reach(shards[owner]);
      if (destination.shard == nullptr) return wait_or_fail(request, destination);
      part = parts.insert(parts.end(), {target_for(shards[owner], request), {request.args[0]}});
      if (part->target.upstream == nullptr) return Dispatch::kWait;
    }
    const resp::Args words = request.args.subspan(position, command.keys.step);
    part->args.insert(part->args.end(), words.begin(), words.end());
    sources.push_back(static_cast<uint16_t>(part - parts.begin()));
  }

  const commands::Merge merge = command.routing.merge;
  replies_.begin_merge(parts.size(), merge == commands::Merge::kKeyOrder
                                         ? merger_in_key_order(std::move(sources))
                                         : merger_for(merge, request.args));
  for (const Part& part : parts) {
    begin(part.target, request);
    write(part.target, part.args);
  }
  return Dispatch::kTaken;
}

Dispatch Forwarder::wait_or_fail(const Request& request, const Destination& destination) {
  return destination.status == Destination::Status::kWait ? Dispatch::kWait
                                                          : fail(request, destination.error);
}

Dispatch Forwarder::fail(const Request& request, std::string_view error) {
  replies_.refuse(request, error);
  return Dispatch::kTaken;
}

}  // namespace stele::proxy
