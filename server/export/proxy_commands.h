// The subcommands of STELE on one connection, and the session that it may hold. docs/protocol.md
// describes them. They bypass the engine, so neither a script nor a transaction can reach them.
#pragma once

#include <memory>

#include "common/protocol/descriptor.h"
#include "common/resp/text.h"
#include "rdma/transport.h"
#include "server/engine/engine.h"
#include "server/export/export.h"

namespace stele::server {

class ProxyCommands final : Sessions::Link,
                            Followers::Link,
                            Restrictions::Link,
                            UserFeed::Link,
                            TopologyFeed::Link {
 public:
  ProxyCommands(Engine& engine, Export& exported, Client& client);
  ProxyCommands(const ProxyCommands&) = delete;
  ProxyCommands& operator=(const ProxyCommands&) = delete;
  ~ProxyCommands();

  Engine::Execution execute(resp::Args args);
  // The error if the connection may not use STELE at all; otherwise empty.
  std::string_view refusal() const;
  // Whether a request has been neither refused nor unknown, as a proxy's are.
  bool has_accepted_any() const { return accepted_any_; }

 private:
  void hello(resp::Args args);
  void attach(resp::Args args);
  void renew(resp::Args args);
  void index(resp::Args args);
  void acknowledge(resp::Args args);
  void fetch(resp::Args args);
  void describe(resp::Args args);
  void follow(resp::Args args);
  void probe(resp::Args args);
  void heed(resp::Args args);
  void obey(resp::Args args);
  void ping(resp::Args args);
  void know(resp::Args args);
  void map(resp::Args args);

  // Whether keys can be looked at now, other than by a command.
  bool may_fetch() const;
  // Writes the answer only if it is kString.
  protocol::Fetched::Kind fetch_key(int db, std::string_view key, size_t& budget_bytes);
  void detach();

  void announce(std::span<const protocol::Retirement> retirements) override;
  void announce(const protocol::RestrictionNotice& notice) override;
  void announce_users(int64_t sequence, bool in_use, std::string_view changes) override;
  void dismiss() override;
  void announce_topology(std::string_view text) override;
  void end_session() override;
  void ended() override;
  void push(Key key, const protocol::Grant& grant) override;

  Engine& engine_;
  Store& store_;
  Export& export_;
  Client& client_;
  Sessions::Session* session_ = nullptr;
  std::unique_ptr<rdma::Admission> admission_;
  protocol::Capabilities capabilities_;  // those that the proxy has too
  bool accepted_any_ = false;
  bool follows_ = false;
  bool follows_map_ = false;
  protocol::Grant grant_{};
};

}  // namespace stele::server
