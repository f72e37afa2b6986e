// One parsed request, and how the proxy deals with its command.
#pragma once

#include <span>
#include <string>

#include "common/commands/table.h"
#include "common/resp/writer.h"

namespace stele::proxy {

class Client;
struct Request;

struct Route {
  enum class Kind : uint8_t {
    kForward,     // to the server of its keys, or to any if it has none
    kRead,        // one-sided if it can be, and otherwise as kForward
    kDedicated,   // through a tunnel
    kEveryShard,  // to all servers, with the replies merged
    kScan,        // to the servers in turn
    kLocal,       // answered by the proxy
  };
  using MergeReplies = void (*)(std::span<const std::string> parts, resp::Output& output);

  Kind kind = Kind::kForward;
  // For kEveryShard, and for a command that is split when its keys span servers.
  MergeReplies merge = nullptr;
  // For kLocal. Returns false if it must be tried again later.
  bool (*answer)(Client&, const Request&) = nullptr;
  bool sets_string = false;  // it replaces the string under its first key
  bool script = false;
  bool pubsub = false;       // it goes where the subscribers are: to the owner of slot 0
  bool terse = false;        // its reply is always short
  bool harmless = false;     // it changes nothing, so an error can stand in for a lost reply
  bool best_effort = false;  // for kEveryShard: unreachable servers are left out
};

const Route& route_of(const commands::Command& command);
const commands::Command& get_command();
const commands::Command& mget_command();

// Valid until the client's input is next consumed or received into.
struct Request {
  resp::Args args;
  const commands::Command* command;  // null if it is unknown
  const Route* route;                // null unless it is runnable
  std::string_view bytes;            // as the client sent it
  Block* block;                      // which holds those

  // A long request is passed on without a copy.
  void write_to(resp::Output& output) const {
    if (bytes.starts_with('*')) return output.lend(bytes, block);
    resp::Writer(output, resp::Protocol::kResp2).words(args);
  }
};

}  // namespace stele::proxy
