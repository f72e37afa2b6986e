#include "server/log/copy.h"

namespace stele::server {
namespace {

constexpr size_t kCopyStepBytes = size_t{128} << 10;
constexpr int kScansPerCopyStep = 16;
constexpr size_t kMaxForwardedBytes = size_t{128} << 20;

}  // namespace

void Copy::step() {
  assert(!store_.updating());
  buffer_.bytes.reserve(kCopyStepBytes + kCopyStepBytes / 4);
  const auto has_enough = [this] { return buffer_.bytes.size() >= kCopyStepBytes; };
  const auto add = [this](const Entry& entry) {
    if (!includes(entry.key())) return;
    writer_.put(db_, entry);
    ++keys_;
  };
  for (int scans = 0; scans < kScansPerCopyStep && !complete() && !has_enough(); ++scans) {
    cursor_ = store_.database(db_).index.scan_some(cursor_, add, has_enough);
    if (cursor_ == 0) ++db_;
  }
}

bool Copy::wants(Key key) const {
  const bool passed =
      key.db == db_ ? linear_hashing::has_passed(cursor_, hash_bytes(key.name)) : key.db < db_;
  return passed && includes(key.name) &&
         protocol::enforced(protocol::Safeguard::kCopyForwardsChanges);
}

void Copy::forward(std::string_view change) {
  if (forwarded_bytes_ > kMaxForwardedBytes) return fail("the writes outran it");
  forwarded_bytes_ += change.size();
  buffer_.bytes += change;
}

}  // namespace stele::server
