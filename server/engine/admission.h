// The checks that refuse a command before it runs: logins and ACLs, maxmemory, read-only states,
// slots and a busy script. It gives the error and writes no reply. No clock.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/access/access.h"
#include "server/access/denial_log.h"
#include "server/config/config.h"
#include "server/engine/client.h"
#include "server/engine/pause.h"
#include "server/engine/script_gate.h"
#include "server/engine/shard_gate.h"
#include "server/scripting/scripts.h"
#include "server/store/evictor.h"
#include "server/store/store.h"

namespace stele::server {

inline constexpr std::string_view kOutOfMemoryError =
    "OOM command not allowed when used memory > 'maxmemory'.";

class Admission {
 public:
  // All are the engine's, and must outlive it. It follows the last two as they change.
  Admission(const Config& config, const Store& store, Evictor& evictor, const Access& access,
            const Pause& pause, const ScriptGate& script_gate, const Scripts& scripts,
            ShardGate* const& shard_gate, const bool& loading)
      : config_(config),
        store_(store),
        evictor_(evictor),
        access_(access),
        pause_(pause),
        script_gate_(script_gate),
        scripts_(scripts),
        shard_gate_(shard_gate),
        loading_(loading) {}

  // The error for a request that may not run; otherwise empty. It may evict, to make room.
  std::string refusal(Client& client, commands::Resolution request, resp::Args args, int64_t now_ns,
                      int64_t unix_ms);
  // Of the command that was last let through: kBehind if it must wait for eviction.
  Evictor::Room room_for(const commands::Command& command) const;

  // Single checks, for the commands of transactions and scripts. An empty error is a pass.

  // For a request that the client's user may not send, which is logged.
  std::string acl_error(Client& client, const commands::Command& command, resp::Args args,
                        acl::Context context, int64_t now_ns);
  // For a request with a key outside this server's slots.
  std::string foreign_key_error(const commands::Command& command, resp::Args args);
  // For any write of a client's.
  std::string_view write_error() const;
  // Whether eviction failed to make room before the outermost command that is running.
  bool out_of_memory() const { return room_ == Evictor::Room::kNone; }

  void log_denial(const DenialLog::Denied& denied, int64_t now_ns) {
    denials_.add(denied, now_ns, config_.acl.log_max_len);
  }
  DenialLog& denials() { return denials_; }

  bool owns(std::string_view key) const {
    return owns_all_slots_ || config_.slots[protocol::slot_of(key)];
  }
  void on_slots_changed() { owns_all_slots_ = config_.slots.all(); }
  int64_t replicas() const {
    return shard_gate_ != nullptr ? static_cast<int64_t>(shard_gate_->replicas()) : 0;
  }

 private:
  const Config& config_;
  const Store& store_;
  Evictor& evictor_;
  const Access& access_;
  const Pause& pause_;
  const ScriptGate& script_gate_;
  const Scripts& scripts_;
  ShardGate* const& shard_gate_;
  const bool& loading_;

  bool owns_all_slots_ = config_.slots.all();
  Evictor::Room room_ = Evictor::Room::kEnough;
  DenialLog denials_;
  std::vector<size_t> key_positions_;
};

}  // namespace stele::server
