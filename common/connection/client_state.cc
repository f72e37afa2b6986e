#include "common/connection/client_state.h"

#include <array>

#include "common/protocol/databases.h"
#include "common/resp/reply_parser.h"

namespace stele::connection {
namespace {

constexpr std::string_view kClientStatePrefix = "|0\r\n";
// The first release sends only the first eight, and accepts no more. So the others are left out
// while they are zero, as they are for all commands that it knows.
constexpr size_t kFirstElements = 8;
constexpr size_t kClientStateElements = 11;

// From the lowest bit up.
std::array<bool*, 9> mode_flags(Modes& modes) {
  TrackingMode& tracking = modes.tracking;
  return {&modes.monitoring,   &modes.receiving,  &tracking.on,
          &tracking.broadcast, &tracking.opt_in,  &tracking.opt_out,
          &tracking.no_loop,   &tracking.caching, &tracking.broken_redirect};
}

int64_t pack_flags(Modes modes) {
  int64_t bits = 0;
  int place = 0;
  for (const bool* flag : mode_flags(modes)) bits |= int64_t{*flag} << place++;
  return bits;
}

void unpack_flags(int64_t bits, Modes& modes) {
  int place = 0;
  for (bool* flag : mode_flags(modes)) *flag = (bits >> place++ & 1) != 0;
}

}  // namespace

void write_client_state(resp::Output& output, const ClientState& state) {
  output.append(kClientStatePrefix);
  resp::Writer reply(output, resp::Protocol::kResp2);
  const int64_t flags = pack_flags(state.modes);
  const bool in_full = state.modes.shard_channels != 0 || flags != 0;
  reply.array(in_full ? kClientStateElements : kFirstElements);
  reply.integer(state.db);
  reply.integer(static_cast<int64_t>(state.protocol));
  reply.bulk(state.name);
  reply.integer(state.modes.channels);
  reply.integer(state.modes.patterns);
  reply.integer(state.modes.queued);
  reply.boolean(state.modes.watching);
  reply.boolean(state.modes.muted);
  if (!in_full) return;
  reply.integer(state.modes.shard_channels);
  reply.integer(flags);
  reply.integer(state.modes.tracking.redirect);
}

std::optional<ClientState> parse_client_state(std::string_view frame) {
  if (!frame.starts_with(kClientStatePrefix)) return std::nullopt;
  resp::ReplyReader reader(frame.substr(kClientStatePrefix.size()));
  if (reader.array().value_or(0) < kFirstElements) return std::nullopt;
  const auto db = protocol::to_database(reader.integer());
  const auto protocol = to_protocol(reader.integer());
  const auto name = reader.bulk();
  const auto channels = reader.integer();
  const auto patterns = reader.integer();
  const auto queued = reader.integer();
  const auto watching = reader.integer();
  const auto muted = reader.integer();
  if (!db || !protocol || !name || !channels || !patterns || !queued || !watching || !muted) {
    return std::nullopt;
  }
  Modes modes{.channels = *channels,
              .patterns = *patterns,
              .shard_channels = reader.integer().value_or(0),
              .queued = *queued,
              .watching = *watching != 0,
              .muted = *muted != 0};
  unpack_flags(reader.integer().value_or(0), modes);
  modes.tracking.redirect = reader.integer().value_or(0);
  return ClientState{*db, *protocol, std::string(*name), modes};
}

std::optional<resp::Protocol> to_protocol(std::optional<int64_t> number) {
  if (!number || *number < 2 || *number > 3) return std::nullopt;
  return static_cast<resp::Protocol>(*number);
}

}  // namespace stele::connection
