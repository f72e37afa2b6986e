#include "tests/sim/world.h"

#include <algorithm>
#include <utility>

namespace stele::sim {
namespace {

// Far more than any sound run takes.
constexpr uint64_t kMaxEvents = 20'000'000;

World* current_world = nullptr;

}  // namespace

World::World(uint64_t seed, int64_t jitter_ns) : dice_(seed), jitter_ns_(jitter_ns) {
  current_world = this;
}

World::~World() { current_world = nullptr; }

World* World::current() { return current_world; }

std::shared_ptr<Task> World::make_task(Processor* host, std::function<void()> run) {
  return std::make_shared<Task>(Task{++last_task_id_, host, std::move(run)});
}

void World::schedule(std::shared_ptr<Task> task, int64_t at_ns) {
  if (task->host != nullptr) at_ns += Dice(at_ns ^ task->id << 40).between(1, jitter_ns_);
  const uint64_t id = task->id;
  const uint64_t version = task->version;
  events_.push_back({at_ns, id, std::move(task), version});
  std::push_heap(events_.begin(), events_.end());
}

void World::after(int64_t delay_ns, std::function<void()> run) {
  schedule(make_task(nullptr, std::move(run)), now_ns_ + delay_ns);
}

bool World::step(int64_t limit_ns) {
  if (events_.empty() || events_.front().at_ns > limit_ns) {
    now_ns_ = std::max(now_ns_, limit_ns);
    return false;
  }
  std::pop_heap(events_.begin(), events_.end());
  Event event = std::move(events_.back());
  events_.pop_back();
  now_ns_ = event.at_ns;
  if (event.version != event.task->version) return true;
  Processor* host = event.task->host;
  if (host != nullptr && now_ns_ <= host->paused_until_ns()) {
    schedule(std::move(event.task), host->paused_until_ns());
    return true;
  }
  if (++events_run_ == kMaxEvents) fail("something spins without getting anywhere");
  Processor* interrupted = std::exchange(current_host_, host);
  event.task->run();
  current_host_ = interrupted;
  return true;
}

void World::await(std::string_view what, int64_t within_ns, const std::function<bool()>& done) {
  const int64_t deadline_ns = now_ns_ + within_ns;
  while (failure_.empty() && !done()) {
    if (!step(deadline_ns)) fail(std::string("waited in vain until ").append(what));
  }
}

void World::run_for(int64_t duration_ns) {
  const int64_t until_ns = now_ns_ + duration_ns;
  while (failure_.empty() && step(until_ns)) {
  }
}

void World::run_others() {
  inside_a_pause_ = true;
  while (step(current_host_->paused_until_ns())) {
  }
  inside_a_pause_ = false;
}

void World::discard_events() {
  // Destroying an event may close a socket, which makes another.
  while (!events_.empty()) std::exchange(events_, {});
}

void World::fail(std::string why) {
  if (failure_.empty()) failure_ = std::move(why);
}

}  // namespace stele::sim
