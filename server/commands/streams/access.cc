#include "server/commands/streams/access.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <string>

namespace stele::server {
namespace {

constexpr size_t kMaxStreamIdBytes = 127;

// Beyond canonical integers, Redis takes whatever strtoull() does.
std::optional<uint64_t> parse_id_half(std::string_view text) {
  if (const auto value = resp::parse_integer(text)) {
    return *value >= 0 ? std::optional<uint64_t>(*value) : std::nullopt;
  }
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const uint64_t value = std::strtoull(terminated.c_str(), &end, 10);
  return errno == 0 && !text.empty() && *end == '\0' ? std::optional(value) : std::nullopt;
}

bool read_range_bound(Call& call, std::string_view text, bool is_start, StreamId& id) {
  const uint64_t default_sequence = is_start ? 0 : UINT64_MAX;
  if (!text.starts_with('(')) return read_stream_bound(call, text, default_sequence, id);
  const auto outside = parse_stream_id(text.substr(1), default_sequence);
  if (!outside) return fail_stream_id(call);
  const auto inside = is_start ? outside->next() : outside->previous();
  if (!inside) {
    return fail(call,
                fmt::format("ERR invalid {} ID for the interval", is_start ? "start" : "end"));
  }
  id = *inside;
  return true;
}

}  // namespace

std::optional<StreamId> parse_stream_id(std::string_view text, uint64_t default_sequence) {
  if (text.size() > kMaxStreamIdBytes) return std::nullopt;
  text = up_to_nul(text);
  const size_t dash = text.find('-');
  const auto ms = parse_id_half(text.substr(0, dash));
  if (!ms) return std::nullopt;
  if (dash == std::string_view::npos) return StreamId{*ms, default_sequence};
  const auto sequence = parse_id_half(text.substr(dash + 1));
  return sequence ? std::optional(StreamId{*ms, *sequence}) : std::nullopt;
}

bool fail_stream_id(Call& call) {
  return fail(call, "ERR Invalid stream ID specified as stream command argument");
}

bool read_stream_id(Call& call, size_t position, StreamId& id) {
  const auto parsed = parse_stream_id(call.args[position]);
  if (!parsed) return fail_stream_id(call);
  id = *parsed;
  return true;
}

bool check_stream_ids(Call& call, size_t position) {
  for (const std::string_view text : call.args.subspan(position)) {
    if (!parse_stream_id(text)) return fail_stream_id(call);
  }
  return true;
}

bool read_stream_bound(Call& call, std::string_view text, uint64_t default_sequence, StreamId& id) {
  const auto parsed = text == "-"   ? StreamId{}
                      : text == "+" ? StreamId::max()
                                    : parse_stream_id(text, default_sequence);
  if (!parsed) return fail_stream_id(call);
  id = *parsed;
  return true;
}

bool read_range_start(Call& call, size_t position, StreamId& id) {
  return read_range_bound(call, call.args[position], /*is_start=*/true, id);
}

bool read_range_end(Call& call, size_t position, StreamId& id) {
  return read_range_bound(call, call.args[position], /*is_start=*/false, id);
}

bool fail_no_key_or_group(Call& call, std::string_view key, std::string_view group,
                          std::string_view suffix) {
  return fail(call, fmt::format("NOGROUP No such key '{}' or consumer group '{}'{}", up_to_nul(key),
                                up_to_nul(group), suffix));
}

bool fail_no_group(Call& call, std::string_view key, std::string_view group) {
  return fail(call, fmt::format("NOGROUP No such consumer group '{}' for key name '{}'",
                                up_to_nul(group), up_to_nul(key)));
}

StreamConsumer& touch_consumer(Call& call, Key key, StreamGroup& group, std::string_view name) {
  const size_t known = group.consumers().size();
  StreamConsumer& consumer = group.consumer(name);
  consumer.seen_at_ms = call.store.now_ms();
  if (group.consumers().size() > known) call.notify(Event::kStream, "xgroup-createconsumer", key);
  return consumer;
}

}  // namespace stele::server
