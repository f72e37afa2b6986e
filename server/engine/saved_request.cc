#include "server/engine/saved_request.h"

namespace stele::server {
namespace {

size_t total_argument_bytes(resp::Args args) {
  size_t bytes = 0;
  for (const std::string_view arg : args) bytes += arg.size();
  return bytes;
}

}  // namespace

SavedRequest::SavedRequest(const commands::Command& command, resp::Args args) : command_(&command) {
  // Never empty, so that no argument is a null pointer.
  bytes_.reserve(total_argument_bytes(args) + 1);
  args_.reserve(args.size());
  for (const std::string_view arg : args) {
    const size_t offset = bytes_.size();
    bytes_.insert(bytes_.end(), arg.begin(), arg.end());
    args_.emplace_back(bytes_.data() + offset, arg.size());
  }
}

size_t SavedRequest::memory_bytes(resp::Args args) {
  return sizeof(SavedRequest) + args.size_bytes() + total_argument_bytes(args);
}

}  // namespace stele::server
