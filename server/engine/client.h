// A client as commands see it. Connection adds the socket; a script's calls have a client with
// none.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "common/connection/identity.h"
#include "common/protocol/snapshot_transfer.h"
#include "common/resp/output.h"
#include "common/resp/writer.h"
#include "server/engine/saved_request.h"
#include "server/engine/slowlog.h"
#include "server/records/blob.h"

namespace stele::server {

// What a client has sent since MULTI.
struct Transaction {
  std::vector<SavedRequest> requests;
  size_t memory_bytes = 0;
  bool needs_memory = false;  // one of them is refused above maxmemory
  bool doomed = false;        // a request was refused, so EXEC will be
};

// What a cluster's ShardGate keeps of a client.
struct ShardState {
  // So many bytes of its output wait until that batch of the log is committed.
  struct Held {
    uint64_t batch;
    size_t bytes;
    int64_t since_ns;
  };

  // A command that has no reply still holds up the later ones, which would vouch for it.
  bool shows_data() const { return used_data || (sent_unasked && !is_session); }

  std::optional<int64_t> map_version;  // if a proxy has said which it goes by
  std::optional<int64_t> number;       // of the shard that it takes this server to lead
  bool redirected = false;             // whatever else it sends is thrown away
  bool is_session = false;             // its pushes say nothing of any key that is not committed
  // Since its output was last judged.
  bool used_data = false;
  bool sent_unasked = false;
  size_t judged_bytes = 0;  // of its output
  std::vector<Held> held;   // oldest first
  size_t held_bytes = 0;
};

class Client {
 public:
  enum class ReplyMode : uint8_t { kOn, kOff, kSkipNext, kSkip };
  enum class Close : uint8_t { kAfterReplies, kNow };
  enum class Watch : uint8_t { kNone, kIntact, kBroken };

  virtual resp::Output& output() = 0;
  // Call it after writing to output(), or clearing `blocked`, outside the client's own command. The
  // client is flushed and resumed later, never inside this call.
  virtual void wake() = 0;
  // Runs no further command. The engine hears of the closing later, through disconnect().
  virtual void close(Close when) = 0;
  virtual size_t input_bytes() const = 0;
  // Whether a request of its waits for the engine to take it.
  virtual bool deferred() const { return false; }

  // What maxmemory-clients counts.
  size_t memory_bytes() {
    if (multiplexed) return 0;
    return input_bytes() + output().size() + (transaction ? transaction->memory_bytes : 0);
  }
  resp::Writer writer() { return {output(), identity.protocol}; }
  bool muted() const { return reply_mode == ReplyMode::kOff || reply_mode == ReplyMode::kSkip; }
  bool subscribed() const { return channels + patterns + shard_channels > 0; }
  connection::Modes modes() const {
    return {.channels = channels,
            .patterns = patterns,
            .shard_channels = shard_channels,
            .queued = transaction ? std::ssize(transaction->requests) : -1,
            .watching = watch != Watch::kNone,
            .muted = reply_mode != ReplyMode::kOn,
            .monitoring = monitoring,
            .receiving = receiving,
            .tracking = tracking};
  }
  connection::ClientReport report() {
    return {identity, modes(), blocked || paused, input_bytes(), output().size()};
  }
  bool is_proxy() const { return multiplexed || proxy_user != nullptr; }
  // If not, a proxy's connection may stand for any other client next.
  bool holds_state() const { return blocked || !modes().none(); }
  // The one that logged in on this connection.
  const acl::UserRef& own_user() const { return proxy_user ? proxy_user : identity.user; }
  // Whether the test holds for each user that binds it. With no user, it is bound by nothing.
  template <typename Test>
  bool all_users(Test test) const {
    return (!identity.user || test(*identity.user)) &&
           (!proxy_user || proxy_user == identity.user || test(*proxy_user));
  }

  connection::Identity identity;
  // A proxy's own user, once it has said whom it acts for; that is then the identity's. Both must
  // allow a command, so a connection gains nothing by claiming to be another's.
  acl::UserRef proxy_user;
  ReplyMode reply_mode = ReplyMode::kOn;
  // While it is set, the connection runs none of this client's further commands.
  bool blocked = false;
  // A proxy's session or shared upstream. It stands for many clients, so it has no idle timeout and
  // a CLIENT KILL spares it unless it is named by id or address.
  bool multiplexed = false;
  // Set it on writing to, or closing, another client during an update. Nothing of that leaves the
  // server until the update has committed, though a long script lets the loop run before.
  bool awaits_commit = false;
  // While it is set, the connection neither runs commands nor sends replies: the last command has
  // restricted the proxies, and not all of them have obeyed.
  bool awaits_proxies = false;
  // While it is set, the connection runs none of its further commands: the last one's reply, or a
  // part of it, waits for a snapshot.
  bool awaits_snapshot = false;
  protocol::SnapshotWish snapshot_wish;
  // A proxy has said that invalidations are redirected to the client that this stands for.
  bool receiving = false;
  // The value of the running SET, SETEX or PSETEX, if it was received straight into the arena. That
  // argument is then empty. Never set inside MULTI.
  std::unique_ptr<Blob> staged_value;
  Slowlog::Excerpt staged_excerpt;  // of that value, which the store has taken by the command's end

  ShardState shard;

  // The rest is the engine's.
  std::unique_ptr<Transaction> transaction;  // null outside MULTI
  Watch watch = Watch::kNone;
  int64_t channels = 0;
  int64_t patterns = 0;
  int64_t shard_channels = 0;
  connection::TrackingMode tracking;
  bool reachable = false;  // by a REDIRECT
  bool monitoring = false;
  bool paused = false;
  bool awaits_script = false;
  bool killed = false;  // by Engine::kill(), and not yet disconnected
  size_t position = 0;  // in Engine::clients()

 protected:
  ~Client() = default;
};

}  // namespace stele::server
