#include "rdma/stream/messages.h"

#include <charconv>

#include "common/base/text.h"
#include "common/resp/reply_parser.h"

namespace stele::rdma::stream {
namespace {

constexpr size_t kMaxMessageBytes = size_t{16} << 10;
constexpr size_t kMaxTextBytes = 1024;

}  // namespace

std::optional<uint64_t> Message::number(size_t word) const {
  const std::string_view digits = words[word];
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  return error == std::errc() && end == digits.end() ? std::optional(value) : std::nullopt;
}

std::string Message::text(size_t word) const {
  return printable(words[word].substr(0, kMaxTextBytes));
}

std::optional<Message> take_message(resp::Input& input) {
  using Status = resp::ReplyScanner::Status;
  const auto [status, bytes] = resp::ReplyScanner().scan(input.data().substr(0, kMaxMessageBytes));
  if (status == Status::kIncomplete && input.size() < kMaxMessageBytes) return std::nullopt;
  resp::ReplyReader reader(input.data().substr(0, bytes));
  const std::optional<resp::Token> first = reader.next();
  if (status != Status::kComplete || !first) return Message{};

  Message message;
  if (first->type == '+' || first->type == '-')
    message.words = {std::string(1, first->type), std::string(first->text)};
  while (const std::optional<std::string_view> word = reader.bulk())
    message.words.emplace_back(*word);
  input.consume(bytes);
  return message;
}

}  // namespace stele::rdma::stream
