// One simulated machine, as the net::Loop of the process on it. It has clocks of its own, and
// outlives its processes.
#pragma once

#include <map>

#include "common/net/loop.h"
#include "tests/sim/plan.h"
#include "tests/sim/world.h"

namespace stele::sim {

class Host;

// Clock rates at the two ends of this range differ by just under protocol::kClockTolerance.
inline constexpr double kMaxDrift = 0.047;

inline double any_clock_rate(Dice& dice) {
  return 1 + kMaxDrift * dice.pick({-1.0, -1.0, 0.0, 1.0, 1.0});
}

// What connects hosts.
class Dialer {
 public:
  virtual void add(Host& host) = 0;
  virtual std::unique_ptr<net::Operation> dial(Host& from, const std::string& to,
                                               int64_t timeout_ns, net::Loop::Connected done) = 0;

 protected:
  ~Dialer() = default;
};

class Host final : public net::Loop, public Processor {
 public:
  Host(World& world, Dialer& network, const Plan& plan, std::string name, double clock_rate);

  int64_t now_ns() override;
  int64_t unix_us() override;
  uint64_t random() override { return world_.dice().next(); }
  std::unique_ptr<net::Timer> timer(std::function<void()> fired) override;
  std::unique_ptr<net::Operation> connect(const net::Address& to, int64_t timeout_ns,
                                          Connected done) override;
  std::unique_ptr<net::Operation> watch(int fd, std::function<void()> readable) override;
  void post(std::function<void()> task) override;
  // Lets time pass for everyone, as if the caller had been at work for a while.
  void poll() override;

  const std::string& name() const override { return name_; }
  // How long, in true time, this host's clock takes to count so much.
  int64_t true_ns(int64_t own_ns) const;
  // Sets the wall clock to what it showed at first, so that a new server repeats old stamps.
  void rewind_wall_clock() { wall_origin_ns_ = own_ns(); }
  // From now on the wall clock keeps true time, but is so far ahead.
  void discipline_wall_clock(int64_t ahead_ns) { wall_ahead_ns_ = ahead_ns; }

  void pause(int64_t duration_ns);
  int64_t paused_until_ns() const override { return paused_until_ns_; }
  void maybe_preempt() override;
  // Whether its process is on the simulator's own stack.
  bool interrupted() const { return preempted_ || polling_; }

  void make_readable(int fd);
  // Ends the process, whose objects `destroy` destroys. As after SIGKILL, they send nothing, and
  // what they posted never runs. Its successor is not paused.
  void kill_process(const std::function<void()>& destroy);
  bool being_killed() const { return being_killed_; }

  // Set while a process listens.
  std::function<void(std::unique_ptr<net::Stream>)> accept;
  // Until then, nothing gets through on the connections that it dialled.
  int64_t cut_off_until_ns = 0;
  // Until when nothing that it sends gets to each of these.
  std::map<const Host*, int64_t> unheard_until_ns;

 private:
  int64_t own_ns() const;

  World& world_;
  Dialer& network_;
  const Plan& plan_;
  std::string name_;
  double clock_rate_;
  int64_t boot_ns_;
  int64_t wall_origin_ns_;
  std::optional<int64_t> wall_ahead_ns_;
  int64_t paused_until_ns_ = -1;
  bool preempted_ = false;
  bool polling_ = false;
  bool being_killed_ = false;
  uint64_t process_ = 0;
  std::map<int, std::weak_ptr<Task>> watchers_;
};

}  // namespace stele::sim
