#include "server/log/purge.h"

#include <string>
#include <vector>

namespace stele::server {

void Purge::step(int64_t unix_ms) {
  constexpr int kScansPerStep = 4;
  const Update update(store_, unix_ms);
  for (int db = 0; db < protocol::kDatabases; ++db) {
    const Database& database = store_.database(db);
    if (database.foreign_keys == 0) continue;
    std::vector<std::string> foreign;
    const auto note = [&](const Entry& entry) {
      if (!store_.owns(entry.key())) foreign.emplace_back(entry.key());
    };
    for (int scans = 0; scans < kScansPerStep; ++scans) {
      cursors_[db] = database.index.scan_some(cursors_[db], note, [] { return false; });
      if (cursors_[db] == 0) break;
    }
    for (const std::string& name : foreign) store_.erase({db, name});
    return;
  }
}

}  // namespace stele::server
