#include "proxy/forward/errors.h"

#include "common/base/log.h"

namespace stele::proxy {
namespace {

constexpr size_t kMaxLoggedUnknownNames = 128;
constexpr size_t kMaxLoggedNameBytes = 32;

// Of an unknown command or subcommand. It stops at anything that no command's name has.
std::string unknown_name(resp::Args args) {
  const commands::Command* parent = commands::resolve(args.first(1)).command;
  std::string name = parent != nullptr ? std::string(parent->name) + "|" : "";
  for (const char c : args[parent != nullptr ? 1 : 0].substr(0, kMaxLoggedNameBytes)) {
    const char lower = resp::to_lower(c);
    if ((lower < 'a' || lower > 'z') && c != '.' && c != '_' && c != '-') return name + "...";
    name += lower;
  }
  return name;
}

}  // namespace

void RefusalLog::note(const Request& request, std::string_view error) {
  const bool unknown = request.command == nullptr;
  const std::string name =
      unknown ? unknown_name(request.args) : std::string(request.command->name);
  const std::lock_guard lock(mutex_);
  if (unknown && unknown_names_ == kMaxLoggedUnknownNames) return;
  if (!logged_.insert(name).second) return;
  unknown_names_ += unknown ? 1 : 0;
  // The error for an unknown command quotes its arguments, which may be secret.
  log::warning("refused '{}', and will only count it from now on: {}", name,
               unknown ? "Stele has no such command" : error);
}

void ErrorCounts::add(std::string_view code, uint64_t count) {
  auto found = by_code.find(code);
  if (found == by_code.end()) found = by_code.emplace(code, 0).first;
  found->second += count;
}

void ErrorCounts::add(const ErrorCounts& other) {
  for (const auto& [code, count] : other.by_code) add(code, count);
  for (size_t id = 0; id < by_command.size(); ++id) {
    by_command[id].rejected += other.by_command[id].rejected;
    by_command[id].failed += other.by_command[id].failed;
  }
}

void Errors::count_refusal(const Request& request, std::string_view error) {
  count(error);
  if (request.command != nullptr) ++counts_.by_command[request.command->id].rejected;
}

void Errors::count_failure(const commands::Command& command, std::string_view error) {
  count(error);
  ++counts_.by_command[command.id].failed;
}

}  // namespace stele::proxy
