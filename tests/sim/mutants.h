// The ways to break Stele on purpose, each of which the simulator must catch.
#pragma once

#include <span>
#include <string_view>

#include "tests/sim/plan.h"

namespace stele::sim {

struct Mutant {
  std::string_view name;
  std::optional<protocol::Safeguard> dropped;
  Sabotage sabotage;
  // Bends a seed's plan towards what it takes to go wrong.
  void (*tune)(Plan& plan);
  // Empty if it must give a wrong answer; otherwise part of the failure that it must cause.
  std::string_view failure;
};

inline void as_it_is(Plan& /*plan*/) {}

constexpr Mutant without(std::string_view name, protocol::Safeguard safeguard,
                         void (*tune)(Plan&) = as_it_is, std::string_view failure = "") {
  return {name, safeguard, Sabotage::kNone, tune, failure};
}

std::span<const Mutant> mutants();
std::span<const Mutant> cluster_mutants();

}  // namespace stele::sim
