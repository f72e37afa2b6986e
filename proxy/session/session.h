// One thread's session with one server. It attaches over the best fabric that works, keeps the
// lease renewed, acknowledges retirements, and brings in descriptors and directories. It is also
// the heartbeat by which the server is judged reachable. After any failure it starts again.
//
// In a cluster it stands for a shard, and is with whichever server the map makes its primary.
//
// Invariants:
//   - There is an attachment whenever lease().session() is not zero.
//   - A descriptor is cached only if it was asked for under the session that is still current.
//   - A retirement is in lease() before its acknowledgement is queued.
//   - In a cluster, the lease runs only while the server's own map gives it the slots that this
//     thread's does, and lease().session() changes whenever the shard loses any.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/acl/notice.h"
#include "proxy/session/attachment.h"
#include "proxy/session/cluster_map.h"
#include "proxy/session/control_connection.h"
#include "proxy/session/directories.h"
#include "proxy/session/fabric_choice.h"
#include "proxy/session/hit_reporter.h"
#include "proxy/session/lease_state.h"
#include "proxy/session/standing.h"

namespace stele::proxy {

struct FormerPrimary {
  protocol::ServerAddress address;
  bool silent = false;  // when it was replaced
};

class Session final : ControlConnection::Owner {
 public:
  class Observer {
   public:
    virtual void on_greeted(Session& /*session*/) {}
    // All the server's users, before on_greeted(), and then each change. One that has no ACLs has
    // only a default user. Nothing may go by the old ones once this returns.
    virtual void on_users(Session& /*session*/, const acl::Notice& /*notice*/, bool /*complete*/) {}
    // No change to them can take effect before then without this thread's knowing.
    virtual void on_users_confirmed(int64_t /*until_ns*/) {}
    // A server has shown its map. The observer may have the session follow_map() at once.
    virtual void on_map(Session& /*session*/, const protocol::Topology& /*topology*/) {}
    // The shard has another primary, or none.
    virtual void on_primary_changed(const FormerPrimary& /*former*/) {}
    virtual void on_ready() {}
    virtual void on_unready() {}
    // An attempt to connect has failed, or the server has been silent for too long.
    virtual void on_unreachable() {}
    // The server is told that the new pause() is obeyed once no copy of `unfinished` is left. None
    // may outlive the session.
    virtual void on_pause_changed(const std::shared_ptr<void>& /*unfinished*/) {}

   protected:
    ~Observer() = default;
  };

  class Asker {
   public:
    // Called exactly once for each request. The reply is empty if the session ended meanwhile.
    virtual void on_reply(std::string_view reply, int64_t requested_ns) = 0;

   protected:
    ~Asker() = default;
  };

  // With server number `shard` of `config`, unless it is made for a shard of `map`. Only thread 0
  // logs warnings, since all would say the same. What is passed by reference must outlive it.
  Session(net::Loop& loop, const Config& config, const ClusterMap& map, size_t shard, size_t thread,
          std::span<const std::unique_ptr<FabricPort>> best_first, DescriptorCache& descriptors);

  // Observers may be destroyed before the session only if the loop does not run in between.
  void observe(Observer& observer) { observers_.push_back(&observer); }

  size_t shard() const { return shard_; }
  const net::Address& address() const { return connection_.server().address; }
  const ControlConnection& connection() const { return connection_; }

  // Whether commands can be sent: the server has answered, and attaching has had its chance. In a
  // cluster: its last heartbeat has been answered in time, and says that it serves.
  bool ready() const { return ready_; }
  // For a command that waits for ready(): it asks for an attempt now, and gives up when
  // failed_attempts() grows or it has waited for max_wait_ns().
  void attempt_now();
  uint64_t failed_attempts() const { return failed_attempts_; }
  int64_t max_wait_ns() const;

  const ClusterMap& map() const { return map_; }
  // After each change of that. `afresh`: it is of another cluster than the last. Askers and waiters
  // hear of it only from the loop, so that every session has changed before any client goes on.
  void follow_map(const ServerConfig& seed, bool afresh);
  // The rest of these only in a cluster. For a map that came over another connection.
  void show_map(const protocol::Topology& topology);
  // Another connection was lost, or turned away for no reason that the map gives. The session is
  // not ready until the server has been asked again, which also paces whoever wants to resend.
  void doubt(std::string_view why) { hold_commands(why, loop_.now_ns()); }
  // While it is not ready().
  int64_t unready_ns() const { return loop_.now_ns() - unready_since_ns_; }
  const std::string& why_unready() const {
    return connection_.greeted() ? standing_.doubt() : connection_.failure();
  }

  protocol::Pause pause() const { return restriction_.restriction.pause; }

  const DescriptorCache& descriptors() const { return descriptors_; }
  const LeaseState& lease() const { return lease_; }
  // Null unless lease().session() is not zero.
  FabricPort* port() const { return lease_.session() != 0 ? &attachment_->port() : nullptr; }

