// CLIENT TRACKING: tells clients when keys that they may have cached change.
//
// Invalidations are sent when the update commits, so a client's own come after its reply, and never
// inside one. A client must be forgotten before it is destroyed.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "server/config/config.h"
#include "server/engine/client.h"
#include "server/engine/script_gate.h"
#include "server/engine/tracked_keys.h"
#include "server/store/journal.h"

namespace stele::server {

class Tracking final : Journal::Listener {
 public:
  using Prefixes = std::set<std::string, std::less<>>;

  // `actor` is the client whose command is running, or null. All must outlive it.
  Tracking(Journal& journal, const Config& config, const ScriptGate& scripts, Client* const& actor)
      : Listener(journal), journal_(journal), config_(config), scripts_(scripts), actor_(actor) {}

  // For a client that tracks already, the prefixes are added to its own.
  void start(Client& client, const connection::TrackingMode& mode, resp::Args prefixes);
  void stop(Client& client);
  const Prefixes& prefixes_of(const Client& client) const;

  // Whether a REDIRECT to the client's id leads to this connection.
  void set_reachable(Client& client, bool reachable);
  bool reaches(int64_t id) const { return reachable_.contains(id); }

  // Before a script, whose arguments must last until it ends, and after any other command.
  void on_script(const Client& caller, const commands::Command& command, resp::Args args);
  void on_command_done(const Client& client, const commands::Command& command, resp::Args args);
  // A client that tracks has read the key.
  void remember(const Client& client, std::string_view key);

  // Tells every tracker that all its keys may have changed.
  void invalidate_all();

  // Shrinks the table to its bound, and frees what a flush has left. Between updates.
  bool has_work() const {
    return keys_.has_garbage() || keys_.exceeds(config_.tracking_table_max_keys);
  }
  void step();

  size_t clients() const { return trackers_.size(); }
  size_t prefixes() const { return broadcasts_.size(); }
  const TrackedKeys& keys() const { return keys_; }

 private:
  struct Tracker {
    uint64_t serial;
    Prefixes prefixes;
  };
  // Keys, each with the client that changed it last. That may be null, and is only compared.
  using Changes = std::map<std::string, const Client*, std::less<>>;
  struct Broadcast {
    std::set<Client*> clients;
    Changes changes;
  };
  struct Invalidation {
    TrackedKeys::Item item;
    const Client* writer;
  };

  void on_effect(const Effect& effect) override;
  void on_commit() override;

  void send_invalidations();
  void send_broadcast(Broadcast& broadcast);
  // No keys at all means every key.
  void send(Client& client, std::optional<resp::Args> keys);

  const Journal& journal_;
  const Config& config_;
  const ScriptGate& scripts_;
  Client* const& actor_;
  std::unordered_map<const Client*, Tracker> trackers_;
  std::unordered_map<uint64_t, Client*> by_serial_;
  std::unordered_map<int64_t, Client*> reachable_;
  uint64_t last_serial_ = 0;
  TrackedKeys keys_;
  std::map<std::string, Broadcast, std::less<>> broadcasts_;  // by prefix

  std::vector<size_t> key_positions_;

  // Of the open update.
  std::vector<std::string_view> script_keys_;  // if the last script's caller has them remembered
  std::vector<Invalidation> invalidations_;
  bool any_broadcast_ = false;
  bool flushed_ = false;
};

}  // namespace stele::server
