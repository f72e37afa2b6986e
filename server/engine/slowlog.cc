#include "server/engine/slowlog.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/connection/handshake.h"

namespace stele::server {
namespace {

constexpr size_t kMaxLoggedArgs = 32;
constexpr size_t kMaxLoggedArgBytes = 128;

std::string logged_argument(const commands::Command& command, resp::Args args, size_t position) {
  if (position + 1 == kMaxLoggedArgs && args.size() > kMaxLoggedArgs) {
    return fmt::format("... ({} more arguments)", args.size() - position);
  }
  if (connection::is_secret(command, args, position)) return "(redacted)";
  const std::string_view arg = args[position];
  if (arg.size() <= kMaxLoggedArgBytes) return std::string(arg);
  return fmt::format("{}... ({} more bytes)", arg.substr(0, kMaxLoggedArgBytes),
                     arg.size() - kMaxLoggedArgBytes);
}

}  // namespace

void Slowlog::add(const connection::Identity& client, const commands::Command& command,
                  resp::Args args, int64_t unix_seconds, int64_t duration_us) {
  Item item{next_id_++, unix_seconds, duration_us, {}, client.address, client.name};
  for (size_t i = 0; i < std::min(args.size(), kMaxLoggedArgs); ++i) {
    item.args.push_back(logged_argument(command, args, i));
  }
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
