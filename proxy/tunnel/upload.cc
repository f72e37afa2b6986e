#include "proxy/tunnel/upload.h"

#include "proxy/frontend/client.h"
#include "proxy/worker.h"

namespace stele::proxy {
namespace {

// A shorter value arrives in a read or two, and gains more from sharing an upstream.
constexpr size_t kMinUploadBytes = size_t{512} << 10;
// For each thread. Further values are received whole, so the server's connections stay few.
constexpr size_t kMaxUploads = 8;
constexpr size_t kRelayTurnBytes = size_t{512} << 10;

}  // namespace

std::unique_ptr<Upload> Upload::begin(Client& client, net::Channel& channel,
                                      resp::RequestParser& parser) {
  Worker& worker = client.worker();
  const auto pending = parser.pending();
  if (!pending || pending->bytes < kMinUploadBytes || !resp::precedes_set_value(parser.args()) ||
      parser.frame_bytes() > worker.config().connections.client_query_buffer_limit ||
      worker.uploads() >= kMaxUploads) {
    return nullptr;
  }
  const int owner = worker.slots().owner(parser.args()[1]);
  if (owner < 0) return nullptr;
  Shard& shard = *worker.shards()[owner];
  if (!shard.ready() || !shard.is_stele()) return nullptr;
  return std::make_unique<Upload>(client, channel, parser, shard);
}

Upload::Upload(Client& client, net::Channel& channel, resp::RequestParser& parser, Shard& shard)
    : client_(client),
      channel_(channel),
      parser_(parser),
      tunnel_(shard.take_tunnel()),
      bytes_left_(parser.frame_bytes()),
      args_left_(parser.args_left() - 1) {
  ++client_.worker().uploads();
  tunnel_->set_client(&client);
  parser_.restart(args_left_);
}

Upload::~Upload() { --client_.worker().uploads(); }

Upload::Status Upload::advance() {
  tunnel_->deliver(channel_.output, client_.identity());
  if (tunnel_->lost()) return Status::kLost;
  if (bytes_left_ > 0) {
    const Status status = pass_value();
    if (bytes_left_ > 0) return status;
  }
  if (args_left_ > 0) {
    resp::Input& input = channel_.input;
    const auto status = parser_.parse(input.data(), client_.request_limits());
    if (status == resp::RequestParser::Status::kError) return Status::kMalformed;
    if (status == resp::RequestParser::Status::kIncomplete) return Status::kNeedsInput;
    tunnel_->requests(client_.identity()).append(input.data().substr(0, parser_.consumed()));
    input.consume(parser_.consumed());
    args_left_ = 0;
  }
  tunnel_->end_batch();
  if (!tunnel_->settled()) return Status::kNeedsServer;
  Shard& shard = tunnel_->shard();
  shard.return_tunnel(std::move(tunnel_));
  return Status::kDone;
}

Upload::Status Upload::pass_value() {
  // Reading on while the server is behind would copy what can be spliced a moment later.
  if (!tunnel_->has_room(0)) return Status::kNeedsServer;
  const std::string_view arrived = channel_.input.data().substr(0, bytes_left_);
  tunnel_->requests(client_.identity()).lend(arrived, channel_.input.block());
  channel_.input.consume(arrived.size());
  bytes_left_ -= arrived.size();
  if (bytes_left_ > 0 && !channel_.receiving() && client_.worker().config().zero_copy) {
    const size_t taken = tunnel_->relay(channel_.stream(), std::min(bytes_left_, kRelayTurnBytes));
    client_.worker().stats().input_bytes += taken;
    bytes_left_ -= taken;
    // If a probe was filled and yet nothing could be spliced, reads go back to their full size.
    relaying_ = taken > 0 || arrived.size() < kProbeBytes;
  }
  return Status::kNeedsInput;
}

}  // namespace stele::proxy
