// A copy of a request that has to outlive its connection's input buffer.
#pragma once

#include <string_view>
#include <vector>

#include "common/commands/table.h"

namespace stele::server {

class SavedRequest {
 public:
  SavedRequest(const commands::Command& command, resp::Args args);
  // A copy's arguments would point into the original.
  SavedRequest(SavedRequest&&) = default;
  SavedRequest& operator=(SavedRequest&&) = default;

  static size_t memory_bytes(resp::Args args);

  const commands::Command& command() const { return *command_; }
  resp::Args args() const { return args_; }

 private:
  const commands::Command* command_;
  std::vector<char> bytes_;
  std::vector<std::string_view> args_;
};

}  // namespace stele::server
