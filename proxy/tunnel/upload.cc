#include "proxy/tunnel/upload.h"

#include <cassert>

namespace stele::proxy {
namespace {

// A shorter value arrives in a read or two, and gains more from sharing an upstream.
constexpr size_t kMinUploadBytes = size_t{512} << 10;
// For each thread. Further values are received whole, so the server's connections stay few.
constexpr size_t kMaxUploads = 8;
constexpr size_t kRelayTurnBytes = size_t{512} << 10;

}  // namespace

std::unique_ptr<Upload> Uploader::begin(Upload::Source source) {
  assert(source.identity.authenticated);
  const resp::RequestParser& parser = source.parser;
  const auto pending = parser.pending();
  if (!pending || pending->bytes < kMinUploadBytes || !resp::precedes_set_value(parser.args()) ||
      parser.frame_bytes() > config_.connections.client_query_buffer_limit ||
      under_way_.size() >= kMaxUploads || shards_.in_cluster()) {
    return nullptr;
  }
  const int owner = shards_.slots().owner(parser.args()[1]);
  if (owner < 0 || !shards_[owner].ready() || !shards_[owner].is_stele()) return nullptr;
  return std::make_unique<Upload>(config_, source, shards_[owner], tunnels_, under_way_);
}

Upload::Upload(const Config& config, Source source, Shard& shard, TunnelPool& tunnels,
               Registry<Upload>& under_way)
    : config_(config),
      source_(source),
      tunnels_(tunnels),
      registration_(under_way, *this),
      tunnel_(tunnels.take(shard, source.waiter)),
      bytes_left_(source.parser.frame_bytes()),
      args_left_(source.parser.args_left() - 1) {
  source.parser.restart(args_left_);
}

Upload::Status Upload::advance() {
  tunnel_->deliver(source_.channel.output, source_.identity);
  if (tunnel_->lost()) return Status::kLost;
  if (bytes_left_ > 0) {
    const Status status = pass_value();
    if (bytes_left_ > 0) return status;
  }
  if (args_left_ > 0) {
    resp::Input& input = source_.channel.input;
    const auto status =
        source_.parser.parse(input.data(), {config_.connections.proto_max_bulk_len});
    if (status == resp::RequestParser::Status::kError) return Status::kMalformed;
    if (status == resp::RequestParser::Status::kIncomplete) return Status::kNeedsInput;
    tunnel_->requests(source_.identity).append(input.data().substr(0, source_.parser.consumed()));
    input.consume(source_.parser.consumed());
    args_left_ = 0;
  }
  tunnel_->end_batch(source_.identity);
  if (!tunnel_->settled()) return Status::kNeedsServer;
  tunnels_.give_back(std::move(tunnel_));
  return Status::kDone;
}

Upload::Status Upload::pass_value() {
  // Reading on while the server is behind would copy what can be spliced a moment later.
  if (!tunnel_->has_room(0)) return Status::kNeedsServer;
  const std::string_view arrived = source_.channel.input.data().substr(0, bytes_left_);
  tunnel_->requests(source_.identity).lend(arrived, source_.channel.input.block());
  source_.channel.input.consume(arrived.size());
  bytes_left_ -= arrived.size();
  if (bytes_left_ > 0 && !source_.channel.receiving() && config_.zero_copy) {
    const size_t taken = tunnel_->relay(source_.channel.stream(),
                                        std::min(bytes_left_, kRelayTurnBytes), bytes_left_);
    relayed_bytes_ += taken;
    bytes_left_ -= taken;
    // If a probe was filled and sent, and yet nothing could be spliced, reads go back to full size.
    relaying_ = taken > 0 || arrived.size() < kProbeBytes || (relaying_ && !tunnel_->has_room(0));
  }
  return Status::kNeedsInput;
}

}  // namespace stele::proxy
