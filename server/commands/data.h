// What the commands on keys and their values share.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "server/engine/call.h"

namespace stele::server {

// Lengthens a string with zeros, if it is shorter than `bytes`.
void extend_text(Text& text, size_t bytes);

inline void write_count(Call& call, size_t count) {
  call.reply.integer(static_cast<int64_t>(count));
}

// Deletes the key if it exists, with the notification "del".
inline bool delete_key(Call& call, Key key) {
  const bool existed = call.store.erase(key);
  if (existed) call.notify(Event::kGeneric, "del", key);
  return existed;
}

// Answers with the size of a command's result, and puts that at `target`. An empty result deletes
// the target, and is not notified as `event`.
template <typename T>
void store_result(Call& call, Key target, std::unique_ptr<T> result, Event kind,
                  std::string_view event) {
  write_count(call, result->size());
  if (result->empty()) {
    delete_key(call, target);
  } else {
    call.store.set(target, T::kType, std::move(result));
    call.notify(kind, event, target);
  }
}

// For a command whose target is its first key, and whose event has its own name.
template <typename T>
void store_result(Call& call, std::unique_ptr<T> result, Event kind) {
  store_result(call, call.key(1), std::move(result), kind, call.command.name);
}

// A list of members with their scores or values is flat in RESP2, and a list of pairs in RESP3.
inline void begin_members(resp::Writer reply, size_t count, bool paired) {
  reply.array(paired && !reply.resp3() ? 2 * count : count);
}
inline void begin_member(resp::Writer reply, bool paired) {
  if (paired && reply.resp3()) reply.array(2);
}

// Strings that are written before it is known how many there will be.
class BufferedElements {
 public:
  size_t size() const { return size_; }
  void add(std::string_view text) {
    resp::Writer(output_, resp::Protocol::kResp2).bulk(text);
    ++size_;
  }
  void write_array(resp::Writer reply) {
    reply.array(size_);
    reply.output().splice(output_);
  }
  void write_set(resp::Writer reply) {
    reply.set(size_);
    reply.output().splice(output_);
  }

 private:
  resp::Output output_;
  size_t size_ = 0;
};

}  // namespace stele::server
