// The listening side of handover.h: gives a file to whoever presents a ticket's token, once.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "rdma/local/handover.h"

namespace stele::rdma::local {

class Dispenser {
 public:
  // It may keep the caller's socket, which `watched` no longer has.
  using Taken = std::function<void(Fd& caller)>;

  // `watched`, which must outlive it, is readable when progress() has work.
  Dispenser(int socket_type, FdSet& watched);

  // `file` must stay open until the ticket is taken or withdrawn.
  Ticket issue(int file, Taken taken = {});
  void withdraw(const Ticket& ticket) { unspent_.erase(ticket.token); }

  // As Exporter::progress().
  int64_t progress();

 private:
  struct Promise {
    Secret proof;
    int file;
    Taken taken;
  };

  bool answer(Fd& caller);
  void hold(Fd caller);
  void turn_away();

  FdSet& watched_;
  uint64_t socket_id_ = random_u64();
  Fd listener_;
  Fd spare_;
  std::vector<Fd> callers_;  // oldest first
  std::map<Secret, Promise> unspent_;
};

}  // namespace stele::rdma::local
