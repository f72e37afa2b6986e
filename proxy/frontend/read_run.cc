#include "proxy/frontend/read_run.h"

namespace stele::proxy {
namespace {

constexpr size_t kMaxRunKeys = 256;

constexpr std::string_view kWrongTypeError =
    "WRONGTYPE Operation against a key holding the wrong kind of value";

}  // namespace

Fallback ReadRun::obstacle(const Request& request, int64_t now_ns) const {
  if (request.fallback != Fallback::kNone) return request.fallback;
  if (request.args.size() - 1 > protocol::kMaxFetchKeys) return Fallback::kOrder;
  return reader_.obstacle(request.args[1], now_ns);
}

void ReadRun::start(int db, size_t max_reply_bytes, int64_t now_ns) {
  assert(!active() && requests_.peek()->is_read());
  batch_ = reader_.batch(db, *this);
  const Request* request = requests_.peek();
  do {
    batch_->add(request->args.subspan(1), request->block.get());
    request = batch_->keys() < kMaxRunKeys ? requests_.peek(batch_->groups()) : nullptr;
  } while (request != nullptr && request->is_read() && request->args.size() <= kMaxRunKeys);
  batch_->start(now_ns, max_reply_bytes);
}

void ReadRun::finish(resp::Writer reply) {
  const Reader::Batch batch = std::move(batch_);
  size_t key = 0;
  size_t unanswered = 0;
  for (size_t group = 0; group < batch->groups(); ++group) {
    Request& request = *requests_.peek(unanswered);
    const size_t end_key = key + request.args.size() - 1;
    if (const ReadResult first = batch->result(key); first.kind == ReadResult::Kind::kAskServer) {
      request.fallback = first.fallback;
      key = end_key;
      ++unanswered;
      continue;
    }

    assert(unanswered == 0);
    const bool is_mget = request.command->routing.merge == commands::Merge::kKeyOrder;
    if (is_mget) reply.array(end_key - key);
    for (; key < end_key; ++key) {
      const ReadResult result = batch->result(key);
      ++(result.kind == ReadResult::Kind::kMissing ? stats_.misses : stats_.hits);
      if (result.fallback != Fallback::kNone) stats_.fallbacks.add(result.fallback, 1);
      if (result.kind == ReadResult::Kind::kValue) {
        write_value(result, reply);
      } else if (result.kind == ReadResult::Kind::kOtherType && !is_mget) {
        reply.error(kWrongTypeError);
        errors_.count_failure(*request.command, kWrongTypeError);
      } else {
        reply.null();
      }
    }
    ++stats_.calls[request.command->id];
    requests_.pop();
  }
}

void ReadRun::write_value(const ReadResult& result, resp::Writer reply) {
  if (result.fallback == Fallback::kNone) {
    ++stats_.one_sided_gets;
    stats_.near_cache_gets += result.from_near_cache ? 1 : 0;
  }
  if (result.owner == nullptr) return reply.bulk({result.value.data(), result.value.size()});
  // Framed in its margins, it goes out in one piece, and its pages can be given to the socket.
  const std::span<char> framed = resp::frame_bulk(result.value);
  reply.output().lend({framed.data(), framed.size()}, result.owner);
}

}  // namespace stele::proxy
