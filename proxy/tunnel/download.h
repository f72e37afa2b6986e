// Answers SYNC: fetches a snapshot from each shard in turn, over a connection of its own, and
// passes them on as one file. It reads no faster than the client does.
//
// In a cluster, a shard whose part has yet to begin is waited for, and asked again if need be. The
// file is cut short if slots move, since it would then lack keys or have some twice.
#pragma once

#include <string>
#include <vector>

#include "common/connection/identity.h"
#include "common/net/link.h"
#include "common/protocol/snapshot_transfer.h"
#include "proxy/forward/router.h"

namespace stele::proxy {

class Download final : net::Link::Owner, Connection {
 public:
  // The waiter is woken whenever there is more output. All but `part` must outlive it.
  Download(Router& router, const connection::Identity& client, protocol::SnapshotWish::Part part,
           resp::Output& output, Waiter& waiter);

  // Call it whenever some of the output has been sent. False once there will be no more: the file
  // is whole, or an error stands in its place, or it has been cut short and lacks its mark.
  bool go_on();

 private:
  Activity activity() const override { return {link_.progress(), link_.receiving()}; }
  void fail(std::string_view why) override;
  void on_replies() override;
  void on_lost(std::string_view why) override { fail(why); }

  Shard& shard() const { return router_.shards()[order_[position_]]; }
  void list_shards();
  void ask_shard();
  // Returns whether the shard can be asked now.
  bool reach_shard();
  void ask_again(std::string_view why, bool connection_lost);
  void take_lines();
  void take_file();
  void send(std::string_view bytes);
  void end_with(std::string_view error);

  Router& router_;
  const connection::Identity& client_;
  protocol::SnapshotWish::Part part_;
  resp::Output& output_;
  Waiter& waiter_;
  bool ended_ = false;
  std::string mark_;  // the client's; empty until its file has begun
  uint64_t checksum_ = 0;

  std::vector<size_t> order_;  // of the shards
  uint64_t moves_ = 0;         // the map's, when those were listed
  size_t position_ = 0;
  bool waiting_ = false;  // to ask the shard
  int64_t told_version_ = -1;
  net::Link link_;
  std::optional<Registry<Connection>::Entry> registration_;
  std::string shard_mark_;    // empty until this shard's file has begun
  size_t skipped_bytes_ = 0;  // still to be left out, of its start
};

}  // namespace stele::proxy
