// Clients that wait in a blocking command, and the order in which they get their turn.
//
// A change to an awaited key only marks it as ready. Ready keys are served once the update that
// made the change has committed, so nobody sees a state from within one.
//
// A *taker* pops, so it waits for a key to hold its type. A *reader* of streams leaves the key
// there, and may also care that it has gone, so it brings a Condition of its own.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>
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

  // What a reader waits for. Its handler may keep in here whatever it will need for the reply.
  class Condition {
   public:
    virtual ~Condition() = default;
    // For one of the reader's keys, which has changed. `entry` is null if it has gone.
    virtual bool is_met(std::string_view key, const Entry* entry) const = 0;
  };

  // Why a reader's request is being run again. Its handler must then reply.
  struct Turn {
    const Condition& condition;
    Key key;
  };

  explicit Blocking(Store& store) : Listener(store.journal()), store_(store) {}

  // `keys` is a part of `args`. A client that is waiting already keeps its place and deadline.
  void block(Client& client, const commands::Command& command, resp::Args args, resp::Args keys,
             Type type, int64_t deadline_ns);
  // Follows block() for a Type::kStream, in the same command.
  void set_condition(const Client& client, std::unique_ptr<Condition> condition);
  void release(Client& client);
  // For a change that the journal does not hear of. It counts once the update has committed.
  void wake_readers(Key key);
  const std::optional<Turn>& turn() const { return turn_; }

  // Of a client that is blocked.
  const SavedRequest& request_of(const Client& client) const { return waits_.at(&client).request; }

  size_t size() const { return waits_.size(); }
  int64_t next_deadline_ns() const;
  // The client that is furthest past its deadline, if any is.
  Client* overdue(int64_t now_ns) const;

  // False while a script runs, which can have begun after an eviction made a key ready.
  bool has_ready_keys() const { return committed_ > 0 && !store_.updating(); }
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
    std::unique_ptr<Condition> condition;  // a reader's
  };

  void on_effect(const Effect& effect) override;
  void on_commit() override;

  ClientIndex& index_of(const Wait& wait) {
    return (wait.type == Type::kStream ? readers_ : takers_)[wait.db];
  }
  void mark_ready(Key key);
  void serve_takers(Key key, Runner& runner, int64_t unix_ms);
  void serve_readers(Key key, Runner& runner, int64_t unix_ms);

  Store& store_;
  std::unordered_map<const Client*, Wait> waits_;
  std::array<ClientIndex, protocol::kDatabases> takers_;
  std::array<ClientIndex, protocol::kDatabases> readers_;
  Deadlines deadlines_;
  ReadyKeys ready_;
  std::deque<ReadyKeys::iterator> ready_in_order_;
  size_t committed_ = 0;  // of those, from the front
  std::optional<Turn> turn_;
};

}  // namespace stele::server
