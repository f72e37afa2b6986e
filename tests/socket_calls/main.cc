// Drives seeded random socket calls at a proxy, and checks every byte and outcome. The transcript
// on standard output depends only on the arguments, so it must be the same under stele-run.

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "tests/socket_calls/scenarios.h"

namespace stele::socket_calls {
namespace {

struct Scenario {
  std::string_view name;
  void (*run)(Step&);
};

constexpr Scenario kScenarios[] = {
    {"round_trips", round_trips},
    {"overlapping_requests", overlapping_requests},
    {"large_values", large_values},
    {"full_buffers", full_buffers},
    {"zero_lengths", zero_lengths},
    {"receive_timeout", receive_timeout},
    {"bytes_available", bytes_available},
    {"hidden_calls", hidden_calls},
    {"standard_io", standard_io},
    {"level_triggered", level_triggered},
    {"nothing_starves", nothing_starves},
    {"writable_too", writable_too},
    {"edge_triggered", edge_triggered},
    {"one_shot", one_shot},
    {"changed_interest", changed_interest},
    {"two_epoll_sets", two_epoll_sets},
    {"interrupted_wait", interrupted_wait},
    {"restarted_read", restarted_read},
    {"masked_wait", masked_wait},
    {"io_in_handler", io_in_handler},
    {"reader_and_writer", reader_and_writer},
    {"own_connections", own_connections},
    {"cancelled_reader", cancelled_reader},
    {"woken_by_thread", woken_by_thread},
    {"taking_turns", taking_turns},
    {"idle_child", idle_child},
    {"stopped_child", stopped_child},
    {"spawned_heir", spawned_heir},
    {"exec_with_reply_due", exec_with_reply_due},
    {"duplicates", duplicates},
    {"reused_number", reused_number},
    {"closed_ranges", closed_ranges},
    {"half_close", half_close},
    {"quit", quit},
    {"killed", killed},
    {"write_then_close", write_then_close},
};

struct Options {
  Target target;
  uint64_t seed = 1;
  uint64_t steps = 100;
  unsigned deadline_seconds = 30;
  std::vector<Scenario> scenarios{std::begin(kScenarios), std::end(kScenarios)};
};

[[noreturn]] void usage() {
  fputs(
      "Usage: stele-socket-calls [--port N] [--unixsocket PATH] [--seed N] [--steps N]\n"
      "                          [--deadline SECONDS_A_STEP] [--only SCENARIO] [--skip "
      "SCENARIO]...\n"
      "Needs a port on 127.0.0.1, a path, or both. The scenarios:\n",
      stderr);
  for (const Scenario& scenario : kScenarios) fprintf(stderr, "  %s\n", scenario.name.data());
  exit(2);
}

uint64_t number_up_to(uint64_t limit, const char* text) {
  char* end = nullptr;
  const uint64_t number = strtoull(text, &end, 10);
  if (end == text || *end != '\0' || number > limit) usage();
  return number;
}

Options parse(int argc, char** argv) {
  Options options;
  if (argc % 2 == 0) usage();
  for (int i = 1; i < argc; i += 2) {
    const std::string_view flag = argv[i];
    const char* value = argv[i + 1];
    if (flag == "--port") {
      options.target.port = number_up_to(UINT16_MAX, value);
    } else if (flag == "--unixsocket") {
      options.target.unix_path = value;
    } else if (flag == "--seed") {
      options.seed = number_up_to(UINT64_MAX, value);
    } else if (flag == "--steps") {
      options.steps = number_up_to(UINT32_MAX, value);
    } else if (flag == "--deadline") {
      options.deadline_seconds = number_up_to(UINT32_MAX, value);
    } else if (flag == "--only" || flag == "--skip") {
      const auto unwanted = [&](const Scenario& scenario) {
        return (scenario.name == value) == (flag == "--skip");
      };
      if (std::erase_if(options.scenarios, unwanted) == 0) usage();
    } else {
      usage();
    }
  }
  if (options.scenarios.empty()) usage();
  if (options.target.port == 0 && options.target.unix_path.empty()) usage();
  return options;
}

void run_steps(const Options& options) {
  const std::string seed = "seed " + std::to_string(options.seed);
  Random random(options.seed);
  std::unique_ptr<Connection> veteran;
  {
    begin_step(seed + ", setting up", options.deadline_seconds);
    Step step(options.target, random.next(), veteran);
    Connection& connection = step.open_cold();
    connection.talk.queue_constants();
    connection.settle();
  }

  // Scenarios are dealt like cards, so that even a short run has them all.
  std::vector<Scenario> deck;
  for (uint64_t number = 1; number <= options.steps; ++number) {
    if (deck.empty()) deck = options.scenarios;
    std::swap(deck[random.below(deck.size())], deck.back());
    const Scenario scenario = deck.back();
    deck.pop_back();

    begin_step(seed + ", step " + std::to_string(number) + " (" + scenario.name.data() + ")",
               options.deadline_seconds);
    Step step(options.target, random.next(), veteran);
    scenario.run(step);
    printf("%s:%s\n", step_label().c_str(), step.finish().c_str());
    // Or a child that exits would print the line again.
    must(fflush(stdout));
  }
}

}  // namespace
}  // namespace stele::socket_calls

int main(int argc, char** argv) {
  namespace calls = stele::socket_calls;
  signal(SIGPIPE, SIG_IGN);
  if (argc == 8 && std::string_view(argv[1]) == "heir") {
    calls::run_heir(argv + 2);
  } else {
    calls::run_steps(calls::parse(argc, argv));
  }
}
