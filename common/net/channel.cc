#include "common/net/channel.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <utility>

namespace stele::net {
namespace {

// The longest that one connection's transfer holds up the others.
constexpr size_t kMaxBytesPerTurn = size_t{512} << 10;
constexpr size_t kMaxPiecesPerWrite = 64;

}  // namespace

void Channel::open(std::unique_ptr<Stream> stream) {
  assert(!stream_ && stream);
  stream_ = std::move(stream);
  stream_->set_handler(*this);
}

void Channel::close() {
  stream_.reset();
  input = {};
  output.clear();
  receiving_ = input_ended_ = awaiting_writable_ = false;
}

std::unique_ptr<Stream> Channel::release() {
  assert(idle());
  return std::move(stream_);
}

void Channel::take_over(Channel& other) {
  input = std::exchange(other.input, {});
  open(other.release());
}

void Channel::receive(size_t frame_bytes, size_t max_bytes) {
  if (receiving_ || input_ended_ || !stream_) return;
  receiving_ = into_input_ = true;
  const std::span<char> space = input.space(frame_bytes);
  stream_->read(space.first(std::min(space.size(), max_bytes)));
}

void Channel::receive_into(std::span<char> target) {
  if (receiving_ || input_ended_ || !stream_) return;
  receiving_ = true;
  into_input_ = false;
  assert(!target.empty());
  stream_->read(target.first(std::min(target.size(), kMaxBytesPerTurn)));
}

Channel::Flush Channel::flush_all_but(size_t held_bytes) {
  // Not on the stack, where it would be zeroed for every write.
  thread_local std::array<std::string_view, kMaxPiecesPerWrite> pieces;
  return flush(pieces, held_bytes);
}

Channel::Flush Channel::flush(std::span<std::string_view> pieces, size_t held_bytes) {
  assert(held_bytes <= output.size());
  if (output.size() == held_bytes || awaiting_writable_ || !stream_) return Flush::kOk;
  for (size_t budget_bytes = kMaxBytesPerTurn; budget_bytes > 0 && output.size() > held_bytes;) {
    const auto front = output.front(pieces, std::min(budget_bytes, output.size() - held_bytes));
    const ptrdiff_t written =
        output.front_never_reused() ? stream_->write_pages(front) : stream_->write(front);
    if (written == Stream::kBroken) return Flush::kBroken;
    size_t offered_bytes = 0;
    for (const std::string_view piece : front) offered_bytes += piece.size();
    output.consume(written);
    budget_bytes = static_cast<size_t>(written) < offered_bytes ? 0 : budget_bytes - written;
  }
  if (output.size() > held_bytes) await_writable();
  return Flush::kOk;
}

bool Channel::drained() {
  if (!output.empty()) return false;
  if (!stream_ || stream_->drain()) return true;
  await_writable();
  return false;
}

void Channel::await_writable() {
  if (!std::exchange(awaiting_writable_, true)) stream_->await_writable();
}

void Channel::on_read(size_t bytes) {
  assert(receiving_ && bytes > 0);
  receiving_ = false;
  if (into_input_) input.commit(bytes);
  owner_.on_received(bytes);
}

void Channel::on_writable() {
  awaiting_writable_ = false;
  owner_.on_writable();
}

void Channel::on_read_end(std::string_view error) {
  receiving_ = false;
  input_ended_ = true;
  owner_.on_input_end(error);
}

}  // namespace stele::net
