// Reading a stream command's ids, and reaching its stream and group. As in
// server/commands/arguments.h, a function that fails has written the error reply.
#pragma once

#include <optional>
#include <string_view>

#include "server/commands/arguments.h"
#include "server/types/stream.h"

namespace stele::server {

// "MS-SEQUENCE", or "MS" alone.
std::optional<StreamId> parse_stream_id(std::string_view text, uint64_t default_sequence = 0);
bool fail_stream_id(Call& call);
bool read_stream_id(Call& call, size_t position, StreamId& id);
// Whether all the arguments from `position` on are ids.
bool check_stream_ids(Call& call, size_t position);
// Also takes "-" and "+", for the lowest id and the highest.
bool read_stream_bound(Call& call, std::string_view text, uint64_t default_sequence, StreamId& id);
// Bounds that may also start with "(", to leave the id itself out. `id` is the outermost that is
// in.
bool read_range_start(Call& call, size_t position, StreamId& id);
bool read_range_end(Call& call, size_t position, StreamId& id);

// `stream` is null if the key is missing.
inline bool find_stream(Call& call, Key key, Lookup lookup, const Stream*& stream) {
  const Entry* entry = nullptr;
  if (!find_typed(call, key, lookup, Type::kStream, entry)) return false;
  stream = entry != nullptr ? &entry->as<Stream>() : nullptr;
  return true;
}

// For a group that is missing, with or without its key, and for one whose key is known to exist.
bool fail_no_key_or_group(Call& call, std::string_view key, std::string_view group,
                          std::string_view suffix = {});
bool fail_no_group(Call& call, std::string_view key, std::string_view group);

// An Edit of what surrounds an existing stream's entries. In Redis 7.0 that breaks no WATCH and
// invalidates no client's cache, so the journal does not hear of it. A replica runs `command`, or
// else the call's own.
class QuietStreamEdit {
 public:
  QuietStreamEdit(Call& call, Key key) : QuietStreamEdit(call, key, call.args) {}
  QuietStreamEdit(Call& call, Key key, resp::Args command)
      : edit_(call.store.edit<Stream>(key, command)) {
    edit_.unchanged();
    ++call.store.stats().changes;
  }

  Stream& operator*() const { return *edit_; }
  Stream* operator->() const { return &*edit_; }

 private:
  Edit<Stream> edit_;
};

// Finds or adds a consumer, and notes that it was seen.
StreamConsumer& touch_consumer(Call& call, Key key, StreamGroup& group, std::string_view name);

// Times that were restored, or given by a client, can be anything. This wraps as Redis does.
inline int64_t elapsed_ms(const Call& call, int64_t since_ms) {
  return static_cast<int64_t>(static_cast<uint64_t>(call.store.now_ms()) -
                              static_cast<uint64_t>(since_ms));
}

}  // namespace stele::server
