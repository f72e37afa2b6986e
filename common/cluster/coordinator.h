// What a cluster needs of etcd: one kind of transaction, and word of changes. The simulator has
// another implementation.
//
// Keys are relative to the cluster's prefix. A coordinator and its handles belong to one loop's
// thread, and it must outlive them. As in net::Loop, destroying a handle cancels its callbacks, a
// handle may be destroyed from its own callback, and none runs inside the call that asked for it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/net/loop.h"

namespace stele::cluster {

// All of the cluster's keys at one instant.
struct Listing {
  struct Entry {
    std::string value;
    int64_t revision = 0;  // at which it was last written
  };

  int64_t revision = 0;
  std::map<std::string, Entry> entries;
};

// With nothing in it, it only reads.
struct Transaction {
  struct Condition {
    std::string key;
    int64_t revision = 0;  // at which the key was last written; zero if it must be absent
  };
  struct Put {
    std::string key;
    std::string value;
  };

  std::vector<Condition> conditions;
  std::vector<Put> puts;
  std::vector<std::string> removals;
};

struct Outcome {
  // After kUnknown the transaction may have been applied, or may be at any later time at which its
  // conditions hold.
  enum class Kind : uint8_t { kApplied, kRefused, kUnknown };

  Kind kind = Kind::kUnknown;
  Listing listing;    // as the transaction left it, unless the kind is kUnknown
  std::string error;  // for kUnknown, in words for an operator
};

class Coordinator {
 public:
  virtual ~Coordinator() = default;

  // Strictly serializable. It is sent at most once, and `done` is called within a few seconds.
  // Cancelling it leaves its outcome unknown. Several may be under way.
  [[nodiscard]] virtual std::unique_ptr<net::Operation> run(Transaction transaction,
                                                            std::function<void(Outcome)> done) = 0;
  // Calls `changed` soon after a key may have changed. It may be late, or miss a change.
  [[nodiscard]] virtual std::unique_ptr<net::Operation> watch(std::function<void()> changed) = 0;
};

}  // namespace stele::cluster
