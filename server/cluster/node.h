// A server's part in a cluster: it plays the role that the records give to its id, and answers the
// primaries that call it.
//
// It throws its data away only once it has a new id, and asks for that only when no record lists
// the old one, or the data is of no use.
//
// It belongs to the server's one thread. It changes roles only between updates.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "server/cluster/command_gate.h"
#include "server/cluster/enrollment.h"
#include "server/cluster/primary.h"
#include "server/cluster/report.h"
#include "server/cluster/standby.h"
#include "server/cluster/volunteer.h"

namespace stele::server {

class Node {
 public:
  class Owner {
   public:
    // The server is the first member of a shard that has slots, and may have a snapshot of them.
    virtual void on_founding() = 0;
    // Whether the store is a whole copy of a shard, and so worth saving.
    virtual void on_copy_changed(bool whole) = 0;
    // The server must stop.
    virtual void on_expelled(const std::string& why) = 0;

   protected:
    ~Owner() = default;
  };

  // All must outlive it. The store is empty.
  Node(net::Loop& loop, Engine& engine, Export& exported, cluster::Coordinator& coordinator,
       Owner& owner);
  ~Node();

  // It joins nothing before this.
  void start();
  // Hands over and leaves its shard, as far as that can be done in time. Then calls `done`.
  void leave(std::function<void()> done);
  bool has_left() const { return leaving_ && !on_left_; }

  // After commands or background work.
  void after_updates();
  // From inside long work.
  void keep_alive();
  bool withholds_leases() const { return primary_ && primary_->withholds_leases(); }

  bool is_secret(std::string_view given);
  // Takes over the connection of a server that has given that.
  void accept(net::Channel& channel);
  NodeReport report() const;

 private:
  struct Caller {
    std::unique_ptr<PeerLink> link;
    int64_t since_ns;
  };
  enum class Answer : uint8_t { kLater, kGiven };

  const ClusterConfig& config() const { return engine_.config().cluster; }
  const cluster::State& state() const { return view_.state(); }
  int64_t id() const { return enrollment_.id(); }
  bool expelled() const { return !enrollment_.expulsion().empty(); }
  bool is_spare() const { return id() != 0 && !shard_ && !emptying_ && !leaving_; }

  void advance_by(int64_t at_ns);
  void advance();
  void take_frames();
  void discount_pause(int64_t now_ns);

  void check_enrollment();
  void publish_topology();
  void take_role(int64_t now_ns);
  void promote(size_t shard, int64_t now_ns);
  void step_down();
  void set_slots(const protocol::SlotSet& slots);
  void note_members(size_t members);
  void empty_store(int64_t now_ns);
  Answer answer(Caller& caller);
  void finish_leaving(int64_t now_ns);

  net::Loop& loop_;
  Engine& engine_;
  Export& export_;
  Owner& owner_;
  ClusterView view_;
  Enrollment enrollment_;
  Volunteer volunteer_{view_};
  Log log_;
  Uncommitted uncommitted_;
  Replayer replayer_;
  const NodeContext context_;
  CommandGate gate_;
  std::unique_ptr<net::Timer> timer_;
  int64_t timer_ns_ = 0;  // when it is due; zero until start()
  int64_t advanced_ns_ = 0;
  int64_t kept_alive_ns_ = 0;

  std::optional<size_t> shard_;  // of which the store has, or is getting, a copy
  size_t members_ = 0;           // of that shard
  bool broken_ = false;          // that copy is of no use, listed or not
  bool emptying_ = false;        // the store still has the last one
  // At most one of the two.
  std::unique_ptr<Primary> primary_;
  std::unique_ptr<Standby> standby_;
  std::list<Caller> callers_;
  int64_t map_version_ = -1;

  bool leaving_ = false;
  int64_t leave_by_ns_ = 0;
  std::function<void()> on_left_;
};

}  // namespace stele::server
