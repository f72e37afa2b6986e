#include "common/net/link.h"

#include <cassert>
#include <string>

namespace stele::net {

Link::Link(Loop& loop, Owner& owner)
    : loop_(loop), owner_(owner), send_timer_(loop.timer([this] { send(); })) {}

void Link::connect(const Address& address, int64_t timeout_ns, Layer layer) {
  assert(!in_use());
  dialing_ = loop_.connect(
      address, timeout_ns,
      [this, layer = std::move(layer)](std::unique_ptr<Stream> stream, std::string_view error) {
        if (!stream) return lose(error);
        channel_.open(layer ? layer(std::move(stream)) : std::move(stream));
        dialing_.reset();
        channel_.receive();
        send_soon();
        owner_.on_connected();
      });
}

void Link::close() {
  dialing_.reset();
  channel_.close();
  finishing_ = false;
}

size_t Link::relay(Stream& from, size_t bytes, size_t bytes_left) {
  if (!connected()) return 0;
  channel_.stream().announce(channel_.output.size() + bytes_left);
  if (channel_.flush() == Channel::Flush::kBroken || !channel_.output.empty()) return 0;
  std::string overflow;
  const size_t taken = channel_.stream().relay(from, bytes, overflow);
  output().append(overflow);
  return taken;
}

void Link::finish() {
  if (!std::exchange(finishing_, true)) send_soon();
}

void Link::on_input_end(std::string_view error) {
  lose(error.empty() ? "it closed the connection" : error);
}

void Link::send() {
  send_due_ = false;
  if (!connected()) return;
  // If it broke, the read says so too, after any replies that came first.
  if (channel_.flush() == Channel::Flush::kBroken) channel_.output.clear();
  if (finishing_ && channel_.output.empty()) channel_.stream().finish_writing();
  owner_.on_sent();
}

void Link::lose(std::string_view why) {
  const std::string kept(why);
  close();
  owner_.on_lost(kept);
}

}  // namespace stele::net
