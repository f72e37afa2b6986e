#include "rdma/reader.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>
#include <utility>

namespace stele::rdma {
namespace {

constexpr size_t kLandingPages = 16;

constexpr uint32_t whole_words(uint32_t bytes) { return (bytes + 7) & ~7U; }

}  // namespace

Reader::Reader(Endpoint& endpoint, int64_t timeout_ns, uint64_t poison)
    : endpoint_(endpoint), limits_(endpoint.limits()), timeout_ns_(timeout_ns), poison_(poison) {
  if (limits_.synchronous) return;
  landing_ = endpoint.landing();
  page_bytes_ = landing_.size() / kLandingPages & ~size_t{7};
  page_users_.resize(kLandingPages);
  limits_.max_read_bytes = std::min<size_t>(limits_.max_read_bytes, page_bytes_) & ~size_t{7};
  if (limits_.max_read_bytes == 0) throw Error("the device cannot read 8 bytes at once");
  operations_.resize(limits_.queue_depth);
  unposted_.reserve(limits_.queue_depth);
  for (uint32_t tag = limits_.queue_depth; tag-- > 0;) free_tags_.push_back(tag);
}

void Reader::read_now(std::span<const Read> reads) {
  assert(synchronous());
  endpoint_.post(reads);
  ++counts_.doorbells;
  counts_.reads += reads.size();
  for (const Read& read : reads) counts_.bytes += read.bytes;
}

void Reader::start(Batch& batch, int64_t now_ns) {
  assert(!synchronous() && !batch.reads.empty() && batch.in_flight_ == 0);
  batch.failed.clear();
  batch.timed_out = false;
  batch.next_read_ = batch.next_byte_ = batch.in_flight_ = 0;
  batch.progress_ns_ = now_ns;
  active_.push_back(&batch);
  post_more();
}

bool Reader::poll(int64_t now_ns) {
  std::array<Completion, 64> completions;  // NOLINT(*-member-init): filled by the endpoint
  size_t total = 0;
  for (size_t count = completions.size(); count == completions.size(); total += count) {
    count = endpoint_.poll(completions);
    for (const Completion& done : std::span(completions).first(count)) complete(done, now_ns);
  }
  post_more();
  finish_batches(now_ns);
  return total > 0;
}

void Reader::forget(const Peer& peer) {
  for (Batch* batch : active_) {
    if (batch->reads.front().peer == &peer) give_up(*batch);
  }
}

void Reader::cancel(Batch& batch) {
  give_up(batch);
  std::erase(active_, &batch);
  first_uncut_ = 0;
  std::replace(finished_.begin(), finished_.end(), &batch, static_cast<Batch*>(nullptr));
}

void Reader::post_more() {
  while (first_uncut_ < active_.size()) {
    Batch& batch = *active_[first_uncut_];
    if (batch.next_read_ == batch.reads.size()) {
      ++first_uncut_;
    } else if (!cut_operation(batch)) {
      break;
    }
  }
  if (unposted_.empty()) return;
  const size_t posted = endpoint_.post(unposted_);
  assert(posted <= unposted_.size());
  counts_.doorbells += posted > 0 ? 1 : 0;
  counts_.reads += posted;
  for (const Read& read : std::span(unposted_).first(posted)) counts_.bytes += read.bytes;
  unposted_.erase(unposted_.begin(), unposted_.begin() + static_cast<ptrdiff_t>(posted));
}

bool Reader::cut_operation(Batch& batch) {
  if (free_tags_.empty()) return false;
  const Read& read = batch.reads[batch.next_read_];
  assert(read.offset % 8 == 0 && read.bytes > 0 && read.peer == batch.reads.front().peer);
  const uint32_t bytes = std::min(read.bytes - batch.next_byte_, limits_.max_read_bytes);
  // Whole words, so that even the shortest read covers the poison.
  char* landing = take_landing(whole_words(bytes));
  if (landing == nullptr) return false;
  if (poison_ != 0) std::memcpy(landing, &poison_, sizeof poison_);

  const uint32_t tag = free_tags_.back();
  free_tags_.pop_back();
  assert(operations_[tag].landing == nullptr);
  operations_[tag] = {&batch, static_cast<uint32_t>(batch.next_read_), bytes, landing,
                      read.into + batch.next_byte_};
  unposted_.push_back(
      {read.peer, read.offset + batch.next_byte_, landing, whole_words(bytes), tag});
  ++batch.in_flight_;
  batch.next_byte_ += bytes;
  if (batch.next_byte_ == read.bytes) {
    ++batch.next_read_;
    batch.next_byte_ = 0;
  }
  return true;
}

char* Reader::take_landing(size_t bytes) {
  if (page_users_[page_] == 0 || page_used_bytes_ + bytes > page_bytes_) {
    const auto unused = std::find(page_users_.begin(), page_users_.end(), 0);
    if (unused == page_users_.end()) return nullptr;
    page_ = unused - page_users_.begin();
    page_used_bytes_ = 0;
  }
  assert(page_used_bytes_ + bytes <= page_bytes_);
  ++page_users_[page_];
  return landing_.data() + page_ * page_bytes_ +
         std::exchange(page_used_bytes_, page_used_bytes_ + bytes);
}

void Reader::complete(const Completion& completion, int64_t now_ns) {
  if (completion.tag >= operations_.size()) return;
  const Operation& operation = operations_[completion.tag];
  if (operation.landing == nullptr) return;
  last_completion_ns_ = now_ns;
  if (Batch* batch = operation.batch) {
    const bool unwritten =
        poison_ != 0 && std::memcmp(operation.landing, &poison_, sizeof poison_) == 0;
    if (completion.ok && !unwritten) {
      std::memcpy(operation.into, operation.landing, operation.bytes);
    } else {
      batch->failed.push_back(operation.read);
    }
    assert(batch->in_flight_ > 0);
    --batch->in_flight_;
    batch->progress_ns_ = now_ns;
  }
  release(completion.tag);
}

void Reader::release(uint32_t tag) {
  assert(operations_[tag].landing != nullptr);
  --page_users_[(operations_[tag].landing - landing_.data()) / page_bytes_];
  operations_[tag] = {};
  free_tags_.push_back(tag);
}

void Reader::give_up(Batch& batch) {
  std::erase_if(unposted_, [&](const Read& read) {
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

void Reader::finish_batches(int64_t now_ns) {
  std::erase_if(active_, [&](Batch* batch) {
    if (batch->in_flight_ > 0 || batch->next_read_ < batch->reads.size()) {
      // One that only waits its turn is not late while the others get on.
      if (batch->in_flight_ == 0) {
        batch->progress_ns_ = std::max(batch->progress_ns_, last_completion_ns_);
      }
      if (now_ns - batch->progress_ns_ < timeout_ns_) return false;
      give_up(*batch);
    }
    finished_.push_back(batch);
    return true;
  });
  if (finished_.empty()) return;
  first_uncut_ = 0;
  for (Batch* batch : finished_) {
    if (batch != nullptr) batch->on_done();
  }
  finished_.clear();
}

}  // namespace stele::rdma
