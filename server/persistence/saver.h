// Decides when snapshots are taken, and answers those who ask for one: SAVE, BGSAVE, SYNC, the save
// points, and stopping. They are taken one at a time, in the order asked.
//
// From the moment that the server is to stop with a save, no write runs. So the last snapshot has
// every write that was acknowledged, and if it fails the server goes on.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/engine/engine.h"
#include "server/persistence/save.h"
#include "server/persistence/snapshot_file.h"

namespace stele::server {

class Saver final : WriteGate {
 public:
  // Binds its commands. All three must outlive it. `stop` should end the loop.
  Saver(net::Loop& loop, Engine& engine, BackgroundThread& thread, std::function<void()> stop);
  ~Saver() { engine_.set_write_gate(nullptr); }

  // At the start: the snapshot to load, if there is one. A folder or a file that cannot be opened
  // is only logged, and a file that was not loaded is never replaced.
  std::optional<InputFile> open_snapshot();
  // The store holds what the file does.
  void on_loaded() { saved_changes_ = engine_.store().stats().changes; }
  // While a full sync has left the store empty, only a client's request replaces the file.
  void set_data_missing(bool missing) { data_missing_ = missing; }
  void on_flushed_all();
  // For SIGTERM and SIGINT.
  void stop_gracefully();

  void tick(int64_t now_ns);
  std::string info() const;

 private:
  enum class Purpose : uint8_t { kBackground, kForeground, kTransfer, kStop };
  struct Request {
    Purpose purpose;
    Client* client = nullptr;  // who waits for it
    bool muted = false;
    bool force = false;  // stop even if it fails
  };

  bool admits(Client& client, const commands::Command& command, resp::Args args) override;
  bool closed() const override { return save_ && save_->closed(); }
  void forget(Client& client) override;

  void save_command(Call& call);
  void bgsave_command(Call& call);
  void sync_command(Call& call);
  void shutdown_command(Call& call);

  const SnapshotConfig& config() const { return engine_.config().snapshots; }
  bool saves_unasked() const;
  bool has(Purpose purpose) const;
  bool check_enabled(Call& call) const;
  bool save_is_due(int64_t now_ns) const;
  void add(Request request);
  void begin_next();
  FileOptions file_options() const;
  void end(const std::string& error);
  void record(const std::string& error);
  void answer(const Request& request, const std::string& error);
  void stop_now();

  net::Loop& loop_;
  Engine& engine_;
  BackgroundThread& thread_;
  std::function<void()> stop_;

  std::deque<Request> requests_;  // at most one for each client and purpose
  std::unique_ptr<Save> save_;    // for the first
  std::unique_ptr<net::Timer> next_timer_;
  std::vector<Client*> held_;  // writers, while it is stopping
  bool stopped_ = false;
  int64_t stop_deadline_ns_ = 0;  // for a script to end

  std::shared_ptr<const FileClaim> claim_;  // only a shard's
  bool owns_file_ = false;                  // it was loaded, or saved, or was not there
  // Where there has never been a place to save, nobody counts on a snapshot, and a stop goes ahead.
  bool has_place_ = false;
  bool data_missing_ = false;

  int64_t begun_ns_ = 0;
  uint64_t begun_changes_ = 0;
  int64_t saved_ns_;
  int64_t saved_unix_seconds_;
  uint64_t saved_changes_ = 0;
  uint64_t saves_ = 0;
  int64_t last_duration_seconds_ = -1;
  std::string last_error_;
};

}  // namespace stele::server
