// REPLICAOF: whether the server follows a primary, and the links to it, one after another.
//
// After a break it dials again, and asks to go on from where it was. After something that it cannot
// apply it stays stopped, still read-only, until it is told again whom to follow, or nobody.
#pragma once

#include <memory>
#include <string>

#include "server/persistence/saver.h"
#include "server/replication/primary_link.h"

namespace stele::server {

class Replica final : PrimaryLink::Owner {
 public:
  // Binds its commands. What the arguments refer to must outlive it.
  Replica(const Loader::Context& context, Saver& saver);

  // Follows the primary of the settings, if there is one. The engine may not be loading.
  void start();
  std::string info() const;

 private:
  void on_full_sync() override;
  void on_in_sync(bool full) override;
  void on_ended(PrimaryLink::End end, const std::string& why) override;

  void replicaof_command(Call& call);
  void role_command(Call& call) const;

  std::optional<net::Address>& primary() const { return engine_.config().replication.primary; }
  bool in_sync() const { return link_ && link_->stage() == PrimaryLink::Stage::kCommands; }
  bool in_full_sync() const;
  void cut_over();
  void dial();

  Loader::Context context_;
  Engine& engine_;
  Saver& saver_;
  SyncState state_;
  std::unique_ptr<PrimaryLink> link_;
  std::unique_ptr<net::Timer> dial_timer_;
  std::string error_;  // why the last link ended, until one is in sync
  bool stopped_ = false;
  std::optional<int64_t> down_since_ns_;
};

}  // namespace stele::server
