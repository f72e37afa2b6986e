#include "server/persistence/save.h"

#include <fmt/core.h>

#include "common/base/version.h"
#include "server/codec/file_writer.h"
#include "server/engine/requests.h"
#include "server/scripting/libraries.h"

namespace stele::server {
namespace {

constexpr int64_t kMaxSilentSeconds = 60;
constexpr int64_t kMaxClosedSeconds = 5;

rdb::Chunk preamble_of(Engine& engine, const Save::Plan& plan) {
  rdb::Chunk chunk;
  const rdb::Encoder output(chunk);
  rdb::write_file_start(output);
  rdb::write_property("redis-ver", kRedisVersion, output);
  rdb::write_property("redis-bits", "64", output);
  rdb::write_property("ctime", std::to_string(engine.unix_ms() / 1000), output);
  rdb::write_property("used-mem", std::to_string(engine.store().used_bytes()), output);
  rdb::write_property("stele-ver", kVersion, output);
  if (plan.for_own_file) {
    rdb::write_property(kMaxmemoryProperty, std::to_string(engine.config().memory.maxmemory),
                        output);
  }
  if (plan.part == Save::Part::kKeys) return chunk;
  for (const auto& [name, library] : engine.scripts().libraries().loaded().by_name()) {
    rdb::write_library(library->code(), output);
  }
  return chunk;
}

}  // namespace

Save::Save(net::Loop& loop, Engine& engine, Plan plan)
    : loop_(loop),
      engine_(engine),
      plan_(std::move(plan)),
      destination_(plan_.destination(*this)),
      step_timer_(loop.timer([this] { step(); })),
      progress_ns_(loop.now_ns()),
      ticked_ns_(progress_ns_) {
  if (plan_.part != Save::Part::kFunctions) {
    snapshot_.emplace(engine.store(), engine.config().memory.policy, preamble_of(engine, plan_));
    step_timer_->start(0);
  } else {
    destination_->write(preamble_of(engine, plan_));
    destination_->finish();
  }
}

bool Save::admits(Client& client, const commands::Command& command, resp::Args args) {
  if (!snapshot_ || !may_write(client, command, args, engine_.scripts())) return true;
  if (!closed() && !edits_borrowed_value(client, command, args)) return true;
  if (std::ranges::find(writers_, &client) == writers_.end()) writers_.push_back(&client);
  return false;
}

void Save::tick(int64_t now_ns) {
  // A pause of this process is not blamed on the destination.
  const int64_t elapsed_ns = now_ns - std::exchange(ticked_ns_, now_ns);
  if (elapsed_ns > kSecond) return on_room();
  if (closed()) closed_for_ns_ += elapsed_ns;
  if (closed_for_ns_ > kMaxClosedSeconds * kSecond) {
    on_ended(fmt::format("it has held up writes for {} s", kMaxClosedSeconds));
  } else if (now_ns - progress_ns_ > kMaxSilentSeconds * kSecond) {
    on_ended(fmt::format("none of it was taken for {} s", kMaxSilentSeconds));
  }
}

void Save::on_room() {
  progress_ns_ = loop_.now_ns();
  if (plan_.for_own_file) closed_for_ns_ = 0;
  if (snapshot_) step_timer_->start(0);
}

void Save::on_ended(const std::string& error) { std::exchange(plan_.ended, nullptr)(error); }

void Save::step() {
  if (!snapshot_ || !destination_->has_room()) return;
  const bool was_closed = closed();
  const size_t borrowed = snapshot_->borrowed_values();
  if (rdb::Chunk chunk = snapshot_->next(); !chunk.bytes.empty())
    destination_->write(std::move(chunk));
  progress_ns_ = loop_.now_ns();
  if (!closed() &&
      (was_closed || snapshot_->borrowed_values() < borrowed || snapshot_->borrowed_values() == 0))
    wake_writers();
  if (!snapshot_->done()) return step_timer_->start(0);
  snapshot_.reset();
  destination_->finish();
}

// Deleting, replacing or renaming a value edits none. A wrong guess costs only time.
bool Save::edits_borrowed_value(const Client& client, const commands::Command& command,
                                resp::Args args) {
  return any_request(client, command, args, [&](const commands::Command& each, resp::Args words) {
    if (each.has(commands::kReadOnly) || each.group == "generic" ||
        each.routing.has(commands::kSetsString))
      return false;
    commands::find_keys(each, words, key_positions_);
    const Update update(engine_.store(), engine_.unix_ms());
    return std::ranges::any_of(key_positions_, [&](size_t position) {
      return snapshot_->needs({client.identity.db, words[position]});
    });
  });
}

void Save::wake_writers() {
  for (Client* client : std::exchange(writers_, {})) client->wake();
}

}  // namespace stele::server
