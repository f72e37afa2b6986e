#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "common/resp/text.h"
#include "tests/sim/mutants.h"
#include "tests/sim/simulation.h"
#include "tests/sim/trace.h"

// Defined only under a sanitizer.
extern "C" [[gnu::weak]] void __sanitizer_set_death_callback(void (*callback)());

namespace stele::sim {
namespace {

constexpr std::string_view kUsage =
    "usage: stele-sim seeds COUNT [FIRST]     run so many seeds, from 1 or from FIRST\n"
    "       stele-sim mutants [NAME]          break each rule in turn, and expect to notice\n"
    "       stele-sim replay SEED [MUTANT]    run one seed, with its log and histories\n"
    "With `cluster` before any of these, it runs clusters, which have seeds and mutants of their "
    "own.\n";

constexpr uint64_t kMaxRunsPerMutant = 5000;
// The name for a seed that runs with checksums on, over a fabric that damages bytes.
constexpr std::string_view kBackstop = "backstop";
// After a mutant's name: its plan, with nothing broken.
constexpr std::string_view kControl = "/control";

// Whether the seeds and the mutants are those of clusters.
bool clusters = false;
// Kept ready, since a crash can only write it out.
std::string replay_hint;

void print_replay_hint() {
  [[maybe_unused]] const auto ignored =
      write(STDERR_FILENO, replay_hint.data(), replay_hint.size());
}

void print_replay_hint_on_crash() {
  const auto handler = [](int number) {
    print_replay_hint();
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  std::signal(SIGABRT, handler);
  if (__sanitizer_set_death_callback != nullptr) {
    __sanitizer_set_death_callback(print_replay_hint);
  } else {
    std::signal(SIGSEGV, handler);
  }
}

std::span<const Mutant> all_mutants() { return clusters ? cluster_mutants() : mutants(); }

const Mutant* find_mutant(std::string_view name) {
  if (name.ends_with(kControl)) name.remove_suffix(kControl.size());
  for (const Mutant& mutant : all_mutants()) {
    if (mutant.name == name) return &mutant;
  }
  return nullptr;
}

Plan plan_of(uint64_t seed, std::string_view variant) {
  Plan plan =
      clusters ? Plan::of_cluster(seed) : Plan(seed, /*may_be_undisturbed=*/variant.empty());
  if (const Mutant* mutant = find_mutant(variant)) {
    // A stream would only get in the way of most.
    plan.writes.reset();
    mutant->tune(plan);
    if (variant == mutant->name) {
      plan.dropped = mutant->dropped;
      plan.sabotage = mutant->sabotage;
    }
  } else if (variant == kBackstop) {
    plan.sabotage = Sabotage::kFlippedBits;
    plan.verify_checksums = true;
  }
  return plan;
}

Outcome run_seed(uint64_t seed, std::string_view variant, Tally& tally) {
  replay_hint = fmt::format("To see it again: stele-sim {}replay {} {}\n",
                            clusters ? "cluster " : "", seed, variant);
  return simulate(plan_of(seed, variant), tally);
}

bool passes(const Outcome& outcome) {
  if (outcome.kind == Outcome::Kind::kPassed) return true;
  fmt::print(stderr, "{}: {}\n{}",
             outcome.kind == Outcome::Kind::kUndecided ? "undecided" : "failed",
             outcome.explanation, replay_hint);
  return false;
}

std::string histories_of(const Outcome& outcome) {
  std::string text;
  for (const History& history : outcome.histories) text.append(to_text(history)) += '\n';
  return text;
}

bool is_out_of_reach(std::string_view tallied) {
  // With checksums off, only a record with the right stamp and the wrong key counts as that.
  if (tallied == "fallback_checksum") return true;
  // A cluster's proxies all read the index.
  return clusters && (tallied == "fallback_command" || tallied == "fallback_no_descriptor");
}

bool run_seeds(uint64_t count, uint64_t first) {
  Tally tally;
  Tally unused;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const Outcome outcome = run_seed(seed, "", tally);
    if (!passes(outcome)) return false;
    if (seed % 32 == 0 && histories_of(run_seed(seed, "", unused)) != histories_of(outcome)) {
      fmt::print(stderr, "seed {} gave two different runs\n", seed);
      return false;
    }
    if (seed % 32 == 1 && !clusters && !passes(run_seed(seed, kBackstop, unused))) return false;
  }
  fmt::print("{} seeds from {} passed\n", count, first);
  bool all_reached = true;
  for (const auto& [name, total] : tally) {
    fmt::print("{:>12} {}\n", total, name);
    all_reached &= total > 0 || is_out_of_reach(name);
  }
  if (all_reached || count < 100) return true;
  fmt::print(stderr, "something above never happened, so it was not tested\n");
  return false;
}

bool is_caught(const Mutant& mutant) {
  Tally unused;
  for (uint64_t seed = 1; seed <= kMaxRunsPerMutant; ++seed) {
    const Outcome outcome = run_seed(seed, mutant.name, unused);
    if (mutant.failure.empty() ? outcome.kind != Outcome::Kind::kWrongAnswer
                               : outcome.explanation.find(mutant.failure) == std::string::npos) {
      continue;
    }
    fmt::print("{:<28} caught by seed {}\n", mutant.name, seed);
    std::fflush(stdout);
    // The mutation must be what made the difference.
    return passes(run_seed(seed, std::string(mutant.name).append(kControl), unused));
  }
  fmt::print(stderr, "{} was not caught in {} runs\n", mutant.name, kMaxRunsPerMutant);
  return false;
}

bool run_mutants(std::string_view only) {
  bool all_caught = true;
  for (const Mutant& mutant : all_mutants()) {
    if (only.empty() || only == mutant.name) all_caught &= is_caught(mutant);
  }
  return all_caught;
}

bool replay(uint64_t seed, std::string_view variant) {
  show_log();
  fmt::print(stderr, "{}\n", plan_of(seed, variant).text());
  Tally unused;
  const Outcome outcome = run_seed(seed, variant, unused);
  fmt::print("{}", histories_of(outcome));
  std::fflush(stdout);
  return passes(outcome);
}

// Nothing if the words make no sense.
std::optional<bool> run_words(std::string_view mode, std::string_view first,
                              std::string_view second) {
  const int64_t number = resp::parse_integer(first).value_or(-1);
  if (mode == "mutants" && (first.empty() || (find_mutant(first) && !first.ends_with(kControl))))
    return run_mutants(first);
  if (mode == "replay" && number >= 0 &&
      (second.empty() || second == kBackstop || find_mutant(second))) {
    return replay(number, second);
  }
  const int64_t from = second.empty() ? 1 : resp::parse_integer(second).value_or(-1);
  if (mode == "seeds" && number > 0 && from >= 0) return run_seeds(number, from);
  return std::nullopt;
}

}  // namespace
}  // namespace stele::sim

int main(int argc, char** argv) {
  stele::sim::print_replay_hint_on_crash();
  stele::sim::clusters = argc > 1 && std::string_view(argv[1]) == "cluster";
  const int skipped = stele::sim::clusters ? 1 : 0;
  const auto word = [&](int i) { return i + skipped < argc ? argv[i + skipped] : ""; };
  const std::optional<bool> passed = stele::sim::run_words(word(1), word(2), word(3));
  if (!passed) fmt::print(stderr, "{}", stele::sim::kUsage);
  return passed ? (*passed ? 0 : 1) : 2;
}
