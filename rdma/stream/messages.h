// What the two ends of a stream say over TCP, after STELE STREAM. Each message is an array of bulk
// strings. docs/protocol.md has them all.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/resp/input.h"

namespace stele::rdma::stream {

inline constexpr std::string_view kSubcommand = "STREAM";

inline constexpr std::string_view kFabrics = "FABRICS";
inline constexpr std::string_view kTry = "TRY";
inline constexpr std::string_view kTake = "TAKE";
inline constexpr std::string_view kRefuse = "REFUSE";
inline constexpr std::string_view kGo = "GO";
inline constexpr std::string_view kStay = "STAY";
inline constexpr std::string_view kEnd = "END";

inline constexpr std::string_view kNonsense = "it sent a message that makes no sense";

struct Message {
  // Further words are ignored.
  bool is(std::string_view name, size_t arguments) const {
    return words.size() > arguments && words[0] == name;
  }
  std::optional<uint64_t> number(size_t word) const;
  // Fit for a line of INFO or of the log.
  std::string text(size_t word) const;

  // A status or an error is two words: its type and its line. What is malformed or too long has
  // none.
  std::vector<std::string> words;
};

// Nothing until all of it has arrived.
std::optional<Message> take_message(resp::Input& input);

}  // namespace stele::rdma::stream
