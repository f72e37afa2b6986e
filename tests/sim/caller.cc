#include "tests/sim/caller.h"

namespace stele::sim {

Caller::Caller(World& world, const Plan& plan, Host& host, std::string callee)
    : world_(world),
      plan_(plan),
      callee_(std::move(callee)),
      host_(host),
      timer_(host.timer([this] { channel_.is_open() ? act() : dial(); })) {
  act_in(0);
}

void Caller::send(std::string_view bytes) {
  channel_.output.append(bytes);
  // If it broke, the read says so too.
  if (channel_.flush() == net::Channel::Flush::kBroken) channel_.output.clear();
}

void Caller::on_received(size_t /*bytes*/) {
  while (true) {
    const auto [status, bytes] = resp::ReplyScanner().scan(channel_.input.data());
    if (status == resp::ReplyScanner::Status::kError) return world_.fail("a reply is not RESP");
    if (status == resp::ReplyScanner::Status::kIncomplete) return channel_.receive();
    std::string reply(channel_.input.data().substr(0, bytes));
    channel_.input.consume(bytes);
    on_reply(std::move(reply));
  }
}

void Caller::hang_up() {
  dialing_.reset();
  channel_.close();
  on_lost();
  act_in(world_.dice().delay(plan_.think_ns));
}

void Caller::dial() {
  dialing_ = host_.connect({callee_}, dial_timeout_ns_,
                           [this](std::unique_ptr<net::Stream> stream, std::string_view) {
                             if (!stream) return on_unreachable();
                             channel_.open(std::move(stream));
                             channel_.receive();
                             on_connected();
                           });
}

}  // namespace stele::sim
