#include "server/store/capture.h"

namespace stele::server {

void Capture::begin(Sink& sink) {
  assert(sink_ == nullptr && unscanned_.empty());
  sink_ = &sink;
  records_.set_mark();
  records_.set_borrower(&sink);
  for (int db = protocol::kDatabases - 1; db >= 0; --db) {
    Database& database = *databases_[db];
    if (database.index.empty()) continue;
    database.captured_as = db;
    database.capture_cursor = 0;
    unscanned_.push_back(&database);
  }
}

void Capture::step() {
  Database& database = *unscanned_.back();
  database.capture_cursor = database.index.scan_some(
      database.capture_cursor,
      [&](const Entry& entry) {
        if (records_.predates_mark(entry)) sink_->keep(*database.captured_as, entry, false);
      },
      [this] { return sink_->has_enough(); });
  if (database.capture_cursor == 0) leave_last_database();
}

void Capture::end() {
  sink_ = nullptr;
  records_.set_borrower(nullptr);
  while (!unscanned_.empty()) leave_last_database();
}

void Capture::keep_early(Database& database, Entry& entry) {
  if (!records_.predates_mark(entry)) return;
  const uint64_t hash = entry.hash();
  if (linear_hashing::has_passed(database.capture_cursor, hash)) return;
  sink_->keep(*database.captured_as, entry, true);
  database.index.open_for(hash);
  records_.restamp_past_mark(entry);
}

void Capture::leave_last_database() {
  Database& database = *unscanned_.back();
  unscanned_.pop_back();
  database.captured_as.reset();
  disposer_.release(database);
}

}  // namespace stele::server
