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

void Postponed::clear() {
  commands_.clear();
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
    while (position_ < command.position) replies_.local().append(take_value());
    if (command.where == Where::kAlsoAtServer && !server_reply_) server_reply_ = take_value();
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
  position_ = 0;
  resp::ReplyReader reader(rest_);
  const std::optional<size_t> elements = reader.array();
  if (!elements) return commands_.clear();
  rest_ = reader.rest();
  resp::Writer(replies_.local(), resp::Protocol::kResp2).array(*elements + proxy_only());
}

std::string_view Postponed::take_value() {
  const std::string_view value = resp::ReplyReader(rest_).raw_value().value_or(rest_);
  rest_.remove_prefix(value.size());
  ++position_;
  return value;
}

}  // namespace stele::proxy
