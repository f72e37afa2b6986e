#include "server/engine/monitors.h"

#include <fmt/core.h>

#include <utility>

#include "common/connection/handshake.h"

namespace stele::server {
namespace {

// So that a client's text cannot end the line, or pass for another argument.
void append_escaped(std::string& line, std::string_view text) {
  constexpr std::string_view kSpecial = "\\\"\n\r\t\a\b";
  constexpr std::string_view kLetters = "\\\"nrtab";
  constexpr std::string_view kDigits = "0123456789abcdef";
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    if (const size_t special = kSpecial.find(c); special != std::string_view::npos) {
      line += {'\\', kLetters[special]};
    } else if (byte < ' ' || byte > '~') {
      line += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    } else {
      line += c;
    }
  }
}

std::string monitor_line(const commands::Command& command, resp::Args args, const Blob* value,
                         int db, std::string_view sender, int64_t unix_us) {
  if (command.has(commands::kAdmin)) return {};
  const bool by_unix_socket = sender.ends_with(":0");
  if (by_unix_socket) sender.remove_suffix(2);
  std::string line = fmt::format("+{}.{:06} [{} {}{}]", unix_us / 1'000'000, unix_us % 1'000'000,
                                 db, by_unix_socket ? "unix:" : "", sender);
  const size_t value_at = staged_value_position(command);
  for (size_t i = 0; i < args.size(); ++i) {
    line += " \"";
    if (value != nullptr && i == value_at) {
      for (const Blob::Piece& piece : value->pieces())
        append_escaped(line, {piece.bytes.data(), piece.bytes.size()});
    } else {
      append_escaped(line, connection::is_secret(command, args, i) ? "(redacted)" : args[i]);
    }
    line += '"';
  }
  return line += "\r\n";
}

}  // namespace

void Monitors::add(Client& client) {
  if (!std::exchange(client.monitoring, true)) clients_.push_back(&client);
}

void Monitors::forget(Client& client) {
  if (std::exchange(client.monitoring, false)) std::erase(clients_, &client);
  senders_.erase(&client);
  if (empty()) senders_.clear();
}

void Monitors::attribute_next(const Client& client, std::string address) {
  if (!empty()) senders_[&client] = std::move(address);
}

std::string Monitors::describe(const Client& client, const commands::Command& command,
                               resp::Args args, int64_t unix_us) {
  if (empty()) return {};
  const connection::Identity& identity = client.identity;
  const auto attributed = senders_.extract(&client);
  std::string_view sender = attributed ? attributed.mapped() : identity.address;
  // Only a script's client has no id.
  if (identity.id == 0) sender = "lua";
  return monitor_line(command, args, client.staged_value.get(), identity.db, sender, unix_us);
}

void Monitors::send(std::string_view line, const Client* busy) {
  if (line.empty()) return;
  for (Client* client : clients_) {
    if (client == busy || client->muted()) continue;
    client->output().append(line);
    client->wake();
  }
}

void Monitors::show(const commands::Command& command, resp::Args args, int db,
                    std::string_view address, int64_t unix_us) {
  if (!empty()) send(monitor_line(command, args, nullptr, db, address, unix_us), nullptr);
}

}  // namespace stele::server
