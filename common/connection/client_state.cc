#include "common/connection/client_state.h"

#include "common/protocol/databases.h"
#include "common/resp/reply_parser.h"

namespace stele::connection {
namespace {

constexpr std::string_view kClientStatePrefix = "|0\r\n";
constexpr size_t kClientStateElements = 8;

}  // namespace

void write_client_state(resp::Output& output, const ClientState& state) {
  output.append(kClientStatePrefix);
  resp::Writer reply(output, resp::Protocol::kResp2);
  reply.array(kClientStateElements);
  reply.integer(state.db);
  reply.integer(static_cast<int64_t>(state.protocol));
  reply.bulk(state.name);
  reply.integer(state.modes.channels);
  reply.integer(state.modes.patterns);
  reply.integer(state.modes.queued);
  reply.boolean(state.modes.watching);
  reply.boolean(state.modes.muted);
}

std::optional<ClientState> parse_client_state(std::string_view frame) {
  if (!frame.starts_with(kClientStatePrefix)) return std::nullopt;
  resp::ReplyReader reader(frame.substr(kClientStatePrefix.size()));
  if (reader.array().value_or(0) < kClientStateElements) return std::nullopt;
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
  return ClientState{*db, *protocol, std::string(*name),
                     Modes{*channels, *patterns, *queued, *watching != 0, *muted != 0}};
}

std::optional<resp::Protocol> to_protocol(std::optional<int64_t> number) {
  if (!number || *number < 2 || *number > 3) return std::nullopt;
  return static_cast<resp::Protocol>(*number);
}

}  // namespace stele::connection
