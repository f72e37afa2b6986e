// Simulated time, and the one queue of events that everything in a simulation runs from.
//
// A seed must always give the same run. Production code walks some sets in the order of their
// addresses, so neither the order of events nor their jitter depends on the order of scheduling.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/hash.h"

namespace stele::sim {

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  uint64_t next() { return random_.next(); }
  size_t below(size_t bound) { return random_.below(bound); }
  int64_t between(int64_t min, int64_t max) {
    return min + static_cast<int64_t>(below(max - min + 1));
  }
  // Never, for zero.
  bool one_in(uint64_t odds) { return odds != 0 && below(odds) == 0; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  // Mostly up to `typical_ns`, now and then several times that.
  int64_t delay(int64_t typical_ns) { return between(1, typical_ns * (one_in(16) ? 8 : 1)); }

 private:
  Random random_;
};

// What runs tasks, and can be stopped for a while.
class Processor {
 public:
  virtual const std::string& name() const = 0;
  virtual int64_t paused_until_ns() const = 0;
  // A signal can stop a process between any two instructions. Each call is such a place.
  virtual void maybe_preempt() = 0;

 protected:
  ~Processor() = default;
};

struct Task {
  uint64_t id;
  Processor* host;  // whose process runs it; null for the network, the fabric and the faults
  std::function<void()> run;
  uint64_t version = 0;  // raising it cancels what is scheduled
};

class World {
 public:
  static constexpr int64_t kUsualJitterNs = 10'000;

  // There is one at a time in a process. A host's task runs up to `jitter_ns` late.
  explicit World(uint64_t seed, int64_t jitter_ns = kUsualJitterNs);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();
  // Null between runs.
  static World* current();

  int64_t now_ns() const { return now_ns_; }
  Dice& dice() { return dice_; }
  // Whose code is running, if anyone's.
  Processor* current_host() const { return current_host_; }

  std::shared_ptr<Task> make_task(Processor* host, std::function<void()> run);
  // A host's task waits for as long as the host is paused, and then for a little longer.
  void schedule(std::shared_ptr<Task> task, int64_t at_ns);
  void after(int64_t delay_ns, std::function<void()> run);

  // Runs the next event if it is due by `limit_ns`. Otherwise it moves the time there.
  bool step(int64_t limit_ns);
  // Runs events until `done`. It is a failure if that takes longer.
  void await(std::string_view what, int64_t within_ns, const std::function<bool()>& done);
  void run_for(int64_t duration_ns);
  // Runs other hosts from inside the current one's code, for as long as that one is paused.
  void run_others();
  bool inside_a_pause() const { return inside_a_pause_; }
  // Before destroying anything that events refer to.
  void discard_events();

  // The first failure ends the simulation.
  void fail(std::string why);
  const std::string& failure() const { return failure_; }

 private:
  struct Event {
    int64_t at_ns;
    uint64_t task_id;
    std::shared_ptr<Task> task;
    uint64_t version;

    bool operator<(const Event& other) const {
      return at_ns != other.at_ns ? at_ns > other.at_ns : task_id > other.task_id;
    }
  };

  Dice dice_;
  int64_t jitter_ns_;
  int64_t now_ns_ = 0;
  uint64_t last_task_id_ = 0;
  uint64_t events_run_ = 0;
  std::vector<Event> events_;  // a heap
  Processor* current_host_ = nullptr;
  bool inside_a_pause_ = false;
  std::string failure_;
};

}  // namespace stele::sim
