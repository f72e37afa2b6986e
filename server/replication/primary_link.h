// One connection to a primary, from dialling to its end: the handshake, perhaps a snapshot, and
// then the commands. It reads no more than it can apply, so a slow replica is the primary's to
// buffer.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/net/link.h"
#include "common/resp/request_parser.h"
#include "server/persistence/loader.h"
#include "server/replication/applier.h"
#include "server/replication/sync_protocol.h"

namespace stele::server {

// How much of a primary's history the store has. It never stands within a transaction.
struct SyncState {
  SyncPosition position;
  int db = 0;
};

class PrimaryLink final : net::Link::Owner {
 public:
  // kBroken: another link may do better. kUnfit: it would meet the same data.
  enum class End : uint8_t { kBroken, kUnfit };
  enum class Stage : uint8_t {
    kHandshake,
    kAwaitingSnapshot,
    kSnapshot,
    kLoading,
    kCommands,
    kEnded
  };

  class Owner {
   public:
    // The store is being emptied for a snapshot.
    virtual void on_full_sync() = 0;
    virtual void on_in_sync(bool full) = 0;
    // From the loop. It should destroy the link, which otherwise may not be while it is loading.
    virtual void on_ended(End end, const std::string& why) = 0;

   protected:
    ~Owner() = default;
  };

  // It keeps `state` current. All but `primary` must outlive it.
  PrimaryLink(const Loader::Context& context, net::Address primary, SyncState& state, Owner& owner);

  Stage stage() const { return stage_; }
  bool was_in_sync() const { return applier_.has_value(); }
  int64_t heard_ns() const { return heard_ns_; }

 private:
  void on_replies() override;
  void on_lost(std::string_view why) override { end(End::kBroken, std::string(why)); }

  void advance();
  // Each says whether it has got on, and so should be tried again with the input that there is.
  bool take_line();
  bool take_snapshot();
  bool take_command();
  void take_reply(std::string_view line);
  void on_loaded(const std::string& error);
  void begin_commands(bool full);
  void acknowledge();
  void tick();
  void end(End end, std::string why);

  Loader::Context context_;
  Engine& engine_;
  std::string address_;
  SyncState& state_;
  Owner& owner_;
  net::Link link_;
  SyncHandshake handshake_;
  std::unique_ptr<net::Timer> advance_timer_;
  std::unique_ptr<net::Timer> tick_timer_;
  Stage stage_ = Stage::kHandshake;
  int64_t heard_ns_;
  int64_t silence_ns_ = 0;
  bool advancing_ = false;

  std::optional<SnapshotFrame> frame_;
  std::unique_ptr<Loader> loader_;

  resp::RequestParser parser_;
  std::optional<Applier> applier_;
  int64_t read_offset_ = 0;
  bool deferred_ = false;  // the parser holds a request, and the input may not move

  End end_ = End::kBroken;
  std::string end_reason_;
};

}  // namespace stele::server
