// One snapshot on its way to its destination, a chunk for each turn of the loop, and the writes
// that have to wait for it.
//
// A write waits if it would edit a large value that is still to be written, or while writes have
// outrun the destination by kMaxBacklogBytes. Reads never wait. A destination that takes nothing
// for too long fails the save.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "server/engine/engine.h"
#include "server/persistence/destination.h"
#include "server/persistence/snapshot.h"

namespace stele::server {

// In a snapshot's properties: the bound under which its data was held.
inline constexpr std::string_view kMaxmemoryProperty = "stele-maxmemory";

class Save final : Destination::Owner {
 public:
  using Part = protocol::SnapshotWish::Part;

  static constexpr size_t kMaxBacklogBytes = size_t{32} << 20;

  struct Plan {
    std::function<std::unique_ptr<Destination>(Destination::Owner&)> destination;
    // That may slow writes down for as long as it gets on. A client may for a few seconds in all.
    bool for_own_file = true;
    Part part = Part::kAll;
    // Called once, from the loop, with an empty error for success. It may destroy the save.
    std::function<void(const std::string& error)> ended;
  };

  // The instant is now. The loop and the engine must outlive it.
  Save(net::Loop& loop, Engine& engine, Plan plan);
  ~Save() { wake_writers(); }

  // As WriteGate's.
  bool admits(Client& client, const commands::Command& command, resp::Args args);
  bool closed() const { return snapshot_ && snapshot_->backlog_bytes() >= kMaxBacklogBytes; }
  void forget(Client& client) { std::erase(writers_, &client); }

  // Ten times a second or more. It may end the save.
  void tick(int64_t now_ns);

 private:
  void on_room() override;
  void on_ended(const std::string& error) override;

  void step();
  bool edits_borrowed_value(const Client& client, const commands::Command& command,
                            resp::Args args);
  void wake_writers();

  net::Loop& loop_;
  Engine& engine_;
  Plan plan_;
  std::unique_ptr<Destination> destination_;
  std::optional<Snapshot> snapshot_;  // until its last chunk is on its way
  std::unique_ptr<net::Timer> step_timer_;
  std::vector<Client*> writers_;
  std::vector<size_t> key_positions_;
  int64_t progress_ns_;
  int64_t ticked_ns_;
  int64_t closed_for_ns_ = 0;
};

}  // namespace stele::server