  // For a key that is being written. Without the index, if it has been read since its last write,
  // its next descriptor is worth a STELE DESCRIBE behind the write, whose reply is then given to
  // take_description().
  std::optional<Asked> note_write(uint64_t key_hash);
  void take_description(Asked asked, int db, std::string_view key, std::string_view reply);

  // Whether both sides have it.
  bool offers(protocol::Capability capability) const {
    const protocol::Greeting& server = connection_.greeting();
    return server.version == protocol::kProtocolVersion && server.capabilities.has(capability) &&
           config_.capabilities.has(capability);
  }
  bool reads_index() const { return offers(protocol::Capability::kIndex); }
  // Only if it is ready() and offers kProbe.
  void probe(Asker& asker, std::span<const uint64_t> client_ids);

  // The rest only while lease().session() is not zero.
  rdma::Peer& peer() { return attachment_->peer(); }
  // The caller appends the keys as bulk strings.
  resp::Output& begin_fetch(Asker& asker, int db, size_t keys, int64_t now_ns);
  // Caches a grant that has just come over the session's own connection, and returns it. Nothing if
  // it is empty or malformed.
  std::optional<CachedDescriptor> take_grant(std::string_view grant, int db, std::string_view key,
                                             int64_t requested_ns);
  // Caches a descriptor that came from the index.
  void take_learnt(const CachedDescriptor& descriptor, std::string_view key, bool used);

  Directories& directories() { return directories_; }
  // Asks for it afresh, unless that was done in vain a moment ago.
  void refresh_directory(int db);
  // Answered after everything that was asked before it.
  void ping(Asker& asker);

  // Asks to be sent the key's next descriptors as it changes.
  void follow(int db, std::string_view key);
  void note_hit(CachedDescriptor& descriptor, std::string_view key) {
    hits_.note_hit(descriptor, key);
  }
  // Attaches afresh if batches keep failing.
  void note_batch(const rdma::Batch& batch);

 private:
  enum class Awaited : uint8_t { kTicket, kRenewal, kPong, kDirectory, kAsked };

  struct Request {
    Awaited awaited;
    Asked asked;
    Asker* asker;
    int db;  // of a directory
  };

  void on_greeted() override;
  void on_tick() override;
  void on_message(std::string_view reply_or_push) override;
  void on_failed() override;

  Asked asked_at(int64_t now_ns) const { return {lease_.session(), lease_.epoch(), now_ns}; }
  void send(Awaited awaited, std::initializer_list<std::string_view> words);
  void send_heartbeat();
  void end_connection();
  // Returns whether the session goes on with the server that has just greeted.
  bool accept_server();
  void take_map(const protocol::Topology& topology);
  void change_primary(const ServerConfig& seed, const FormerPrimary& former);
  void hold_commands(std::string_view why, int64_t since_ns);
  void take_standing(Asked heartbeat, bool serves);
  int64_t retry_delay_ns() const { return Standing::retry_delay_ns(unready_ns()); }
  void retry();
  void take_push(std::string_view push);
  void take_retirements(std::string_view push);
  void take_restriction(std::string_view push);
  void restrict(const protocol::RestrictionNotice& notice);
  void take_users(std::string_view push);
  void confirm_users(Asked heartbeat, std::string_view reply);
  void take_change(std::string_view push);
  std::optional<CachedDescriptor> cache_grant(std::string_view grant, int db, std::string_view key,
                                              Asked asked);
  void take_directory(Asked asked, int db, std::string_view reply);
  void attach_afresh();
  void attach_next();
  void take_ticket(std::string_view reply);
  void on_attached(const std::string& error);
  void report_attachment();
  void detach();
  void renew();
  void take_renewal(Asked asked, std::string_view reply);
  void report_hits();
  void on_attach_settled();
  void set_ready(bool ready);
  bool starting_up() const;
  void warn(const std::string& message);

  net::Loop& loop_;
  const Config& config_;
  const ClusterMap& map_;
  size_t shard_;
  size_t thread_;
  DescriptorCache& descriptors_;
  std::vector<Observer*> observers_;
  int64_t created_ns_;

  ControlConnection connection_;
  // A heartbeat, a probe, a directory for each database, and at most one request for each batch.
  std::deque<Request> requests_;
  Asked last_answered_{};
  bool ready_ = false;
  bool heartbeat_out_ = false;
  int64_t greeted_ns_ = 0;
  uint64_t failed_attempts_ = 0;
  std::string last_warning_;
  std::string last_report_;  // of an attachment
  protocol::RestrictionNotice restriction_{};

  // In a cluster.
  Standing standing_;
  bool accepted_ = false;   // as the primary, on the present connection
  bool too_early_ = false;  // it is being hung up on for not being that yet
  int64_t unready_since_ns_ = 0;
  std::vector<Asker*> orphans_;  // whose requests went to an earlier primary
  std::unique_ptr<net::Timer> retry_timer_;

  FabricChoice fabrics_;
  std::unique_ptr<Attachment> attachment_;
  LeaseState lease_;
  Directories directories_;
  HitReporter hits_;
  bool server_evicts_ = false;
  std::unique_ptr<net::Timer> report_timer_;
  protocol::Grant grant_{};
};

}  // namespace stele::proxy
