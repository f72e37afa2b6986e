// Runs commands against the store, with all that Redis does around them: authentication, maxmemory,
// transactions, blocking, scripts and statistics. It has no sockets and reads no clock of its own.
//
// It belongs to the server's one thread. Clients stay their connections'.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "common/resp/text.h"
#include "server/access/access.h"
#include "server/config/config.h"
#include "server/config/shard_settings.h"
#include "server/engine/admission.h"
#include "server/engine/blocking.h"
#include "server/engine/call.h"
#include "server/engine/channels.h"
#include "server/engine/client.h"
#include "server/engine/deferrals.h"
#include "server/engine/host.h"
#include "server/engine/monitors.h"
#include "server/engine/pause.h"
#include "server/engine/script_gate.h"
#include "server/engine/shard_gate.h"
#include "server/engine/slowlog.h"
#include "server/engine/statistics.h"
#include "server/engine/tracking.h"
#include "server/engine/watches.h"
#include "server/engine/write_gate.h"
#include "server/scripting/scripts.h"
#include "server/store/evictor.h"
#include "server/store/expirer.h"
#include "server/store/store.h"

namespace stele::server {

class Engine final : private Blocking::Runner {
 public:
  // kDeferred: nothing was done, because a script is running and is not yet BUSY, for a pause, or
  // for a reason in deferrals.h or a gate's. The client is woken when it may try again.
  enum class Execution { kDone, kDeferred };

  // The first three must outlive it. CONFIG SET changes `config`.
  Engine(Config& config, Store& store, Host& host, Registry registry);

  // Gives the client its id and the default user. It must be disconnected before it is destroyed.
  void connect(Client& client);
  void disconnect(Client& client);

  // Reads the clocks. A connection calls it before each batch of requests.
  void begin_batch();
  // Runs one request, which is not empty, as one update.
  Execution execute(Client& client, resp::Args args);
  // Refuses a request as execute() does an unknown one: an open transaction is doomed.
  void reject(Client& client, std::string_view error, const commands::Command* command = nullptr);
  // While true, the script's update is open, and only execute() may touch the store.
  bool in_script() const { return gate_.running(); }
  // For shutting down: the running script fails even if it has written, and so does any later one.
  void interrupt_script() { gate_.shut_down(); }

  // Ends blocking commands that have timed out, and samples rates. Called ten times a second.
  void tick(int64_t now_ns);
  // Eviction, freeing, sealing, and what deferred requests wait for. A step is bounded, and may not
  // be taken in a script.
  bool has_work() const;
  void step();
  // Counts GETs that a session's first reads ran outside execute().
  void count_gets(uint64_t calls);

  // What proxies must be told now. While pause().awaits_proxies(), on_proxies_obey() is due as soon
  // as they have obeyed it.
  protocol::Restriction restriction() const;
  void on_proxies_obey();
  // Runs a command that uses no key, with no reply and uncounted, at any time.
  void run_unanswered(Client& client, const commands::Command& command, resp::Args args);

  // While it is loading, commands get LOADING, proxies are shown nothing new, and nobody is
  // notified of the keys that come.
  void set_loading(bool loading);
  bool loading() const { return loading_; }
  // Null, as at first, while nothing can make a write wait.
  void set_write_gate(WriteGate* gate) { write_gate_ = gate; }
  // Whether expiry and eviction may go on in the background.
  bool may_drop_keys() const;

  // Null outside a cluster.
  void set_shard_gate(ShardGate* gate) { shard_gate_ = gate; }
  ShardGate* shard_gate() const { return shard_gate_; }
  // What the shard gate says of a request, which has been answered unless it may run or must wait.
  ShardGate::Verdict ask_shard_gate(Client& client, const commands::Command& command,
                                    resp::Args args);
  int64_t replicas() const { return admission_.replicas(); }
  // Between updates. Watches of keys that go are broken, and trackers told that anything may have
  // changed.
  void set_slots(const protocol::SlotSet& slots);
  // While it is set, the changes are another server's: no key has expired, and nobody is notified.
  void set_replaying(bool replaying);
  // Runs such a change's command within the open update, uncounted. Returns whether it succeeded.
  bool replay(Client& client, const commands::Command& command, resp::Args args);
  // Between updates: evicts as a write would, and returns whether there can be room.
  bool make_room();

  Registry& registry() { return registry_; }
  Config& config() { return config_; }
  ShardSettings& shard_settings() { return shard_settings_; }
  Store& store() { return store_; }
  Expirer& expirer() { return expirer_; }
  TrafficStats& traffic() { return stats_.traffic; }
  // CONFIG RESETSTAT.
  void reset_stats();

