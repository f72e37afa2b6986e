#include "proxy/tunnel/listening.h"

#include <algorithm>
#include <cassert>
#include <tuple>
#include <utility>

#include "common/base/time.h"
#include "common/commands/table.h"

namespace stele::proxy {
namespace {

// How long the tunnels stay stopped for a request that turns out to have to wait.
constexpr int64_t kMaxStopNs = 10 * kMillisecond;

auto listening_part(const connection::Modes& modes) {
  return std::tie(modes.channels, modes.patterns, modes.shard_channels, modes.monitoring,
                  modes.tracking.on, modes.tracking.broadcast, modes.tracking.redirect);
}

// STELE TRACK for those of the request's keys that the shard owns. Empty if there are none.
std::vector<std::string_view> track_request(const Request& request, const Shards& shards,
                                            size_t shard) {
  std::vector<size_t> positions;
  commands::find_keys(*request.command, request.args, positions);
  std::vector<std::string_view> words;
  for (const size_t position : positions) {
    if (shards.slots().owner(request.args[position]) != static_cast<int>(shard)) continue;
    if (words.empty()) words = {protocol::kCommand, "TRACK"};
    words.push_back(request.args[position]);
  }
  return words;
}

}  // namespace

void Listening::park(std::unique_ptr<Tunnel> tunnel) {
  assert(tunnel->settled() && !tunnel->modes().bound() && find(tunnel->shard()) == nullptr);
  // An older server knows nothing of what the client listens to elsewhere.
  if (tunnel->shard().mirrors() || !tunnel->modes().none()) modes_ = tunnel->modes();
  if (tunnel->modes().none()) return tunnels_.give_back(std::move(tunnel));
  parked_.push_back(std::move(tunnel));
}

// A heartbeat's answer would bring back an identity that is out of date.
bool Listening::can_take(const Shard& shard) const {
  const Tunnel* tunnel = find(shard);
  return tunnel == nullptr || tunnel->answered();
}

std::unique_ptr<Tunnel> Listening::take(Shard& shard) {
  assert(can_take(shard));
  const auto place = std::ranges::find(parked_, find(shard), &std::unique_ptr<Tunnel>::get);
  if (place == parked_.end()) return tunnels_.take(shard, waiter_);
  std::unique_ptr<Tunnel> tunnel = std::move(*place);
  parked_.erase(place);
  tunnel->set_caching(identity_, modes_.tracking.caching);
  return tunnel;
}

bool Listening::mirror(const Request& request, const Shard& main) {
  if (!all_answered(nullptr)) return false;
  if (stage_ == Stage::kIdle) {
    for (size_t index = 0; index < router_.shards().size(); ++index) {
      Shard& shard = router_.shards()[index];
      if (!shard.idle() && !is_absent(shard) &&
          router_.reach(shard).status == Destination::Status::kWait)
        return false;
    }
    stage_ = Stage::kMirroring;
    main_ = main.index();
    send_to_mirrors(request, main);
    if (!all_answered(nullptr)) return false;
  }
  stage_ = Stage::kConfirming;
  return true;
}

bool Listening::confirm(const connection::Modes& at_main) {
  assert(confirming());
  stage_ = Stage::kIdle;
  return std::ranges::all_of(parked_, [&](const auto& tunnel) {
    return !tunnel->shard().mirrors() || listening_part(tunnel->modes()) == listening_part(at_main);
  });
}

void Listening::mirror_late(const Request& request, const Shard& main) {
  send_to_mirrors(request, main);
  holds_output_ = active();
}

void Listening::send_to_mirrors(const Request& request, const Shard& main) {
  extend(&main);
  std::vector<std::string_view> words = {protocol::kCommand, "MIRROR"};
  words.insert(words.end(), request.args.begin(), request.args.end());
  for (const auto& tunnel : parked_) {
    if (&tunnel->shard() != &main && tunnel->shard().mirrors()) tunnel->ask(identity_, words);
  }
}

bool Listening::catch_up(Tunnel* current, const Request& request) {
  if (!all_answered(current)) return false;
  if (std::exchange(stage_, Stage::kCatchingUp) == Stage::kCatchingUp) {
    stage_ = Stage::kIdle;
    waiter_.wake(kMaxStopNs);
    return true;
  }
  const commands::Command& command = *request.command;
  const bool tracked =
      modes(current).tracking.remembers_keys() &&
      (command.has(commands::kReadOnly) || command.routing.has(commands::kRunsScript));
  const auto ask = [&](Tunnel& tunnel) {
    std::vector<std::string_view> words;
    if (tracked) words = track_request(request, router_.shards(), tunnel.shard().index());
    if (words.empty()) words = {protocol::kCommand, "SYNC"};
    tunnel.ask(identity_, words);
  };
  for (const auto& tunnel : parked_) ask(*tunnel);
  if (current != nullptr) ask(*current);
  return false;
}

void Listening::on_taken(Tunnel* current, const Request& request) {
  // So that resume() is called even if the request has been answered at once.
  waiter_.wake(0);
  if (!modes(current).tracking.on) return;
  // The client must hear of its own write before it next looks in its cache, and it hears nothing
  // from a shard that still takes it for one of RESP2.
  owes_catch_up_ |=
      request.command->has(commands::kWrite | commands::kMayReplicate) || request.is("hello");
  if (request.command->name.starts_with("client|")) return;
  modes_.tracking.caching = false;
  if (current != nullptr) current->set_caching(identity_, false);
}

bool Listening::receive(Tunnel* current) {
  if (hanging_up_ || stage_ != Stage::kIdle) return false;
  if (current == nullptr && !active()) start_afresh();
  extend(current != nullptr ? &current->shard() : nullptr);
  bool all_receive = true;
  const auto tell = [&](Tunnel& tunnel) {
    if (tunnel.modes().receiving || !tunnel.shard().mirrors() || !tunnel.reusable()) return;
    all_receive = false;
    if (tunnel.answered())
      resp::write_request(tunnel.requests(identity_), {protocol::kCommand, "RECEIVE"});
  };
  for (const auto& tunnel : parked_) tell(*tunnel);
  if (current != nullptr) tell(*current);
  modes_.receiving = true;
  if (!all_receive) waiter_.wake(0);
  return all_receive;
}

void Listening::resume(Tunnel* current) {
  if (stage_ != Stage::kIdle) return;
  const bool catches_up = std::exchange(owes_catch_up_, false);
  holds_output_ |= catches_up;
  const auto go_on = [&](Tunnel& tunnel) {
    tunnel.go_on();
    if (catches_up) tunnel.requests(identity_);
  };
  for (const auto& tunnel : parked_) go_on(*tunnel);
  if (current != nullptr) go_on(*current);
}

bool Listening::deliver(resp::Output& output, const Tunnel* current) {
  bool intact = std::ranges::none_of(
      absent_, [](const Absent& absent) { return absent.shard.ready() && absent.shard.mirrors(); });
  for (auto& tunnel : parked_) {
    tunnel->deliver_whole(output);
    if (tunnel->lost()) {
      intact &= hanging_up_;
      tunnel.reset();
    } else if (stage_ == Stage::kIdle && tunnel->settled() && tunnel->modes().none()) {
      tunnels_.give_back(std::move(tunnel));
    }
  }
  std::erase(parked_, nullptr);
  hanging_up_ &= active();
  holds_output_ &= !all_answered(current);
  return intact;
}

void Listening::end_batch() {
  for (const auto& tunnel : parked_) {
    if (!tunnel->in_step_with(identity_) && stage_ == Stage::kIdle) tunnel->requests(identity_);
    tunnel->end_batch(identity_);
  }
}

bool Listening::hang_up() {
  if (!active()) return false;
  stage_ = Stage::kIdle;
  owes_catch_up_ = holds_output_ = false;
  absent_.clear();
  if (std::exchange(hanging_up_, true)) return true;
  for (const auto& tunnel : parked_) tunnel->finish();
  waiter_.wake(0);
  return true;
}

void Listening::start_afresh() {
  assert(!active());
  absent_.clear();
  modes_ = {};
}

size_t Listening::buffered_bytes() const {
  size_t bytes = 0;
  for (const auto& tunnel : parked_) bytes += tunnel->buffered_bytes();
  return bytes;
}

Tunnel* Listening::find(const Shard& shard) const {
  const auto place =
      std::ranges::find_if(parked_, [&](const auto& tunnel) { return &tunnel->shard() == &shard; });
  return place != parked_.end() ? place->get() : nullptr;
}

bool Listening::is_absent(const Shard& shard) const {
  return std::ranges::any_of(absent_,
                             [&](const Absent& absent) { return &absent.shard == &shard; });
}

bool Listening::all_answered(const Tunnel* current) const {
  return (current == nullptr || current->answered()) &&
         std::ranges::all_of(parked_, &Tunnel::answered);
}

void Listening::extend(const Shard* except) {
  for (size_t index = 0; index < router_.shards().size(); ++index) {
    Shard& shard = router_.shards()[index];
    if (&shard == except || shard.idle() || find(shard) != nullptr || is_absent(shard)) continue;
    if (!shard.ready() || !shard.mirrors()) {
      absent_.emplace_back(shard, waiter_);
    } else {
      // At the front, since home() is the last to have carried a command.
      parked_.insert(parked_.begin(), tunnels_.take(shard, waiter_));
    }
  }
}

}  // namespace stele::proxy
