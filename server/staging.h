// Has a connection's long SET values received straight into the arena, so that each byte is copied
// once. The parser never sees such a value; the command finds it in Client::staged_value.
//
// From a socket the kernel does the copy. From a stream that lends its input, the checksum's pass
// does, and reads are kept short while long values are coming, so that those stay where they are.
#pragma once

#include <algorithm>
#include <memory>

#include "common/net/channel.h"
#include "common/resp/request_parser.h"
#include "server/engine/engine.h"

namespace stele::server {

class Staging {
 public:
  // All must outlive it, but the channel must be closed first, since its read may point into this.
  Staging(Engine& engine, Client& client, net::Channel& channel, resp::RequestParser& parser)
      : engine_(engine), client_(client), channel_(channel), parser_(parser) {}

  bool active() const { return value_ != nullptr; }
  // As much of a value as has arrived, until its command has run.
  size_t held_bytes() const {
    const Blob* value = value_ ? value_.get() : client_.staged_value.get();
    return value != nullptr ? value->size() - value->missing_bytes() : 0;
  }
  // The parser has found the request incomplete.
  void begin_if_due();
  // The parser has a whole request.
  void note_request() {
    client_.staged_excerpt.bytes = client_.staged_value ? client_.staged_value->size() : 0;
    long_values_ = client_.staged_value != nullptr || parser_.consumed() >= min_lent_bytes_;
  }

  // Takes more of the request with no turn of the loop, if it can, and returns whether it has.
  bool take_lent_input();
  // Asks the channel for more of the request.
  void receive();
  void on_received(size_t bytes);

 private:
  bool probing() const;
  void finish_if_full();

  Engine& engine_;
  Client& client_;
  net::Channel& channel_;
  resp::RequestParser& parser_;
  // Staging from a socket takes a further system call, and so only pays for a longer value.
  const size_t min_received_bytes_ = engine_.store().records().max_inline_bytes() + 1;
  const size_t min_lent_bytes_ = std::min<size_t>(min_received_bytes_, protocol::kLargeValueBytes);
  std::unique_ptr<Blob> value_;
  bool long_values_ = false;  // the last request had one, or this one has
};

}  // namespace stele::server
