#include "server/engine/script_gate.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "common/base/log.h"
#include "common/base/time.h"

namespace stele::server {
namespace {

constexpr int64_t kPauseIntervalNs = 2 * kMillisecond;
// A year. A threshold of zero means never, too.
constexpr uint64_t kNeverBusyMs = 365ULL * 24 * 3600 * 1000;

}  // namespace

void ScriptGate::begin(Client& caller, const Task& task) {
  assert(!running());
  const uint64_t threshold_ms = task.kind == Task::kLoading ? 0 : config_.busy_reply_threshold_ms;
  const uint64_t wait_ms = threshold_ms == 0 ? kNeverBusyMs : std::min(threshold_ms, kNeverBusyMs);
  caller_ = &caller;
  task_ = task;
  busy_at_ns_ = task.started_ns + static_cast<int64_t>(wait_ms) * kMillisecond;
  pause_at_ns_ = std::min(busy_at_ns_, task.started_ns + config_.script_first_pause_ns);
}

void ScriptGate::pause_if_due(int64_t now_ns) {
  if (now_ns < pause_at_ns_) return;
  if (!busy_ && now_ns >= busy_at_ns_) {
    busy_ = true;
    log::warning("A script has run for {} ms; clients get BUSY until it ends or {} KILL ends it",
                 config_.busy_reply_threshold_ms,
                 task_.kind == Task::kFunction ? "FUNCTION" : "SCRIPT");
    wake_waiting();
  }
  host_.serve_others();
  pause_at_ns_ = host_.now_ns() + std::min(kPauseIntervalNs, config_.script_first_pause_ns);
}

void ScriptGate::end() {
  caller_ = nullptr;
  busy_ = has_written_ = killed_ = false;
  wake_waiting();
}

std::string_view ScriptGate::busy_error() const {
  if (task_.kind == Task::kFunction) {
    return "BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN "
           "NOSAVE.";
  }
  return "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.";
}

bool ScriptGate::admits(Client& client) {
  assert(running());
  if (busy_ && &client != caller_) return true;
  wake_later(client);
  return false;
}

void ScriptGate::wake_later(Client& client) {
  assert(running());
  if (!std::exchange(client.awaits_script, true)) waiting_.push_back(&client);
}

void ScriptGate::forget(Client& client) {
  if (std::exchange(client.awaits_script, false)) std::erase(waiting_, &client);
}

void ScriptGate::wake_waiting() {
  for (Client* client : waiting_) {
    client->awaits_script = false;
    client->wake();
  }
  waiting_.clear();
}

}  // namespace stele::server
