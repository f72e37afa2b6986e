// The keys whose new descriptors sessions have asked to be sent, so that a key which is read far
// more often than it is written stays warm on every proxy. No I/O and no clock.
//
// This only saves fetches: a proxy that hears nothing finds out from the stamp. So anything here
// may be dropped, and the table is small and fixed, with a newer key displacing an older.
#pragma once

#include <string>
#include <vector>

#include "common/protocol/descriptor.h"
#include "server/store/store.h"

namespace stele::server {

class Followers final : Journal::Listener {
 public:
  // The way to a session's proxy. The call may not use the Followers or the store.
  class Link {
   public:
    virtual void push(Key key, const protocol::Grant& grant) = 0;

   protected:
    ~Link() = default;
  };

  // How many descriptors one request brings, which bounds the waste once a key's readers are gone.
  static constexpr uint32_t kPushesPerRequest = 32;
  // And this bounds the work that one write can cause.
  static constexpr size_t kMaxFollowersOfKey = 32;

  explicit Followers(Store& store) : Listener(store.journal()), store_(store) {}

  void follow(Link& link, Key key);
  void forget(const Link& link);
  bool empty() const { return followed_keys_ == 0; }

  bool has_work() const { return committed_ > 0; }
  // An update of its own. A key that several updates have changed since is pushed once.
  void push_changes(int64_t unix_ms);
  uint64_t pushes() const { return pushes_; }

 private:
  struct Follower {
    Link* link;
    uint32_t pushes_left;
  };

  struct Slot {
    bool holds(Key other) const { return db == other.db && name == other.name; }

    std::vector<Follower> followers;  // empty if the slot is unused
    std::string name;
    int db = 0;
    bool changed = false;
  };

  void on_effect(const Effect& effect) override;
  void on_commit() override;

  Slot& slot_for(Key key);
  template <typename Test>
  void drop_followers(Slot& slot, Test test);

  Store& store_;
  std::vector<Slot> slots_;  // made at the first request
  std::vector<Slot*> changed_;
  size_t committed_ = 0;  // of those
  size_t followed_keys_ = 0;
  uint64_t pushes_ = 0;
  protocol::Grant grant_{};
};

}  // namespace stele::server
