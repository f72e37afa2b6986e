// Which tracking clients have read which keys, in any database, as in Redis. Clients are known by
// serial numbers that never come back, so one that stops tracking need not be looked for.
//
// No call takes time that grows with the table: it is a tree, and is freed in steps.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace stele::server {

class TrackedKeys {
 public:
  using Readers = std::vector<uint64_t>;  // sorted
  struct Item {
    std::string key;
    Readers readers;
  };

  // Now and then it drops the key's readers for which `is_gone` holds.
  void add(std::string_view key, uint64_t reader, const std::function<bool(uint64_t)>& is_gone);
  // These remove what they give. A key that is not there has no readers.
  Item take(std::string_view key);
  Item take_any();
  void clear();

  // `max_keys` also bounds the bytes of their names. Zero is no bound.
  bool exceeds(uint64_t max_keys) const;
  size_t keys() const { return table_.size(); }
  size_t items() const { return items_; }

  bool has_garbage() const { return !garbage_.empty(); }
  void free_garbage(size_t keys);

 private:
  using Table = std::map<std::string, Readers, std::less<>>;

  Item take(Table::iterator place);

  Table table_;
  size_t items_ = 0;
  size_t name_bytes_ = 0;
  std::string last_taken_;      // by take_any(), which goes round the table
  std::vector<Table> garbage_;  // each add() frees a key, so this and the table share one bound
};

}  // namespace stele::server
