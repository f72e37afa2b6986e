#include "proxy/frontend/read_run.h"

#include "proxy/frontend/read_commands.h"

namespace stele::proxy {
namespace {

// A run ends with the request or the transaction that takes it past this.
constexpr size_t kMaxRunKeys = 256;
constexpr size_t kMaxTransactionKeys = 16'384;
static_assert(kMaxRunKeys + kMaxTransactionKeys <= protocol::kMaxFetchKeys);

// With no user, anything is.
bool is_allowed(const acl::User* user, const Request& request) {
  return user == nullptr || !request.runnable ||
         !acl::authorize(*user, *request.command, request.args);
}

}  // namespace

Fallback ReadRun::obstacle(const Request& request, int64_t now_ns) const {
  if (request.fallback != Fallback::kNone) return request.fallback;
  if (keys_of(request).size() > protocol::kMaxFetchKeys) return Fallback::kOrder;
  if (has_faulty_arguments(request)) return Fallback::kCommand;
  return reader_.obstacle(request.args[1], need_of(request), now_ns);
}

ReadRun::Scan ReadRun::scan_transaction(size_t multi_at, int64_t now_ns) {
  const acl::User* user = guard_.user_in_force();
  const Request& multi = *requests_.peek(multi_at);
  if (multi.fallback != Fallback::kNone || !is_allowed(user, multi)) return {Transaction::kOther};
  const protocol::SlotMap& slots = reader_.sessions().slots();
  size_t keys = 0;
  int shard = 0;
  for (size_t at = multi_at + 1;; ++at) {
    const Request* request = requests_.peek(at);
    if (request == nullptr) {
      return {keys > 0 && !requests_.malformed() ? Transaction::kIncomplete : Transaction::kOther};
    }
    if (!is_allowed(user, *request)) return {Transaction::kOther};
    if (request->is("exec") && keys > 0) return {Transaction::kOfReads, at};
    if (!request->is_read() || obstacle(*request, now_ns) != Fallback::kNone) {
      return {Transaction::kOther};
    }
    // One that spans servers gets the same error as if it wrote.
    for (const std::string_view key : keys_of(*request)) {
      if (keys++ == 0) shard = slots.owner(key);
      if (keys > kMaxTransactionKeys || slots.owner(key) != shard) return {Transaction::kOther};
    }
  }
}

void ReadRun::start(int db, size_t max_reply_bytes, int64_t now_ns) {
  assert(!active());
  batch_ = reader_.batch(db, *this);
  const acl::User* user = guard_.user_in_force();
  for (size_t at = 0; batch_->keys() < kMaxRunKeys; ++at) {
    const Request* request = requests_.peek(at);
    if (request == nullptr || request->fallback != Fallback::kNone) break;
    if (request->is_read()) {
      if (at > 0 && (keys_of(*request).size() > kMaxRunKeys || !is_allowed(user, *request))) break;
      if (has_faulty_arguments(*request)) break;
      add(*request);
    } else {
      const size_t exec_at = request->is("multi") ? scan_transaction(at, now_ns).exec_at : 0;
      if (exec_at == 0) break;
      while (++at < exec_at) add(requests_[at]);
    }
    batch_->end_group();
  }
  batch_->start(now_ns, max_reply_bytes);
}

void ReadRun::add(const Request& request) {
  batch_->add(keys_of(request), need_of(request), request.block.get(), scope_of(request));
}

const commands::Command* ReadRun::finish(resp::Writer reply) {
  const Reader::Batch batch = std::move(batch_);
  if (discarded_) [[unlikely]] {
    discarded_ = false;
    return nullptr;
  }
  if (forwarder_.monitored()) [[unlikely]] {
    show_to_monitors(*batch);
  }
  const commands::Command* last = nullptr;
  size_t key = 0;
  for (size_t group = 0; group < batch->groups(); ++group) {
    if (batch->left_to_server(key)) {
      leave_to_server(*batch, group, key);
      break;
    }
    if (requests_[0].is_read()) {
      last = requests_[0].command;
      answer(*batch, key, reply);
    } else {
      answer_transaction(*batch, key, reply);
      last = commands::find_command("exec");
    }
  }
  return last;
}

void ReadRun::show_to_monitors(const ReadBatch& batch) {
  size_t key = 0;
  size_t at = 0;
  for (size_t group = 0; group < batch.groups() && !batch.left_to_server(key); ++group) {
    const bool transaction = !requests_[at].is_read();
    for (bool ended = false; !ended; ++at) {
      const Request& request = requests_[at];
      forwarder_.show(request);
      if (request.is_read()) key += keys_of(request).size();
      ended = !transaction || request.is("exec");
    }
  }
}

void ReadRun::leave_to_server(const ReadBatch& batch, size_t first_group, size_t first_key) {
  size_t key = first_key;
  size_t at = 0;
  for (size_t group = first_group; group < batch.groups(); ++group) {
    assert(batch.left_to_server(key));
    const Fallback reason = batch.result(key).fallback;
    const bool transaction = !requests_[at].is_read();
    for (bool ended = false; !ended; ++at) {
      Request& request = requests_[at];
      request.fallback = reason;
      if (request.is_read()) key += keys_of(request).size();
      ended = !transaction || request.is("exec");
    }
  }
}

void ReadRun::answer_transaction(const ReadBatch& batch, size_t& key, resp::Writer reply) {
  const auto count_and_pop = [this] {
    ++stats_.calls[requests_[0].command->id];
    requests_.pop();
  };
  count_and_pop();
  reply.ok();
  size_t reads = 0;
  for (; requests_[reads].is_read(); ++reads) reply.output().append("+QUEUED\r\n");
  reply.array(reads);
  for (; reads > 0; --reads) answer(batch, key, reply);
  count_and_pop();
}

void ReadRun::answer(const ReadBatch& batch, size_t& key, resp::Writer reply) {
  using commands::Read;
  using Kind = ReadResult::Kind;
  const Request& request = requests_[0];
  const commands::Command& command = *request.command;
  const Read read = command.routing.read;
  const size_t end_key = key + keys_of(request).size();
  if (read == Read::kMget) reply.array(end_key - key);

  Fallback fallback = Fallback::kNone;
  int64_t hits = 0;
  for (; key < end_key; ++key) {
    const ReadResult result = batch.result(key);
    ++(result.kind == Kind::kMissing ? stats_.misses : hits);
    if (result.fallback != Fallback::kNone) fallback = result.fallback;
    if (ReadStats::is_get(command)) {
      ++stats_.reads.get_keys[result.fallback];
      stats_.reads.near_cache_gets += result.from_near_cache && result.fallback == Fallback::kNone;
    }
    if (read == Read::kExists) continue;
    if (read == Read::kMget) {
      write_string_or_null(result, reply);
    } else if (result.kind == Kind::kOtherType) {
      reply.error(kWrongTypeError);
      errors_.count_failure(command, kWrongTypeError);
    } else {
      write_read_reply(request, result, reply);
    }
  }
  if (read == Read::kExists) reply.integer(hits);
  stats_.hits += hits;
  ++stats_.reads.by_command[command.id][fallback];
  ++stats_.calls[command.id];
  requests_.pop();
}

}  // namespace stele::proxy
