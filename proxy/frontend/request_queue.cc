#include "proxy/frontend/request_queue.h"

#include "common/commands/table.h"
#include "proxy/forward/cluster_rules.h"

namespace stele::proxy {
namespace {

constexpr size_t kMaxIdleWords = 1024;
constexpr size_t kMaxIdleRequests = 512;

}  // namespace

void RequestQueue::pop() {
  assert(size() > 0);
  Request& request = requests_[front_++];
  parsed_bytes_ -= request.bytes.size();
  request.block = {};
  if (size() > 0) return;
  assert(parsed_bytes_ == 0);
  requests_.clear();
  words_.clear();
  front_ = 0;
  if (words_.capacity() > kMaxIdleWords) words_.shrink_to_fit();
  if (requests_.capacity() > kMaxIdleRequests) requests_.shrink_to_fit();
}

void RequestQueue::put_back(std::span<const KeptRequest> requests) {
  std::vector<Request> later = std::exchange(requests_, {});
  const std::vector<std::string_view> later_words = std::exchange(words_, {});
  for (const KeptRequest& kept : requests) {
    push(ParsedRequest(kept)->args, kept.bytes, kept.block.get());
    parsed_bytes_ += kept.bytes.size();
  }
  for (Request& request : std::span(later).subspan(std::exchange(front_, 0))) {
    const resp::Args words = std::exchange(request.args, {});
    store_words(requests_.emplace_back(std::move(request)), words);
  }
}

void RequestQueue::clear() {
  while (size() > 0) pop();
  input_.consume(input_.size());
  parser_.restart();
  malformed_ = false;
}

void RequestQueue::parse_next() {
  if (!requests_.empty()) {
    const Request& last = requests_.back();
    if (!last.is_read() && !last.is("multi") && !last.is("exec")) return;
    if (front_ >= size()) drop_popped();
  }
  std::string_view bytes;
  do {
    const resp::RequestParser::Status status = parser_.parse(input_.data(), limits_);
    malformed_ = status == resp::RequestParser::Status::kError;
    if (status != resp::RequestParser::Status::kComplete) return;
    bytes = input_.data().substr(0, parser_.consumed());
    input_.consume(bytes.size());
  } while (parser_.args().empty());

  Request& request = push(parser_.args(), bytes, input_.block());
  // An inline request's words live in the parser. This gives it the form and the life of any other.
  if (parser_.is_inline()) {
    KeptRequest framed = KeptRequest::frame(std::span(words_).last(request.args.size()));
    request.bytes = framed.bytes;
    request.block = std::move(framed.block);
  }
  parsed_bytes_ += request.bytes.size();
}

inline Request& RequestQueue::push(resp::Args words, std::string_view bytes, Block* block) {
  const auto [command, runnable] = commands::resolve(words, last_command_);
  last_command_ = command;
  Request& request = requests_.emplace_back(
      Request{{}, command, runnable, Fallback::kNone, false, {}, 0, bytes, Ref<Block>(block)});
  if (cluster_rules_ && runnable) [[unlikely]] {
    request.runnable = cluster_refusal(*command, words).empty();
  }
  store_words(request, words);
  return request;
}

void RequestQueue::drop_popped() {
  const ptrdiff_t words = requests_[front_].args.data() - words_.data();
  words_.erase(words_.begin(), words_.begin() + words);
  requests_.erase(requests_.begin(), requests_.begin() + static_cast<ptrdiff_t>(front_));
  front_ = 0;
  for (Request& request : requests_) {
    request.args = {request.args.data() - words, request.args.size()};
  }
}

void RequestQueue::store_words(Request& request, resp::Args words) {
  if (words_.size() + words.size() > words_.capacity()) {
    words_.reserve(2 * words_.size() + words.size());
    const std::string_view* next = words_.data();
    for (Request& earlier : requests_) {
      earlier.args = {next, earlier.args.size()};
      next += earlier.args.size();
    }
  }
  for (const std::string_view word : words) words_.push_back(word);
  request.args = std::span(words_).last(words.size());
}

}  // namespace stele::proxy
