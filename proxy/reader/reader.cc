#include "proxy/reader/reader.h"

#include <algorithm>

namespace stele::proxy {

Reader::Reader(net::Loop& loop, const Config& config, size_t thread, Endpoints best_first,
               Abort abort)
    : loop_(loop),
      config_(config),
      memory_(config.zero_copy),
      near_cache_(config.near_cache_bytes / config.threads),
      descriptors_(config.descriptor_cache_bytes / config.threads),
      sessions_(loop, config, thread, std::move(best_first), descriptors_, std::move(abort)) {
  sessions_.observe(*this);
}

Reader::Batch Reader::batch(int db, ReadBatch::Owner& owner) {
  if (idle_batches_.empty()) {
    batches_.push_back(std::make_unique<ReadBatch>(loop_, config_, sessions_, descriptors_,
                                                   near_cache_, memory_, fetch_counts_));
    idle_batches_.push_back(batches_.back().get());
  }
  Batch batch(idle_batches_.back(), {this});
  idle_batches_.pop_back();
  unused_batches_ = std::min(unused_batches_, idle_batches_.size());
  batch->set_database(db);
  batch->set_owner(owner);
  return batch;
}

void Reader::trim() {
  const auto unused_end = idle_batches_.begin() + static_cast<ptrdiff_t>(unused_batches_);
  std::sort(idle_batches_.begin(), unused_end);
  std::erase_if(batches_, [&](const std::unique_ptr<ReadBatch>& batch) {
    return std::binary_search(idle_batches_.begin(), unused_end, batch.get());
  });
  idle_batches_.erase(idle_batches_.begin(), unused_end);
  unused_batches_ = idle_batches_.size();
}

void Reader::reset_counts() {
  fetch_counts_ = {};
  sessions_.reset_read_counts();
}

void Reader::on_session_added(Session& session) {
  for (const auto& batch : batches_) batch->add_session(session);
}

void Reader::recycle(ReadBatch& batch) {
  // Sessions and fabrics point at it until it is done.
  if (batch.in_progress()) return batch.set_owner(*this);
  batch.clear();
  idle_batches_.push_back(&batch);
}

}  // namespace stele::proxy
