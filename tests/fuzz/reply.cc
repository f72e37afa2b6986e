// The reply scanner finds the same ends however its input is split, and the reader agrees with it.
#include "common/resp/reply_parser.h"
#include "tests/fuzz/fuzzing.h"

namespace stele::fuzzing {
namespace {

using Status = resp::ReplyScanner::Status;

struct Scanned {
  std::vector<size_t> ends;
  bool malformed = false;

  bool operator==(const Scanned&) const = default;
};

Scanned scan_all(std::string_view input, size_t piece_bytes) {
  Scanned scanned;
  resp::ReplyScanner scanner;
  for (size_t arrived = 0, taken = 0; arrived < input.size() && !scanned.malformed;) {
    arrived = std::min(arrived + piece_bytes, input.size());
    // A buffer of its own each time, so that reading past it is caught.
    const std::vector<char> buffer(input.begin() + taken, input.begin() + arrived);
    std::string_view rest(buffer.data(), buffer.size());
    for (Status status = Status::kComplete; status == Status::kComplete;) {
      const resp::ReplyScanner::Progress progress = scanner.scan(rest);
      require(progress.bytes <= rest.size(), "it takes only what it was given");
      rest.remove_prefix(progress.bytes);
      taken += progress.bytes;
      status = progress.status;
      if (status == Status::kComplete) scanned.ends.push_back(taken);
      scanned.malformed = status == Status::kError;
    }
  }
  return scanned;
}

void read_one(std::string_view reply) {
  require(resp::ReplyReader(reply).raw_value() == reply, "a reply is one value");
  resp::ReplyReader reader(reply);
  for (uint64_t values_left = 1; values_left > 0; --values_left) {
    const std::optional<resp::Token> token = reader.next();
    require(token && lies_within(token->text, reply), "a complete reply can be read");
    values_left += token->children();
  }
  require(reader.rest().empty(), "the reader ends where the scanner did");
}

void fuzz_replies(std::string_view input) {
  const Scanned whole = scan_all(input, input.size());
  for (const size_t piece_bytes : small_piece_sizes(input)) {
    require(scan_all(input, piece_bytes) == whole, "splitting changes nothing");
  }
  size_t start = 0;
  for (const size_t end : whole.ends) {
    read_one(input.substr(start, end - start));
    start = end;
  }
  resp::ReplyReader unfinished(input.substr(start));
  while (const std::optional<resp::Token> token = unfinished.next()) {
    require(lies_within(token->text, input), "a token lies in the input");
  }
}

}  // namespace
}  // namespace stele::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stele::fuzzing::fuzz_replies({reinterpret_cast<const char*>(data), size});
  return 0;
}
