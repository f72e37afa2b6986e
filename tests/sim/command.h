// What a simulated client can ask, and the requests that say it.
#pragma once

#include <string>
#include <vector>

#include "tests/sim/plan.h"
#include "tests/sim/values.h"

namespace stele::sim {

inline constexpr std::string_view kScriptChannel = "scripts";

// Where the keys are hashes, a key's value is one of its fields, and the verbs say the same of
// that.
enum class Verb {
  kGet,
  kMget,
  kGetAsList,  // HMGET
  kGetStart,   // GETRANGE
  kGetOtherType,
  kStrlen,
  kExists,
  kType,
  kTtl,
  // The rest are not reads.
  kSet,
  kMset,
  kScriptedMset,
  kLongScript,  // the same, after publishing and then letting the server serve others
  kDel,
  kAppend,  // for a hash, a write of little of it
  kSetGet,
  kSetNx,
  kGetDel,
  kPexpire,
  kPexpireAt,
  kPersist,
  kRename,
  kFlushDb,
  kSwapDb,
  kSelect,
};

constexpr bool is_script(Verb verb) {
  return verb == Verb::kScriptedMset || verb == Verb::kLongScript;
}

struct Action {
  Verb verb;
  uint32_t db;
  std::vector<uint32_t> names;
  std::vector<uint32_t> values;
  int64_t ttl_ms = 0;
  uint32_t deadline = 0;  // the number of kPexpireAt's
  // kPexpireAt's time; the server's time as kTtl began; kGetStart's last byte; a hash's padding.
  int64_t number = 0;
};

struct Command {
  enum class Form {
    kPlain,        // one action
    kTransaction,  // between MULTI and EXEC
    kWatched,      // WATCH and a GET, and once those are answered a transaction that sets the key
    kLoose,        // sent one by one, and yet recorded as atomic: for Sabotage::kMgetInPieces
  };

  // To WATCH and its GET.
  static constexpr size_t kWatchReplies = 2;

  bool has_exec() const { return form == Form::kTransaction || form == Form::kWatched; }
  size_t replies() const {
    return actions.size() + (has_exec() ? 2 : 0) + (form == Form::kWatched ? 1 : 0);
  }
  bool is_plain(Verb verb) const { return form == Form::kPlain && actions[0].verb == verb; }

  Form form = Form::kPlain;
  std::vector<Action> actions;
  bool direct = false;  // it goes to a server, and not to a proxy
  size_t place = 0;     // in the histories
};

struct Requests {
  std::string now;
  std::string later;  // once those are answered
};

Requests encode(const Command& command, const Plan& plan, const Values& values);

}  // namespace stele::sim
