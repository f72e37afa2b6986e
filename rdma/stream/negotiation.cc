#include "rdma/stream/negotiation.h"

#include "common/resp/writer.h"

namespace stele::rdma::stream {

void Negotiation::begin() {
  peer_ = socket_.stream().peer();
  send();
  socket_.receive();
}

void Negotiation::on_news() {
  while (!verdict_) {
    const std::optional<Message> message = take_message(socket_.input);
    if (!message) break;
    take(*message);
  }
  if (!verdict_ && rings_) watch_rings();
  send();
  if (!verdict_) {
    if (awaits_message()) socket_.receive();
    return;
  }
  const bool out_of_turn = verdict_->kind == Verdict::Kind::kSocket && !socket_.input.empty();
  if (verdict_->kind != Verdict::Kind::kEnded && (out_of_turn || !socket_.idle()))
    give_up_on_peer();
  std::exchange(settled_, nullptr)(std::move(*verdict_), socket_);
}

void Negotiation::on_input_end(std::string_view error) {
  verdict_ = {Verdict::Kind::kEnded, std::string(error)};
  on_news();
}

void Negotiation::say(std::initializer_list<std::string_view> words) {
  resp::write_request(socket_.output, words);
}

void Negotiation::check_privacy(const WritePort& port) const {
  if (peer_.tls && !port.mapped()) throw Error("TLS would not cover it");
}

void Negotiation::send() {
  // If it broke, the read says so too.
  if (socket_.flush() == net::Channel::Flush::kBroken) socket_.output.clear();
}

}  // namespace stele::rdma::stream
