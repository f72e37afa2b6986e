// The request parser gives the same requests and the same error however its input is split, and
// however often that moves in memory. What it parses, it parses again when written out.
#include <string>

#include "common/resp/request_parser.h"
#include "common/resp/writer.h"
#include "tests/fuzz/fuzzing.h"

namespace stele::fuzzing {
namespace {

using Status = resp::RequestParser::Status;

struct Parsed {
  std::vector<std::vector<std::string>> requests;
  size_t consumed_bytes = 0;
  std::string error;

  bool operator==(const Parsed&) const = default;
};

Parsed parse_all(std::string_view input, size_t piece_bytes, const resp::RequestLimits& limits) {
  Parsed parsed;
  resp::RequestParser parser;
  for (size_t arrived = 0; arrived < input.size();) {
    arrived = std::min(arrived + piece_bytes, input.size());
    // A buffer of its own each time, so that reading past it or from the last one is caught.
    const std::vector<char> buffer(input.begin() + parsed.consumed_bytes, input.begin() + arrived);
    std::string_view rest(buffer.data(), buffer.size());
    Status status = Status::kComplete;
    while ((status = parser.parse(rest, limits)) == Status::kComplete) {
      require(parser.consumed() > 0 && parser.consumed() <= rest.size(), "a request has a length");
      parsed.requests.emplace_back(parser.args().begin(), parser.args().end());
      parsed.consumed_bytes += parser.consumed();
      rest.remove_prefix(parser.consumed());
    }
    if (status == Status::kError) {
      parsed.error = parser.error();
      require(parsed.error.starts_with("ERR Protocol error: "), "an error says what it is");
      break;
    }
  }
  return parsed;
}

void fuzz_requests(std::string_view input, const resp::RequestLimits& limits) {
  const Parsed whole = parse_all(input, input.size(), limits);
  for (const size_t piece_bytes : small_piece_sizes(input)) {
    require(parse_all(input, piece_bytes, limits) == whole, "splitting changes nothing");
  }
  resp::Output output;
  for (const std::vector<std::string>& request : whole.requests) {
    const std::vector<std::string_view> words(request.begin(), request.end());
    resp::Writer(output, resp::Protocol::kResp2).words(words);
  }
  const std::string written = output.take_string();
  require(parse_all(written, written.size(), {}).requests == whole.requests, "a round trip");
}

}  // namespace
}  // namespace stele::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const stele::resp::RequestLimits tight = {.bulk_bytes = 20'000, .authenticated = false};
  stele::fuzzing::fuzz_requests({reinterpret_cast<const char*>(data), size},
                                size % 4 == 0 ? tight : stele::resp::RequestLimits{});
  return 0;
}
