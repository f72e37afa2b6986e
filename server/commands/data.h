// What the commands on keys and their values share.
#pragma once

#include <optional>
#include <string_view>

#include "server/engine/call.h"

namespace stele::server {

// Lengthens a string with zeros, if it is shorter than `bytes`.
void extend_text(Text& text, size_t bytes);

inline void write_count(Call& call, size_t count) {
  call.reply.integer(static_cast<int64_t>(count));
}

// Puts a command's result at its first key, or deletes that if there is none, and gives its size.
template <typename T>
void store_result(Call& call, std::unique_ptr<T> result) {
  write_count(call, result->size());
  call.store.set(call.key(1), T::kType, std::move(result));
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
