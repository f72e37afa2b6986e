#include "proxy/tunnel/postponed.h"

#include <algorithm>
#include <cassert>

#include "common/resp/reply_parser.h"
#include "common/resp/writer.h"
#include "proxy/tunnel/tunnel.h"

namespace stele::proxy {
namespace {

// Each keeps a block of the client's input.
constexpr size_t kMaxPostponed = 256;

// If the text starts with a confirmation of that command, the number of subscriptions left.
std::optional<int64_t> confirmed_count(std::string_view text, std::string_view command) {
  resp::ReplyReader reader(text);
  const std::optional<resp::Token> header = reader.next();
  if (!header || header->children() != 3 || reader.bulk() != command || !reader.raw_value())
    return std::nullopt;
  return reader.integer();
}

}  // namespace

bool Postponed::has_room() const { return commands_.size() < kMaxPostponed; }

size_t Postponed::proxy_only() const {
  return std::count_if(commands_.begin(), commands_.end(),
                       [](const Command& command) { return command.where == Where::kProxyOnly; });
}

void Postponed::add(const Request& request, size_t position, Where where) {
  assert(!executing() && has_room());
  Command& command = commands_.emplace_back(
      Command{request, {request.args.begin(), request.args.end()}, position, where});
  command.request.args = command.words;
}

void Postponed::note_subscription(const Request& request, size_t position) {
  subscriptions_[position] = {request.command->name, request.args.size() - 1};
}

void Postponed::clear() {
  commands_.clear();
  subscriptions_.clear();
  stage_ = Stage::kQueueing;
  std::string().swap(text_);
  rest_ = {};
  position_ = 0;
}

void Postponed::rewind(size_t queued) {
  assert(stage_ != Stage::kRunning);
  stage_ = Stage::kQueueing;
  received_.clear();
  std::erase_if(commands_, [queued](const Command& command) {
    return command.where == Where::kAlsoAtServer && command.position >= queued;
  });
}

Dispatch Postponed::finish() {
  assert(executing());
  if (std::exchange(stage_, Stage::kRunning) == Stage::kAwaitingServer) open_reply();
  for (; !commands_.empty(); commands_.pop_front()) {
    const Command& command = commands_.front();
    while (position_ < command.position) {
      const std::string_view reply = take_reply();
      replies_.local().append(reply);
    }
    if (command.where == Where::kAlsoAtServer && !server_reply_) server_reply_ = take_reply();
    const Dispatch outcome = runner_.run(command.request, server_reply_);
    if (outcome == Dispatch::kWait) return outcome;
    closes_ |= outcome == Dispatch::kClose;
    server_reply_.reset();
  }
  replies_.local().append(rest_);
  clear();
  return std::exchange(closes_, false) ? Dispatch::kClose : Dispatch::kTaken;
}

void Postponed::open_reply() {
  rest_ = text_ = received_.take_string();
  // A listener may have been sent messages first.
  while (is_unasked(rest_)) replies_.local().append(take_value());
  resp::ReplyReader reader(rest_);
  const std::optional<size_t> elements = reader.array();
  if (!elements) return commands_.clear();
  rest_ = reader.rest();
  resp::Writer(replies_.local(), resp::Protocol::kResp2).array(*elements + proxy_only());
}

std::string_view Postponed::take_reply() {
  while (at_message()) replies_.local().append(take_value());
  const std::string_view start = rest_;
  take_value();
  if (const auto found = subscriptions_.find(position_++); found != subscriptions_.end()) {
    const auto [command, channels] = found->second;
    std::optional<int64_t> count = confirmed_count(start, command);
    for (size_t taken = 1; count && taken != channels; ++taken) {
      const std::optional<int64_t> next = confirmed_count(rest_, command);
      // One that names no channel leaves all, so the next command cannot lower the count further.
      if (!next || (channels == 0 && *next >= *count)) break;
      count = next;
      take_value();
    }
  }
  return start.substr(0, start.size() - rest_.size());
}

bool Postponed::at_message() const {
  if (rest_.starts_with('>')) {
    const auto found = subscriptions_.find(position_);
    return found == subscriptions_.end() || !confirmed_count(rest_, found->second.command);
  }
  // In RESP2 only its form tells a message, which needs a subscription in this very transaction.
  return !subscriptions_.empty() && subscriptions_.begin()->first < position_ &&
         (rest_.starts_with("*3\r\n$7\r\nmessage\r\n") ||
          rest_.starts_with("*4\r\n$8\r\npmessage\r\n"));
}

std::string_view Postponed::take_value() {
  const std::string_view value = resp::ReplyReader(rest_).raw_value().value_or(rest_);
  rest_.remove_prefix(value.size());
  return value;
}

}  // namespace stele::proxy
