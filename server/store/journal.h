// Tells listeners what each update does to the keys.
//
// An update is a command, a transaction, a script or a piece of background work. It begins, has any
// number of effects, and commits; it is never undone, and updates never overlap. Effects are passed
// on as they happen and are not kept, since one script can have any number of them.
//
// A long script lets the event loop run in the middle of its update. So a listener takes note in
// on_effect(), and lets nobody see the consequences before on_commit().
#pragma once

#include <cassert>
#include <cstdint>
#include <string_view>
#include <vector>

#include "server/records/entry.h"

namespace stele::server {

struct Key {
  int db;
  std::string_view name;
};

// Valid only during on_effect(). Moving a value, or changing how it is stored, is no effect.
struct Effect {
  enum class Kind : uint8_t {
    kWritten,  // the key has a new or edited value, or a new expiry
    kDeleted,
    kExpired,
    kEvicted,
    // These two concern all of `key.db`. A flush is the first alone, and a swap is both.
    kDatabaseLeaving,  // its keys are still there
    kDatabaseArrived,  // another database's keys are there now
  };

  bool concerns_database() const { return kind >= Kind::kDatabaseLeaving; }

  Kind kind;
  Key key;
  const Entry* entry = nullptr;  // for kWritten: the key as it is now
};

class Journal {
 public:
  // It hears nothing before start_listening(), so a feature that is not in use costs writes
  // nothing. Neither callback may use the store, other than through its const methods.
  class Listener {
   public:
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;

    virtual void on_effect(const Effect& effect) = 0;
    virtual void on_commit() = 0;

   protected:
    // The journal must outlive it. Neither this nor the destructor may run in a callback.
    explicit Listener(Journal& journal);
    ~Listener();

    // Both may be called at any time, and more than once.
    void start_listening();
    void stop_listening();

   private:
    friend class Journal;

    Journal& journal_;
    bool listening_ = false;
  };

  void begin() {
    assert(!open_);
    open_ = true;
  }
  void record(const Effect& effect) {
    assert(open_ && !notifying_);
    if (listening_ > 0) notify(&effect);
  }
  void commit() {
    assert(open_ && !notifying_);
    open_ = false;
    if (listening_ > 0) notify(nullptr);
  }
  // Whether an update has begun and not committed.
  bool open() const { return open_; }

 private:
  // Null stands for the commit.
  void notify(const Effect* effect);

  std::vector<Listener*> listeners_;  // in the order in which they were made
  size_t listening_ = 0;
  bool open_ = false;
  bool notifying_ = false;
};

}  // namespace stele::server
