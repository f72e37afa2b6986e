#include "proxy/forward/kept_request.h"

#include <algorithm>
#include <cassert>
#include <charconv>

#include "common/commands/table.h"

namespace stele::proxy {
namespace {

// A type byte, a length and two line ends.
constexpr size_t kMaxFramingBytes = 16;

char* put_length(char* at, char type, size_t length) {
  *at = type;
  return std::copy_n("\r\n", 2, std::to_chars(at + 1, at + kMaxFramingBytes, length).ptr);
}

}  // namespace

KeptRequest KeptRequest::of(const Request& request) {
  return request.block ? KeptRequest{request.bytes, request.block} : copy_of(request.bytes);
}

KeptRequest KeptRequest::copy_of(std::string_view bytes) {
  Ref<Block> block = Block::make(bytes.size());
  const std::string_view copy(block->data(), bytes.copy(block->data(), bytes.size()));
  return {copy, std::move(block)};
}

KeptRequest KeptRequest::frame(std::span<std::string_view> words) {
  size_t bytes = kMaxFramingBytes;
  for (const std::string_view word : words) bytes += word.size() + kMaxFramingBytes;
  Ref<Block> block = Block::make(bytes);
  char* end = put_length(block->data(), '*', words.size());
  for (std::string_view& word : words) {
    char* start = put_length(end, '$', word.size());
    end = std::copy_n("\r\n", 2, std::copy(word.begin(), word.end(), start));
    word = {start, word.size()};
  }
  const std::string_view framed(block->data(), end);
  return {framed, std::move(block)};
}

ParsedRequest::ParsedRequest(const KeptRequest& kept) {
  [[maybe_unused]] const auto status = parser_.parse(kept.bytes, {.bulk_bytes = kept.bytes.size()});
  assert(status == resp::RequestParser::Status::kComplete && !parser_.args().empty());
  const auto [command, runnable] = commands::resolve(parser_.args());
  request_ = {parser_.args(), command,   runnable, Fallback::kNone, false, {}, 0,
              kept.bytes,     kept.block};
}

}  // namespace stele::proxy
