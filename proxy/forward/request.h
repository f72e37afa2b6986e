// One parsed request, and what may come of offering it to a part of the proxy.
#pragma once

#include <string_view>

#include "common/acl/authorize.h"
#include "common/base/block.h"
#include "common/commands/command.h"
#include "common/resp/output.h"
#include "common/resp/text.h"
#include "proxy/session/fallback.h"

namespace stele::proxy {

struct Request {
  bool is(std::string_view name) const { return runnable && command->name == name; }
  bool is_read() const { return runnable && command->routing.route == commands::Route::kRead; }
  bool denied() const { return denied_for != acl::Reason::kNone; }
  void deny(acl::Denial denial) {
    runnable = false;
    denied_for = denial.reason;
    denied_at = denial.position;
  }
  // A long request is passed on without a copy.
  void write_to(resp::Output& output) const { output.lend(bytes, block.get()); }

  resp::Args args;                   // not empty
  const commands::Command* command;  // null if it is unknown
  bool runnable;           // known, with the right arity, within cluster_rules.h and not denied
  Fallback fallback;       // of a read: why it must go to the server, once that is known
  bool prepared;           // its script has been shared, or the target of its REDIRECT made ready
  acl::Reason denied_for;  // this and the next are an acl::Denial, in what would be padding
  uint32_t denied_at;
  std::string_view bytes;  // as an array of bulk strings
  Ref<Block> block;        // which holds those, and the arguments
};

enum class Dispatch {
  kTaken,
  kWait,   // nothing was done; offer it again when the Waiter is called
  kClose,  // it was taken, and the client must be closed once it has its replies
};

}  // namespace stele::proxy
