#include "proxy/session/scout.h"

#include "common/resp/writer.h"

namespace stele::proxy {

Scout::Scout(net::Loop& loop, const Config& config, ServerConfig server, Owner& owner)
    : owner_(owner), connection_(loop, config, *this) {
  connection_.open(std::move(server));
}

void Scout::on_greeted() {
  const std::string& topology = connection_.greeting().topology;
  topology.empty() ? owner_.on_no_cluster(*this) : pass_on(protocol::parse_topology(topology));
}

void Scout::on_tick() {
  if (connection_.greeting().topology.empty() || std::exchange(asked_, true)) return;
  resp::write_request(connection_.output(), {protocol::kCommand, "MAP"});
}

void Scout::on_message(std::string_view reply_or_push) {
  if (!reply_or_push.starts_with('>')) {
    asked_ = false;
    return pass_on(protocol::parse_topology(resp::ReplyReader(reply_or_push).bulk().value_or("")));
  }
  const protocol::Push kind = protocol::kind_of_push(reply_or_push);
  if (kind == protocol::Push::kMap) return pass_on(protocol::parse_topology_push(reply_or_push));
  if (kind != protocol::Push::kUsers) return;
  // Nothing goes by this server's users, so it need not wait.
  if (const auto users = protocol::parse_users_push(reply_or_push)) {
    resp::write_request(connection_.output(),
                        {protocol::kCommand, "KNOW", std::to_string(users->sequence)});
  }
}

void Scout::pass_on(const std::optional<protocol::Topology>& topology) {
  topology ? owner_.on_map(*this, *topology) : connection_.fail("its map is malformed");
}

}  // namespace stele::proxy
