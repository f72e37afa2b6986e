#include "server/staging.h"

namespace stele::server {
namespace {

// A value gets room in the arena only once this much of it has really arrived.
constexpr size_t kMinBytesToStage = 1024;
// Enough for that, and for what comes before the value.
constexpr size_t kProbeBytes = 2 * kMinBytesToStage;

}  // namespace

void Staging::begin_if_due() {
  const auto pending = parser_.pending();
  if (!pending || pending->bytes < min_lent_bytes_) return;
  if (pending->bytes < min_received_bytes_ && !channel_.stream().lends_input()) return;
  const std::string_view arrived = channel_.input.data().substr(pending->offset);
  if (arrived.size() < kMinBytesToStage || arrived.size() >= pending->bytes) return;
  if (channel_.receiving() || !client_.identity.authenticated || client_.modes().queued >= 0 ||
      pending->bytes > engine_.config().connections.client_query_buffer_limit ||
      !resp::precedes_set_value(parser_.args())) {
    return;
  }
  value_ = std::make_unique<Blob>(engine_.store().records().arena(), pending->bytes, Claim::kWrite);
  value_->append(arrived);
  static_assert(Slowlog::kMaxArgumentBytes <= kMinBytesToStage);
  client_.staged_excerpt.start = arrived.substr(0, Slowlog::kMaxArgumentBytes);
  channel_.input.truncate(pending->offset);
  parser_.divert_pending();
  long_values_ = true;
}

bool Staging::probing() const {
  return long_values_ && channel_.input.size() < kProbeBytes && channel_.stream().lends_input();
}

bool Staging::take_lent_input() {
  if (!probing() || channel_.receiving()) return false;
  const std::string_view lent =
      channel_.stream().peek().substr(0, value_ ? value_->missing_bytes() : kProbeBytes);
  if (lent.empty()) return false;
  size_t bytes = lent.size();
  if (value_) {
    value_->append(lent);
    finish_if_full();
  } else {
    const std::span<char> space = channel_.input.space(0);
    bytes = lent.copy(space.data(), space.size());
    channel_.input.commit(bytes);
  }
  channel_.stream().skip(bytes);
  engine_.traffic().input_bytes += bytes;
  return true;
}

void Staging::receive() {
  const size_t max_bytes = probing() ? kProbeBytes : SIZE_MAX;
  if (!value_) return channel_.receive(parser_.frame_bytes(), max_bytes);
  const std::span<char> space = value_->space();
  channel_.receive_into(space.first(std::min(space.size(), max_bytes)));
}

void Staging::on_received(size_t bytes) {
  if (!value_) return;
  value_->commit(bytes);
  finish_if_full();
}

void Staging::finish_if_full() {
  if (value_->missing_bytes() == 0) client_.staged_value = std::move(value_);
}

}  // namespace stele::server
