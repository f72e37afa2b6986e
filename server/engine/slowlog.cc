#include "server/engine/slowlog.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/connection/handshake.h"

namespace stele::server {
namespace {

constexpr size_t kMaxLoggedArgs = 32;

std::string shortened(std::string_view start, size_t bytes) {
  constexpr size_t kShown = Slowlog::kMaxArgumentBytes;
  if (bytes <= kShown) return std::string(start);
  return fmt::format("{}... ({} more bytes)", start.substr(0, kShown), bytes - kShown);
}

std::string logged_argument(const commands::Command& command, resp::Args args, size_t position) {
  if (position + 1 == kMaxLoggedArgs && args.size() > kMaxLoggedArgs) {
    return fmt::format("... ({} more arguments)", args.size() - position);
  }
  if (connection::is_secret(command, args, position)) return "(redacted)";
  return shortened(args[position], args[position].size());
}

}  // namespace

void Slowlog::add(const connection::Identity& client, const commands::Command& command,
                  resp::Args args, const Excerpt& staged, int64_t unix_seconds,
                  int64_t duration_us) {
  Item item{next_id_++, unix_seconds, duration_us, {}, client.address, client.name};
  for (size_t i = 0; i < std::min(args.size(), kMaxLoggedArgs); ++i) {
    item.args.push_back(logged_argument(command, args, i));
  }
  if (staged.bytes > 0)
    item.args.at(staged_value_position(command)) = shortened(staged.start, staged.bytes);
  entries_.push_front(std::move(item));
}

void Slowlog::trim(size_t max_entries) {
  while (entries_.size() > max_entries) entries_.pop_back();
}

void Slowlog::write(resp::Writer reply, size_t max_entries) const {
  const size_t count = std::min(max_entries, entries_.size());
  reply.array(count);
  for (size_t i = 0; i < count; ++i) {
    const Item& item = entries_[i];
    reply.array(6);
    reply.integer(item.id);
    reply.integer(item.unix_seconds);
    reply.integer(item.duration_us);
    reply.array(item.args.size());
    for (const std::string& arg : item.args) reply.bulk(arg);
    reply.bulk(item.address);
    reply.bulk(item.client_name);
  }
}

}  // namespace stele::server
