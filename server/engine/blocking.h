// Clients that wait in a blocking command, and the order in which they get their turn.
//
// A change to an awaited key only marks it as ready. Ready keys are served once the update that
// made the change has committed, so nobody sees a state from within one.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <set>

#include "common/protocol/databases.h"
#include "server/engine/client.h"
#include "server/engine/client_index.h"
#include "server/store/store.h"

namespace stele::server {

class Blocking final : Journal::Listener {
 public:
  static constexpr int64_t kNever = INT64_MAX;

  // Runs a waiting client's request again. It may call block() and release() for that client.
  class Runner {
   public:
    virtual void retry(Client& client, const commands::Command& command, resp::Args args) = 0;

   protected:
    ~Runner() = default;
  };

  explicit Blocking(Store& store) : Listener(store.journal()), store_(store) {}

  // `keys` is a part of `args`. A client that is waiting already keeps its place and deadline.
  void block(Client& client, const commands::Command& command, resp::Args args, resp::Args keys,
             Type type, int64_t deadline_ns);
  void release(Client& client);

  size_t size() const { return waits_.size(); }
  int64_t next_deadline_ns() const;
  // The client that is furthest past its deadline, if any is.
  Client* overdue(int64_t now_ns) const;

  bool has_ready_keys() const { return committed_ > 0; }
  // Between updates. Each client's turn is an update of its own.
  void serve_ready_keys(Runner& runner, int64_t unix_ms);

 private:
  using Deadlines = std::multimap<int64_t, Client*>;
  using ReadyKeys = std::set<std::pair<int, std::string>>;

  struct Wait {
    SavedRequest request;
    size_t first_key;
    size_t key_count;
    int db;
    Type type;
    Deadlines::iterator deadline;
  };

  void on_effect(const Effect& effect) override;
  void on_commit() override;

  void mark_ready(Key key);
  void serve(Key key, Runner& runner, int64_t unix_ms);

  Store& store_;
  std::unordered_map<const Client*, Wait> waits_;
  std::array<ClientIndex, protocol::kDatabases> waiters_;
  Deadlines deadlines_;
  ReadyKeys ready_;
  std::deque<ReadyKeys::iterator> ready_in_order_;
  size_t committed_ = 0;  // of those, from the front
};

}  // namespace stele::server
