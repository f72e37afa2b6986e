// Decides which commands a cluster's server runs, keeps waiting or turns away, and holds their
// replies until the replicas have all that came before them. No I/O.
//
// A command that uses no data runs anywhere, at any time. Nothing waits for longer than three
// failovers take.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "server/cluster/primary.h"

namespace stele::server {

class CommandGate final : public ShardGate {
 public:
  // It is the engine's gate for as long as it lives. The context must outlive it.
  explicit CommandGate(const NodeContext& context);
  CommandGate(const CommandGate&) = delete;
  CommandGate& operator=(const CommandGate&) = delete;
  ~CommandGate() { engine_.set_shard_gate(nullptr); }

  // Null while the server is none.
  void set_primary(const Primary* primary);
  void set_map_version(int64_t version) { map_version_ = version; }
  // The shard's slots have changed, and the proxies have been sent the map. Between updates.
  void on_slots_changed();
  // After anything that may have ended a wait.
  void review();
  // Closes the clients whose replies may show something that is not committed.
  void drop_held_replies();
  // Sends away the clients that wait for something, or listen, at what is no longer a primary.
  void redirect_waiting_clients();
  // Answers the WAITs that have enough replicas now.
  void on_replica_added();

  Verdict judge(Client& client, const commands::Command& command, resp::Args args,
                std::string& error) override;
  bool allows_changes() const override {
    return primary_ != nullptr && primary_->serves(engine_.now_ns());
  }
  int64_t lease_ns() const override;
  int64_t longest_lease_ns() const override { return context_.parameters().patience_ns(); }
  size_t replicas() const override {
    return primary_ != nullptr ? primary_->replicas().listed() : 0;
  }
  size_t hold_replies(Client& client) override;
  void forget(Client& client) override;

 private:
  struct Wait {
    int64_t since_ns;
    int64_t map_version = 0;  // this server's, when it last judged
    bool stalled = false;     // for the shard, rather than for a later map
    uint64_t batch = 0;       // for WAIT, which counts the replicas once that is committed
  };
  // Where a request's keys are.
  struct Reach {
    bool has_keyless = false;              // a command that uses data has none
    std::optional<uint16_t> foreign_slot;  // of one that is not this server's
  };

  bool uses_data(const Client& client, const commands::Command& command, resp::Args args) const;
  Reach reach_of(const Client& client, const commands::Command& command, resp::Args args);
  bool means_other_slots(const Client& client) const;
  bool is_too_early(Client& client, const commands::Command& command, resp::Args args);
  Wait& wait_of(Client& client);
  Verdict keep_waiting(Client& client, std::string& error);
  std::string refusal(std::optional<uint16_t> slot) const;
  void redirect(Client& client);
  void dismiss_blocked(Client& client, const Reach& reach);
  void release_replies(int64_t now_ns);
  int64_t longest_wait_ns() const { return 3 * context_.parameters().promise_ns(); }

  const NodeContext& context_;
  Engine& engine_;
  const uint16_t config_set_ = commands::find_command("config|set")->id;
  const Primary* primary_ = nullptr;
  int64_t map_version_ = 0;
  int64_t slots_version_ = 0;     // of the first map that it saw with its slots as they are
  int64_t stalled_since_ns_ = 0;  // zero unless it is a primary that does not serve
  std::vector<bool> uses_data_;   // by command
  std::unordered_map<Client*, Wait> waits_;
  std::vector<Client*> holders_;  // those that have held replies
  std::vector<size_t> key_positions_;
};

}  // namespace stele::server