  bool owns(std::string_view key) const { return admission_.owns(key); }

  // The rest is for commands.

  // Runs a command of a transaction or a script. It has passed its checks, and cannot block.
  void run_nested(Client& client, const commands::Command& command, resp::Args args);
  // Counts a request that was refused before it ran. `command` is null if it is unknown.
  void count_refusal(const commands::Command* command, std::string_view error);
  void log_denial(const DenialLog::Denied& denied) { admission_.log_denial(denied, now_ns_); }
  // Before a flush or a swap. Only in a script is there anything left to do, since its commands
  // cannot be foreseen, and then the proxies' leases are renewed meanwhile.
  void revoke_descriptors(DatabaseSet databases);

  // For a blocking command that is not nested and finds nothing to take. The request is run again
  // whenever one of `keys`, a part of its arguments, has come to hold a `type`. Clients are served
  // in the order that they blocked, and calling this again keeps the place and the deadline. After
  // `timeout_ms` (zero: never) the reply is a null array.
  void block(const Call& call, resp::Args keys, Type type, int64_t timeout_ms);
  // Ends a client's wait with an error or, if that is empty, as a timeout does.
  void interrupt(Client& client, std::string_view error);
  void end_transaction(Client& client);
  // After CONFIG SET.
  void on_config_changed(Client& caller);
  // Drops the client's transaction, watches, wait, subscriptions, tracking and monitoring.
  void reset_modes(Client& client);
  // Closes it at once or, if it is the caller, after its replies.
  void kill(Client& victim, const Client& caller);

  // As of the end of the last command, or of the last read_clock().
  int64_t now_ns() const { return now_ns_; }
  int64_t unix_ms() const { return (now_ns_ + unix_minus_now_ns_) / kMillisecond; }
  int64_t read_clock() { return now_ns_ = host_.now_ns(); }
  int64_t started_ns() const { return started_ns_; }
  const std::string& run_id() const { return run_id_; }

  // In no order.
  std::span<Client* const> clients() const { return clients_; }
  Host& host() { return host_; }
  Statistics& stats() { return stats_; }
  Access& access() { return access_; }
  Admission& admission() { return admission_; }
  Slowlog& slowlog() { return slowlog_; }
  Watches& watches() { return watches_; }
  Blocking& blocking() { return blocking_; }
  Channels& channels() { return channels_; }
  Tracking& tracking() { return tracking_; }
  Monitors& monitors() { return monitors_; }
  Pause& pause() { return pause_; }
  ScriptGate& gate() { return gate_; }
  Scripts& scripts() { return scripts_; }

 private:
  void refuse(Client& client, const commands::Command* command, std::string_view error);
  bool must_wait(Client& client, const commands::Command& command, resp::Args args);
  void enqueue(Client& client, const commands::Command& command, resp::Args args);
  void run(Client& client, const commands::Command& command, resp::Args args, bool nested);
  // While any client monitors or tracks.
  void run_observed(Call& call);
  void settle_keys(const Call& call);
  void note_failure(const commands::Command& command);
  Reply reply_to(Client& client);
  void finish(Client& client);
  void serve_ready_keys();
  void resume(Client& client);

  void retry(Client& client, const commands::Command& command, resp::Args args) override;

  Config& config_;
  ShardSettings shard_settings_;
  Store& store_;
  Host& host_;
  Evictor evictor_;
  Expirer expirer_;
  Deferrals deferrals_;
  Registry registry_;
  Statistics stats_;
  Slowlog slowlog_;
  Watches watches_;
  Blocking blocking_;
  Channels channels_;
  ScriptGate gate_;
  Client* actor_ = nullptr;  // the client whose update is open
  Notifications notifications_;
  Tracking tracking_;
  Monitors monitors_;
  Pause pause_;
  Scripts scripts_;
  Access access_{config_, host_.unix_us()};
  WriteGate* write_gate_ = nullptr;
  ShardGate* shard_gate_ = nullptr;
  bool loading_ = false;
  Admission admission_;

  const int64_t started_ns_;
  std::string run_id_;
  int64_t now_ns_ = 0;
  int64_t unix_minus_now_ns_ = 0;
  // Of stats_.total_errors, how many are some command's rejected or failed calls already.
  uint64_t attributed_errors_ = 0;
  uint64_t next_client_id_ = 1;
  std::vector<Client*> clients_;
  resp::Output unsent_;  // replies under CLIENT REPLY OFF or SKIP
};

}  // namespace stele::server
