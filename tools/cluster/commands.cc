#include "tools/cluster/commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "common/base/startup.h"
#include "tools/cluster/report.h"
#include "tools/cluster/session.h"
#include "tools/cluster/wishes.h"

namespace stele::cluster::tool {
namespace {

constexpr int64_t kMinPauseNs = 20 * kMillisecond;
constexpr int64_t kMaxPauseNs = 500 * kMillisecond;
constexpr int64_t kRoutinePauseNs = 300 * kMillisecond;

int64_t seconds_ns(uint64_t seconds) { return static_cast<int64_t>(seconds) * kSecond; }

void say(const std::string& line) {
  if (line.empty()) return;
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

// Tries each member, and for as long as an election takes.
Listing first_listing(Session& session, const Options& options, int64_t wait_until_ns) {
  for (size_t failures = 0;; ++failures) {
    Outcome outcome = session.run({});
    if (outcome.kind != Outcome::Kind::kUnknown) return std::move(outcome.listing);
    if (failures >= options.etcd.endpoints.size() && session.now_ns() >= wait_until_ns) {
      throw Failure(outcome.error);
    }
    session.pause(kMaxPauseNs);
  }
}

// Shows how a wait is going, at most once a second, and ends one that gets no further.
class Progress {
 public:
  Progress(int64_t now_ns, uint64_t stall_seconds)
      : stall_seconds_(stall_seconds), advanced_ns_(now_ns), shown_ns_(now_ns) {}

  void show(const std::string& text, int64_t now_ns) {
    if (text == shown_ || now_ns - shown_ns_ < kSecond) return;
    say("waiting: " + text);
    shown_ = text;
    shown_ns_ = now_ns;
  }

  void advance(int64_t now_ns) { advanced_ns_ = now_ns; }

  // Work that fails and starts over beats no record, and so is no advance.
  void note(const Step& step, int64_t now_ns) {
    if (step.left < left_ || (step.left == left_ && step.keys > keys_)) {
      left_ = step.left;
      keys_ = step.keys;
      advance(now_ns);
    }
    show(step.text, now_ns);
    if (now_ns - advanced_ns_ < seconds_ns(stall_seconds_)) return;
    throw Failure(fmt::format(
        "no progress in {} s: {}. What was asked for still stands; run this again to wait for it",
        stall_seconds_, step.text));
  }

 private:
  uint64_t stall_seconds_;
  int64_t advanced_ns_;
  size_t left_ = SIZE_MAX;
  int64_t keys_ = INT64_MAX;
  std::string shown_;
  int64_t shown_ns_;
};

void pursue(const Wish& wish, const Options& options) {
  Session session(options);
  const int64_t wait_until_ns = session.now_ns() + seconds_ns(options.wait_seconds);
  Outcome read{Outcome::Kind::kApplied, first_listing(session, options, wait_until_ns)};
  Progress progress(session.now_ns(), options.stall_seconds);
  for (int64_t pause_ns = kMinPauseNs;; pause_ns = std::min(pause_ns * 5 / 4, kMaxPauseNs)) {
    const Step step = read.kind == Outcome::Kind::kUnknown
                          ? Step{Step::Kind::kWait, read.error, {}, SIZE_MAX}
                          : wish(session.survey(read.listing));
    switch (step.kind) {
      case Step::Kind::kDone:
        return say(step.text);
      case Step::Kind::kLack:
        if (session.now_ns() >= wait_until_ns) throw Failure(step.text);
        progress.show(step.text, session.now_ns());
        progress.advance(session.now_ns());
        break;
      case Step::Kind::kWait:
        progress.note(step, session.now_ns());
        break;
      case Step::Kind::kWrite:
        if (const Outcome write = session.run(step.transaction);
            write.kind == Outcome::Kind::kApplied) {
          say(step.text);
          pause_ns = kMinPauseNs;
        } else {
          const std::string why = write.error.empty() ? "the cluster keeps changing" : write.error;
          progress.note({Step::Kind::kWait, why, {}, SIZE_MAX}, session.now_ns());
        }
    }
    session.pause(pause_ns);
    read = session.run({});
  }
}

int show_status(const Options& options) {
  View view;
  Health health;
  try {
    Session session(options);
    const int64_t wait_until_ns = session.now_ns() + seconds_ns(options.wait_seconds);
    view = session.survey(first_listing(session, options, wait_until_ns));
    // An alert must not fire for a pause that clients hardly notice.
    for (const int64_t end_ns = session.now_ns() + kRoutinePauseNs;
         may_be_pausing(view) && session.now_ns() < end_ns;) {
      session.pause(kMinPauseNs);
      view = session.survey(first_listing(session, options, wait_until_ns));
    }
    health = assess(view);
  } catch (const std::runtime_error& error) {
    health = {Health::Level::kUnknown, {error.what()}};
  }
  fmt::print("{}", options.json ? to_json(view, health) : to_table(view, health));
  return static_cast<int>(std::min(health.level, Health::Level::kDown));
}

std::string random_text() { return fmt::format("{:016x}{:016x}", random_seed(), random_seed()); }

Wish wish_of(const Options& options) {
  switch (options.command) {
    case Command::kRebalance:
      return rebalance(options.shards);
    case Command::kDrain:
      return drain(options.name);
    case Command::kFailover:
      return failover(options.shard);
    case Command::kForget:
      return forget(options.name, options.force);
    default:
      Parameters parameters{random_text(), random_text() + random_text(), options.copies};
      if (options.failover_ms != 0)
        parameters.failover_ms = static_cast<int64_t>(options.failover_ms);
      return create(parameters, options.shards, options.failover_ms != 0);
  }
}

}  // namespace

int run_command(const Options& options) {
  if (options.command == Command::kStatus) return show_status(options);
  pursue(wish_of(options), options);
  return 0;
}

}  // namespace stele::cluster::tool
