#include "proxy/tunnel/tunnel.h"

#include <cassert>

namespace stele::proxy {

bool is_unasked(std::string_view start) {
  const bool monitor_line =
      start.size() > 1 && start[0] == '+' && start[1] >= '0' && start[1] <= '9';
  return monitor_line || start.starts_with('>');
}

Tunnel::Tunnel(Shard& shard, rdma::stream::RingSize rings)
    : shard_(shard),
      rings_(rings),
      link_(shard.loop(), *this),
      has_sync_(shard.is_stele()),
      in_cluster_(shard.in_cluster()) {}

resp::Output& Tunnel::requests(const connection::Identity& identity) {
  assert(waiter_ != nullptr);
  go_on();
  if (!link_.in_use() && !lost_)
    swallow(shard_.connect(link_, identity.db, identity.protocol, rings_));
  const bool known = adopted_id_ == identity.id && state_.db == identity.db &&
                     state_.name == identity.name && in_step_with(identity);
  if (has_sync_ && !known) {
    adopted_id_ = identity.id;
    state_ = {identity.db, identity.protocol, identity.name, state_.modes};
    resp::write_request(
        link_.output(),
        {protocol::kCommand, "ADOPT", std::to_string(identity.id), std::to_string(identity.db),
         std::to_string(static_cast<int>(identity.protocol)), identity.name, identity.address});
    user_ = identity.user->name;
    shard_.act_as(user_, link_.output());
  }
  if (in_cluster_) shard_.name_map(told_version_, link_.output());
  batch_open_ = true;
  return link_.output();
}

void Tunnel::end_batch(const connection::Identity& identity) {
  if (std::exchange(heartbeat_due_, false) && answered() && !stops_) requests(identity);
  if (!batch_open_ || !has_sync_ || finished_) return;
  batch_open_ = false;
  resp::write_request(link_.output(), {protocol::kCommand, "SYNC"});
  ++syncs_out_;
  if (log_ != nullptr) log_->note_sync();
}

void Tunnel::ask(const connection::Identity& identity, resp::Args words) {
  resp::Writer(requests(identity), resp::Protocol::kResp2).words(words);
  batch_open_ = false;
  ++syncs_out_;
  stops_ = true;
}

void Tunnel::go_on() {
  if (std::exchange(stops_, false)) link_.receive();
}

void Tunnel::set_caching(const connection::Identity& identity, bool caching) {
  if (std::exchange(state_.modes.tracking.caching, caching) == caching) return;
  resp::write_request(requests(identity), {protocol::kCommand, "CACHING", caching ? "1" : "0"});
}

bool Tunnel::has_room(size_t max_unsent_bytes) {
  congested_ = link_.unsent_bytes() > max_unsent_bytes;
  return !congested_;
}

void Tunnel::finish() {
  go_on();
  finished_ = true;
  link_.finish();
}

void Tunnel::deliver(resp::Output& output, connection::Identity& identity) {
  if (!dial_error_.empty()) {
    resp::Writer(output, identity.protocol).error(std::exchange(dial_error_, {}));
  }
  if (!partial_.empty()) output.splice(partial_);
  take_input(output, &identity);
}

void Tunnel::deliver_whole(resp::Output& output) { take_input(output, nullptr); }

void Tunnel::take_input(resp::Output& output, connection::Identity* identity) {
  resp::Input& input = link_.input();
  while (!input.empty() && !stopped()) {
    if (syncs_out_ > 0 && scanner_.between_replies() &&
        input.data()[0] == connection::kClientStateType) {
      const size_t syncs_out = syncs_out_;
      take_state(identity);
      if (syncs_out_ == syncs_out) break;
      continue;
    }
    if (in_cluster_ && scanner_.between_replies()) {
      if (input.data()[0] == protocol::kRedirectionType) {
        take_redirection();
        break;
      }
      scanning_error_ = input.data()[0] == '-';
    }
    if (swallowed_ > 0 && scanner_.between_replies()) {
      if (input.size() < 2) break;
      swallowing_ = !is_unasked(input.data());
    }
    const auto [status, bytes] = scanner_.scan(input.data());
    if (status == resp::ReplyScanner::Status::kError) return close();
    const bool whole = status == resp::ReplyScanner::Status::kComplete;
    if (whole && !partial_.empty()) output.splice(partial_);
    resp::Output& sink = whole || identity != nullptr ? output : partial_;
    if (!swallowing_) sink.lend(input.data().substr(0, bytes), input.block());
    input.consume(bytes);
    if (!whole) break;
    if (std::exchange(swallowing_, false)) {
      --swallowed_;
    } else if (log_ != nullptr) {
      log_->take_reply(scanning_error_);
    }
  }
  blocking_ &= !settled();
  if (!stopped()) link_.receive();
}

Connection::Activity Tunnel::activity() const {
  const bool asked = syncs_out_ > 0 || finished_ || link_.unsent_bytes() > 0;
  return {link_.progress(), asked && link_.receiving(),
          blocking_ ? std::optional(adopted_id_) : std::nullopt};
}

void Tunnel::on_heartbeat_due() {
  if (waiter_ == nullptr || !state_.modes.listening() || !reusable()) return;
  heartbeat_due_ = true;
  waiter_->wake(0);
}

void Tunnel::take_state(connection::Identity* identity) {
  resp::ReplyReader reader(link_.input().data());
  const std::optional<std::string_view> frame = reader.raw_value();
  if (!frame) return;
  std::optional<connection::ClientState> state = connection::parse_client_state(*frame);
  if (!state) return close();
  link_.input().consume(frame->size());
  --syncs_out_;
  state_ = std::move(*state);
  if (log_ != nullptr) log_->take_state(state_.modes);
  if (identity == nullptr) return;
  // A transaction may have run SELECT, HELLO or CLIENT SETNAME.
  identity->db = state_.db;
  identity->protocol = state_.protocol;
  identity->name = state_.name;
}

void Tunnel::take_redirection() {
  const std::optional<std::string_view> reply = resp::ReplyReader(link_.input().data()).raw_value();
  if (!reply) return;
  redirected_ = true;
  shard_.take_redirection(std::string(*reply), told_version_);
  close();
}

Tunnel::Fate Tunnel::fate() const {
  if (redirected_) return Fate::kRedirected;
  if (!connected_) return Fate::kUnsent;
  return finished_ || (!between_replies() && !swallowing_) ? Fate::kCutOff : Fate::kUnknown;
}

void Tunnel::on_superseded() {
  if (!connected_ || settled()) close();
}

void Tunnel::close() {
  link_.close();
  lost_ = true;
  if (waiter_ != nullptr) waiter_->wake(0);
}

void Tunnel::on_lost(std::string_view why) {
  if (in_cluster_ && !answered() && reusable()) shard_.session().doubt(why);
  // Nothing was sent, so the client can be told why it is closed.
  if (!connected_ && log_ == nullptr) dial_error_ = shard_.unreachable_error(why);
  close();
}

void Tunnel::on_replies() { waiter_ != nullptr ? waiter_->resume() : close(); }

void Tunnel::on_sent() {
  if (std::exchange(congested_, false) && waiter_ != nullptr) waiter_->wake(0);
}

}  // namespace stele::proxy
