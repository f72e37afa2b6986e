#include "tests/sim/checker/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace stele::sim {
namespace {

constexpr std::array<std::string_view, 8> kStepNames = {"read", "deadline", "present", "write",
                                                        "edit", "erase",    "expire",  "swap"};

constexpr std::string_view kSkewWord = "skew ";

std::string_view take_until(char separator, std::string_view& text) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

template <typename T>
bool parse_whole(std::string_view text, T& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

bool parse_step(std::string_view text, Step& step) {
  const auto* name = std::find(kStepNames.begin(), kStepNames.end(), take_until(':', text));
  step.kind = static_cast<Step::Kind>(name - kStepNames.begin());
  return name != kStepNames.end() && parse_whole(take_until(':', text), step.key) &&
         parse_whole(take_until(':', text), step.value) && parse_whole(text, step.ttl_ms) &&
         step.key < kMaxKeys && (step.kind != Step::Kind::kSwap || step.value < kMaxKeys);
}

bool parse_operation(std::string_view line, Operation& operation) {
  if (!parse_whole(take_until(' ', line), operation.connection)) return false;
  if (!parse_whole(take_until(' ', line), operation.start_ns)) return false;
  operation.end_ns = kNever;
  const std::string_view end = take_until(' ', line);
  if (end != "?" && !parse_whole(end, operation.end_ns)) return false;
  while (!line.empty()) {
    if (!parse_step(take_until(' ', line), operation.steps.emplace_back())) return false;
  }
  return operation.start_ns <= operation.end_ns;
}

}  // namespace

std::string to_text(const Operation& operation) {
  std::string text =
      fmt::format("{} {} {}", operation.connection, operation.start_ns,
                  operation.end_ns == kNever ? "?" : std::to_string(operation.end_ns));
  for (const Step& step : operation.steps) {
    text += fmt::format(" {}:{}:{}:{}", kStepNames[static_cast<size_t>(step.kind)], step.key,
                        step.value, step.ttl_ms);
  }
  return text;
}

std::string to_text(const History& history) {
  std::string text = history.evicting ? "evicting\n" : "";
  if (history.skew_ns != 0) text += fmt::format("{}{}\n", kSkewWord, history.skew_ns);
  for (const Operation& operation : history.operations) text.append(to_text(operation)) += '\n';
  return text;
}

std::optional<History> parse_history(std::string_view text) {
  History history;
  while (!text.empty()) {
    const std::string_view line = take_until('\n', text);
    if (line == "evicting") {
      history.evicting = true;
    } else if (line.starts_with(kSkewWord)) {
      if (!parse_whole(line.substr(kSkewWord.size()), history.skew_ns)) return std::nullopt;
    } else if (!line.empty() && !parse_operation(line, history.operations.emplace_back())) {
      return std::nullopt;
    }
  }
  return history;
}

}  // namespace stele::sim
