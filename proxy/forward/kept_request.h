// A request that is kept after it was sent, in case a cluster's server turns it away.
#pragma once

#include <span>
#include <string_view>

#include "common/resp/request_parser.h"
#include "proxy/forward/request.h"

namespace stele::proxy {

struct KeptRequest {
  // It shares the request's block, if that has one.
  static KeptRequest of(const Request& request);
  static KeptRequest copy_of(std::string_view bytes);
  // Afterwards the words lie in the result.
  static KeptRequest frame(std::span<std::string_view> words);

  void write_to(resp::Output& output) const { output.lend(bytes, block.get()); }

  std::string_view bytes;  // an array of bulk strings
  Ref<Block> block;
};

// One that has been taken apart again. The proxy's own have no command.
class ParsedRequest {
 public:
  explicit ParsedRequest(const KeptRequest& kept);
  ParsedRequest(const ParsedRequest&) = delete;
  ParsedRequest& operator=(const ParsedRequest&) = delete;

  const Request& operator*() const { return request_; }
  const Request* operator->() const { return &request_; }

 private:
  resp::RequestParser parser_;
  Request request_{};
};

}  // namespace stele::proxy
