#include "rdma/reader.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>
#include <utility>

namespace stele::rdma {
namespace {

constexpr size_t kFewestLandingPages = 16;
constexpr size_t kSmallestUsefulPageBytes = 4096;

// Two for each server give it one of its own, and leave as many to borrow.
size_t landing_pages(size_t landing_bytes, size_t servers) {
  return std::max(kFewestLandingPages,
                  std::min(2 * servers, landing_bytes / kSmallestUsefulPageBytes));
}

constexpr uint32_t whole_words(uint32_t bytes) { return (bytes + 7) & ~7U; }

}  // namespace

Reader::Reader(Endpoint& endpoint, int64_t timeout_ns, uint64_t poison, size_t servers)
    : endpoint_(endpoint), limits_(endpoint.limits()), timeout_ns_(timeout_ns), poison_(poison) {
  if (limits_.synchronous) return;
  landing_ = endpoint.landing();
  const size_t pages = landing_pages(landing_.size(), servers);
  page_bytes_ = landing_.size() / pages & ~size_t{7};
  limits_.max_read_bytes = std::min<size_t>(limits_.max_read_bytes, page_bytes_) & ~size_t{7};
  if (limits_.max_read_bytes == 0) throw Error("the device cannot read 8 bytes at once");
  page_users_.resize(pages);
  for (size_t page = pages; page-- > 0;) free_pages_.push_back(page);
  page_quota_ = Quota(pages, servers);

  operations_.resize(limits_.queue_depth);
  for (uint32_t tag = limits_.queue_depth; tag-- > 0;) free_tags_.push_back(tag);
  tag_quota_ = Quota(limits_.queue_depth, servers);
  set_servers(servers);
}

void Reader::set_servers(size_t servers) {
  if (limits_.synchronous) return;
  page_quota_.set_holders(servers);
  tag_quota_.set_holders(servers);
  lanes_.resize(servers);
  for (Lane& lane : lanes_) lane.unposted.reserve(tag_quota_.ceiling());
}

void Reader::read_now(std::span<const Read> reads) {
  assert(synchronous());
  endpoint_.post(reads);
  ++counts_.doorbells;
  counts_.reads += reads.size();
  for (const Read& read : reads) counts_.bytes += read.bytes;
}

void Reader::start(Batch& batch, size_t server, int64_t now_ns) {
  assert(!synchronous() && server < lanes_.size());
  assert(!batch.reads.empty() && batch.in_flight_ == 0 && batch.next_uncut_ == nullptr);
  batch.server_ = server;
  batch.failed.clear();
  batch.timed_out = false;
  batch.next_read_ = batch.next_byte_ = batch.in_flight_ = 0;
  batch.progress_ns_ = now_ns;
  active_.push_back(&batch);
  Lane& lane = lanes_[server];
  (lane.last_uncut != nullptr ? lane.last_uncut->next_uncut_ : lane.first_uncut) = &batch;
  lane.last_uncut = &batch;
  post_more(lane);
}

bool Reader::poll(int64_t now_ns) {
  std::array<Completion, 64> completions;  // NOLINT(*-member-init): filled by the endpoint
  size_t total = 0;
  for (size_t count = completions.size(); count == completions.size(); total += count) {
    count = endpoint_.poll(completions);
    for (const Completion& done : std::span(completions).first(count)) complete(done, now_ns);
  }
  for (Lane& lane : lanes_) {
    if (lane.first_uncut != nullptr || !lane.unposted.empty()) post_more(lane);
  }
  finish_batches(now_ns);
  return total > 0;
}

void Reader::forget(const Peer& peer) {
  for (Batch* batch : active_) {
    if (batch->reads.front().peer == &peer) give_up(*batch);
  }
}

void Reader::cancel(Batch& batch) {
  if (std::erase(active_, &batch) > 0) give_up(batch);
  std::replace(finished_.begin(), finished_.end(), &batch, static_cast<Batch*>(nullptr));
}

void Reader::post_more(Lane& lane) {
  while (lane.first_uncut != nullptr && cut_operation(*lane.first_uncut)) {
  }
  std::vector<Read>& unposted = lane.unposted;
  if (unposted.empty()) return;
  const size_t posted = endpoint_.post(unposted);
  assert(posted <= unposted.size());
  counts_.doorbells += posted > 0 ? 1 : 0;
  counts_.reads += posted;
  for (const Read& read : std::span(unposted).first(posted)) counts_.bytes += read.bytes;
  unposted.erase(unposted.begin(), unposted.begin() + static_cast<ptrdiff_t>(posted));
}

bool Reader::cut_operation(Batch& batch) {
  const size_t server = batch.server_;
  if (!tag_quota_.allows(server)) return false;
  const Read& read = batch.reads[batch.next_read_];
  assert(read.offset % 8 == 0 && read.bytes > 0 && read.peer == batch.reads.front().peer);
  const uint32_t bytes = std::min(read.bytes - batch.next_byte_, limits_.max_read_bytes);
  // Whole words, so that even the shortest read covers the poison.
  char* landing = take_landing(server, whole_words(bytes));
  if (landing == nullptr) return false;
  if (poison_ != 0) std::memcpy(landing, &poison_, sizeof poison_);

  tag_quota_.take(server);
  const uint32_t tag = free_tags_.back();
  free_tags_.pop_back();
  assert(operations_[tag].landing == nullptr);
  Lane& lane = lanes_[server];
  operations_[tag] = {.batch = &batch,
                      .read = static_cast<uint32_t>(batch.next_read_),
                      .bytes = bytes,
                      .landing = landing,
                      .into = read.into + batch.next_byte_,
                      .server = static_cast<uint32_t>(server),
                      .page = static_cast<uint32_t>(lane.page)};
  lane.unposted.push_back(
      {read.peer, read.offset + batch.next_byte_, landing, whole_words(bytes), tag});
  ++batch.in_flight_;
  batch.next_byte_ += bytes;
  if (batch.next_byte_ == read.bytes) {
    batch.next_byte_ = 0;
    if (++batch.next_read_ == batch.reads.size()) stop_cutting(batch);
  }
  return true;
}

char* Reader::take_landing(size_t server, size_t bytes) {
  Lane& lane = lanes_[server];
  if (lane.page == kNoPage || lane.page_used_bytes + bytes > page_bytes_) {
    if (!page_quota_.allows(server)) return nullptr;
    page_quota_.take(server);
    lane.page = free_pages_.back();
    free_pages_.pop_back();
    assert(page_users_[lane.page] == 0);
    lane.page_used_bytes = 0;
  }
  assert(lane.page_used_bytes + bytes <= page_bytes_);
  ++page_users_[lane.page];
  return landing_.data() + lane.page * page_bytes_ +
         std::exchange(lane.page_used_bytes, lane.page_used_bytes + bytes);
}

void Reader::complete(const Completion& completion, int64_t now_ns) {
  if (completion.tag >= operations_.size()) return;
  const Operation& operation = operations_[completion.tag];
  if (operation.landing == nullptr) return;
  last_completion_ns_ = lanes_[operation.server].last_completion_ns = now_ns;
  if (Batch* batch = operation.batch) {
    const bool unwritten =
        poison_ != 0 && std::memcmp(operation.landing, &poison_, sizeof poison_) == 0;
    if (completion.ok && !unwritten) {
      std::memcpy(operation.into, operation.landing, operation.bytes);
    } else {
      batch->failed.push_back(operation.read);
      ++counts_.errors;
    }
    assert(batch->in_flight_ > 0);
    --batch->in_flight_;
    batch->progress_ns_ = now_ns;
  }
  release(completion.tag);
}

void Reader::release(uint32_t tag) {
  Operation& operation = operations_[tag];
  assert(operation.landing != nullptr);
  operation.batch = nullptr;
  operation.landing = nullptr;
  free_tags_.push_back(tag);
  tag_quota_.give_back(operation.server);

  if (--page_users_[operation.page] > 0) return;
  free_pages_.push_back(operation.page);
  page_quota_.give_back(operation.server);
  if (Lane& lane = lanes_[operation.server]; lane.page == operation.page) lane.page = kNoPage;
}

void Reader::give_up(Batch& batch) {
  if (batch.next_read_ < batch.reads.size()) stop_cutting(batch);
  std::erase_if(lanes_[batch.server_].unposted, [&](const Read& read) {
    if (operations_[read.tag].batch != &batch) return false;
    release(read.tag);
    return true;
  });
  for (Operation& operation : operations_) {
    if (operation.batch == &batch) operation.batch = nullptr;
  }
  batch.timed_out = true;
  batch.next_read_ = batch.reads.size();
  batch.in_flight_ = 0;
}

void Reader::stop_cutting(Batch& batch) {
  Lane& lane = lanes_[batch.server_];
  Batch* previous = nullptr;
  Batch** link = &lane.first_uncut;
  while (*link != &batch) {
    assert(*link != nullptr);
    previous = *link;
    link = &previous->next_uncut_;
  }
  *link = std::exchange(batch.next_uncut_, nullptr);
  if (lane.last_uncut == &batch) lane.last_uncut = previous;
}

// A batch that only waits its turn is not late while those ahead of it get on. They are its own
// server's, unless there are so many servers that this one holds nothing at all.
int64_t Reader::last_progress_ns(const Batch& batch) const {
  if (batch.in_flight_ > 0) return batch.progress_ns_;
  const bool behind_its_own = tag_quota_.held(batch.server_) > 0;
  return std::max(batch.progress_ns_,
                  behind_its_own ? lanes_[batch.server_].last_completion_ns : last_completion_ns_);
}

void Reader::finish_batches(int64_t now_ns) {
  std::erase_if(active_, [&](Batch* batch) {
    if (batch->in_flight_ > 0 || batch->next_read_ < batch->reads.size()) {
      batch->progress_ns_ = last_progress_ns(*batch);
      if (now_ns - batch->progress_ns_ < timeout_ns_) return false;
      give_up(*batch);
    }
    finished_.push_back(batch);
    return true;
  });
  for (Batch* batch : finished_) {
    if (batch != nullptr) batch->on_done();
  }
  finished_.clear();
}

}  // namespace stele::rdma
