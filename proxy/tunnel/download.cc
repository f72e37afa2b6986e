#include "proxy/tunnel/download.h"

#include "common/base/log.h"

namespace stele::proxy {
namespace {

using SnapshotPart = protocol::SnapshotWish::Part;

constexpr size_t kMaxUnsentSnapshotBytes = size_t{1} << 20;
constexpr size_t kMaxSyncLineBytes = 4096;
// An RDB file begins with its version, and ends with this byte and the checksum.
constexpr size_t kRdbStartBytes = 9;
constexpr std::string_view kRdbEnd = "\xff";
constexpr size_t kRdbEndBytes = kRdbEnd.size() + sizeof(uint64_t);

}  // namespace

Download::Download(Router& router, const connection::Identity& client, SnapshotPart part,
                   resp::Output& output, Waiter& waiter)
    : router_(router),
      client_(client),
      part_(part),
      output_(output),
      waiter_(waiter),
      link_(router.shards()[0].loop(), *this) {
  list_shards();
  ask_shard();
}

bool Download::go_on() {
  if (std::exchange(waiting_, false)) ask_shard();
  if (output_.size() < kMaxUnsentSnapshotBytes) link_.receive();
  return !ended_;
}

void Download::fail(std::string_view why) {
  if (waiting_ || ended_) return;
  if (!shard().in_cluster() || !shard_mark_.empty())
    return end_with(shard().unreachable_error(why));
  if (!superseded()) shard().session().doubt(why);
  ask_again(why, /*connection_lost=*/true);
}

void Download::list_shards() {
  const Shards& shards = router_.shards();
  moves_ = shards.map().moves();
  order_.clear();
  for (size_t index = 0; index < shards.size(); ++index) {
    if (!shards[index].idle()) order_.push_back(index);
  }
}

bool Download::reach_shard() {
  if (moves_ != router_.shards().map().moves()) {
    if (!mark_.empty()) {
      end_with("slots have moved");
      return false;
    }
    list_shards();
  }
  const Destination destination = router_.reach(shard());
  waiting_ = destination.status == Destination::Status::kWait;
  if (destination.status == Destination::Status::kFailed) end_with(destination.error);
  return destination.shard != nullptr;
}

void Download::ask_again(std::string_view why, bool connection_lost) {
  if (!router_.bear_setback(connection_lost)) return end_with(shard().unreachable_error(why));
  link_.close();
  waiting_ = true;
  waiter_.wake(0);
}

// Every shard has all the functions, so only the first is asked for them.
void Download::ask_shard() {
  link_.close();
  shard_mark_.clear();
  if (router_.shards().in_cluster() && !reach_shard()) return;
  Shard& shard = this->shard();
  if (!shard.ready()) return fail("it is not ready");
  if (!shard.is_stele())
    return end_with("ERR the server is not Stele, so ask it for its snapshot directly");
  registration_.emplace(shard.connections(), static_cast<Connection&>(*this));
  start_afresh();
  shard.connect(link_, 0, resp::Protocol::kResp2, rdma::stream::RingSize::kLarge);
  resp::Output& requests = link_.output();
  shard.act_as(client_.user->name, requests);
  told_version_ = -1;
  if (shard.in_cluster()) shard.name_map(told_version_, requests);
  resp::write_request(requests, {"REPLCONF", "rdb-only", "1"});
  if (position_ > 0 || part_ != SnapshotPart::kAll) {
    resp::write_request(requests, {"REPLCONF", "rdb-filter-only",
                                   part_ == SnapshotPart::kFunctions ? "functions" : "keys"});
  }
  resp::write_request(requests, {"SYNC"});
}

void Download::on_replies() {
  take_lines();
  if (!ended_ && !shard_mark_.empty()) take_file();
  waiter_.wake(0);
}

void Download::take_lines() {
  resp::Input& input = link_.input();
  while (shard_mark_.empty()) {
    if (told_version_ >= 0 && input.data().starts_with(protocol::kRedirectionType)) {
      const std::optional<std::string_view> reply = resp::ReplyReader(input.data()).raw_value();
      if (!reply) return;
      shard().take_redirection(std::string(*reply), told_version_);
      return ask_again("it turns commands away", /*connection_lost=*/false);
    }
    const size_t length = input.data().substr(0, kMaxSyncLineBytes).find("\r\n");
    if (length == std::string_view::npos) {
      if (input.size() >= kMaxSyncLineBytes) fail("it does not speak RESP");
      return;
    }
    const std::string line(input.data().substr(0, length));
    input.consume(length + 2);
    if (line.starts_with('-')) return end_with(line.substr(1));
    if (line.starts_with(protocol::kMarkPrefix))
      shard_mark_ = line.substr(protocol::kMarkPrefix.size());
    if (shard_mark_.empty()) continue;
    skipped_bytes_ = position_ > 0 ? kRdbStartBytes : 0;
    if (position_ > 0) continue;
    mark_ = shard_mark_;
    output_.append(line + "\r\n");
  }
}

void Download::take_file() {
  resp::Input& input = link_.input();
  const size_t end_bytes = kRdbEndBytes + shard_mark_.size();
  if (input.size() < skipped_bytes_ + end_bytes) return;
  input.consume(std::exchange(skipped_bytes_, 0));
  const std::string_view body = input.data().substr(0, input.size() - end_bytes);
  send(body);
  input.consume(body.size());
  if (!input.data().ends_with(shard_mark_)) return;
  if (position_ + 1 < order_.size() && part_ != SnapshotPart::kFunctions) {
    ++position_;
    return ask_shard();
  }
  send(kRdbEnd);
  output_.append({reinterpret_cast<const char*>(&checksum_), sizeof checksum_});
  output_.append(mark_);
  link_.close();
  ended_ = true;
}

void Download::send(std::string_view bytes) {
  checksum_ = protocol::crc64(bytes, checksum_);
  output_.append(bytes);
}

void Download::end_with(std::string_view error) {
  if (std::exchange(ended_, true)) return;
  if (mark_.empty()) {
    resp::Writer(output_, resp::Protocol::kResp2).error(error);
  } else {
    log::warning("the snapshot for {} is cut short: {}", client_.address, error);
  }
  link_.close();
  waiter_.wake(0);
}

}  // namespace stele::proxy
