#include "proxy/tunnel/blocking_timeout.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <vector>

namespace stele::proxy {
namespace {

// Beyond this the wait so far does not matter, and the server may have an error to give.
constexpr double kMaxDeductibleMs = 1e12;

// Zero if it has none.
size_t timeout_position(const Request& request) {
  const commands::KeySpec& keys = request.command->keys;
  if (keys.keyword != commands::KeyWord::kStreams)
    return keys.count_at != 0 ? 1 : request.args.size() - 1;
  size_t position = 0;
  for (size_t i = 1; i + 1 < request.args.size(); ++i) {
    const std::string_view option = request.args[i];
    if (resp::is_word(option, "streams")) break;
    if (resp::is_word(option, "block")) position = ++i;
    if (resp::is_word(option, "group")) i += 2;
  }
  return position;
}

}  // namespace

KeptRequest deduct_wait(const KeptRequest& kept, int64_t waited_ms) {
  const ParsedRequest request(kept);
  const size_t position = request->runnable && request->command->has(commands::kBlocking)
                              ? timeout_position(*request)
                              : 0;
  if (position == 0) return kept;
  const std::string_view text = request->args[position];
  const bool in_ms = request->command->keys.keyword == commands::KeyWord::kStreams;
  double given = 0;
  if (std::from_chars(text.begin(), text.end(), given).ptr != text.end() ||
      (in_ms && !resp::parse_integer(text)))
    return kept;
  const double given_ms = in_ms ? given : 1000 * given;
  if (!(given_ms >= 1 && given_ms <= kMaxDeductibleMs)) return kept;

  const int64_t left_ms = std::max<int64_t>(static_cast<int64_t>(given_ms) - waited_ms, 1);
  // With half a millisecond more, so that the server's rounding down takes nothing off.
  const std::string left =
      in_ms ? std::to_string(left_ms) : fmt::format("{}.{:03}5", left_ms / 1000, left_ms % 1000);
  std::vector<std::string_view> words(request->args.begin(), request->args.end());
  words[position] = left;
  return KeptRequest::frame(words);
}

}  // namespace stele::proxy
