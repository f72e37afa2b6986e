#include "preload/wait.h"

namespace stele::preload {
namespace {

// Leaves the active set if its socket alone will do.
void stop_offers(const Connection& connection) {
  active_links.remove(connection.fd());
  connection.end().withdraw();
  if (!connection.offer().idle()) active_links.add(connection.fd());
}

}  // namespace

void Watches::add(int fd, size_t index, bool edge_triggered) {
  const std::optional<Connection> connection = Connection::find(fd);
  if (!connection) return active_links.remove(fd);
  if (connection->offer().idle()) return stop_offers(*connection);
  if (count_ < std::size(watches_)) {
    watches_[count_++] = {*connection, index, edge_triggered, false};
    return;
  }
  // An idle one makes room for next time.
  stop_offers(*connection);
  const auto is_idle = [](const Watch& watch) {
    return watch.connection.offer().length() == 0 && !watch.connection.expects_offer();
  };
  if (const auto idle = std::ranges::find_if(watches_, is_idle); idle != std::end(watches_)) {
    stop_offers(idle->connection);
  }
}

bool Watches::look() {
  bool any = false;
  for (Watch& watch : all()) {
    if (!watch.ready) {
      const bypass::Offer offer = watch.connection.settled_offer();
      const bool reported =
          watch.edge_triggered && watch.connection.descriptor().reported_end == offer.end();
      watch.ready = offer.length() > 0 && !reported && watch.connection.confirm() &&
                    !watch.connection.end().socket_is_next();
    }
    any |= watch.ready;
  }
  return any;
}

bool Watches::expect_offer() const {
  return std::any_of(watches_, watches_ + count_,
                     [](const Watch& watch) { return watch.connection.expects_offer(); });
}

bool Watches::spin(int64_t deadline_ns) {
  // What would have to be done for an offer is done while waiting for it.
  for (Watch& watch : all()) {
    if (!watch.connection.expects_offer()) continue;
    watch.connection.confirm();
    break;
  }
  for (; !look(); bypass::relax()) {
    if (now_ns() >= deadline_ns || !expect_offer()) return false;
  }
  return true;
}

bool Watches::withdraw() {
  for (const Watch& watch : all()) stop_offers(watch.connection);
  return look();
}

}  // namespace stele::preload
