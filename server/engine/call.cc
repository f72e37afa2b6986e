#include "server/engine/call.h"

#include <cassert>

namespace stele::server {

void Reply::error(std::string_view text) {
  stats_->count_error(text);
  Writer::error(text);
}

void Reply::relay(resp::Output& other) {
  std::string_view start;
  other.front({&start, 1}, other.size());
  if (start.starts_with('-')) stats_->count_error(start.substr(1));
  output().splice(other);
}

void Registry::add(std::string_view name, Handler handler) {
  const commands::Command* command = commands::find_command(name);
  assert(command != nullptr);
  handlers_[command->id] = handler;
}

void Registry::bind(std::string_view name, std::function<void(Call&)> handler) {
  add(name, nullptr);
  bound_[commands::find_command(name)->id] = std::move(handler);
}

}  // namespace stele::server
