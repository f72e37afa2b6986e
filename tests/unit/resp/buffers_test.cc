#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>

#include "common/resp/input.h"
#include "common/resp/output.h"
#include "common/resp/reply_parser.h"

namespace stele::resp {
namespace {

std::string noise(std::mt19937& random, size_t bytes) {
  std::string text(bytes, '\0');
  for (size_t i = 0; i < bytes; i += 1 + i / 16) text[i] = static_cast<char>(random());
  return text;
}

size_t some_size(std::mt19937& random) { return random() % (random() % 8 == 0 ? 70'000 : 300); }

// What a proxy does with a reply: it is received, lent to one output, spliced to another and sent.
TEST(BuffersTest, BytesPassThroughUnchanged) {
  std::mt19937 random(3);
  Input input;
  Output held;
  Output output;
  std::string received;
  std::string sent;
  for (int step = 0; step < 4000; ++step) {
    const std::span<char> space = input.space(random() % 2 == 0 ? some_size(random) : 0);
    ASSERT_FALSE(space.empty());
    const std::string bytes = noise(random, std::min(space.size(), 1 + some_size(random)));
    input.commit(bytes.copy(space.data(), bytes.size()));
    received += bytes;

    const std::string_view taken = input.data().substr(0, some_size(random));
    held.lend(taken, input.block());
    input.consume(taken.size());
    if (random() % 3 == 0) output.splice(held);

    std::array<std::string_view, 4> pieces;
    const size_t before = sent.size();
    for (const std::string_view piece : output.front(pieces, some_size(random))) sent += piece;
    output.consume(sent.size() - before);
  }
  EXPECT_TRUE(sent + output.take_string() + held.take_string() + std::string(input.data()) ==
              received);
}

TEST(BuffersTest, ADeclaredLengthReservesOnlyInStepWithWhatArrives) {
  Input input;
  while (input.size() < (size_t{4} << 20)) {
    input.commit(input.space(size_t{500} << 20).size());
    ASSERT_LE(input.block()->capacity(), 10 * input.size());
  }
}

TEST(ReplyScannerTest, FindsTheEndOfNestedRepliesHoweverTheyArrive) {
  const std::string reply = "*4\r\n$4\r\n*\r\n$\r\n%1\r\n+a\r\n~2\r\n_\r\n,1.5\r\n$-1\r\n*0\r\n";
  const std::string stream = reply + "+next\r\n";
  for (size_t step = 1; step <= stream.size(); ++step) {
    ReplyScanner scanner;
    ReplyScanner::Progress progress{ReplyScanner::Status::kIncomplete, 0};
    size_t scanned = 0;
    for (size_t end = step; progress.status == ReplyScanner::Status::kIncomplete; end += step) {
      progress = scanner.scan(std::string_view(stream).substr(scanned, end - scanned));
      scanned += progress.bytes;
    }
    EXPECT_EQ(progress.status, ReplyScanner::Status::kComplete);
    EXPECT_EQ(scanned, reply.size()) << "step " << step;
  }
}

TEST(ReplyScannerTest, RefusesWhatIsNotResp) {
  for (const char* reply :
       {"HTTP/1.1 400\r\n", "$-2\r\n", "*x\r\n", "\r\n", "$9999999999999\r\n"}) {
    EXPECT_EQ(ReplyScanner().scan(reply).status, ReplyScanner::Status::kError) << reply;
  }
}

}  // namespace
}  // namespace stele::resp
