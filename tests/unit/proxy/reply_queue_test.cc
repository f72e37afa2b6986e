#include "proxy/forward/reply_queue.h"

#include <gtest/gtest.h>

#include "common/commands/table.h"

namespace stele::proxy {
namespace {

class ReplyQueueTest : public testing::Test, Waiter {
 protected:
  // As a forwarder would, on an upstream of its own.
  Ref<Exchange> send(std::string_view name) {
    Ref<Exchange> exchange(&queue_.begin_exchange());
    join(name);
    return exchange;
  }
  void join(std::string_view name) {
    const std::string_view args[] = {name, "k"};
    queue_.expect({args, commands::find_command(name), /*runnable=*/true});
  }
  // As an upstream would.
  static void answer(Exchange& exchange, std::string_view reply) {
    if (exchange.sink != nullptr) exchange.sink->append(reply);
    --exchange.unanswered;
  }
  std::string drained() {
    EXPECT_EQ(queue_.drain(), ReplyQueue::Drain::kOk);
    return output_.take_string();
  }

  void resume() override {}
  void wake(int64_t /*delay_ns*/) override { ++wakes_; }

  resp::Output output_;
  RefusalLog log_;
  Errors errors_{log_};
  ReplyQueue queue_{output_, errors_, *this};
  int wakes_ = 0;
};

TEST_F(ReplyQueueTest, RepliesComeInTheOrderOfTheCommands) {
  queue_.local().append("0");
  const auto first = send("set");
  queue_.local().append("2");
  EXPECT_EQ(queue_.open_exchange(), nullptr);
  const auto last = send("set");
  answer(*last, "3");
  EXPECT_EQ(drained(), "0");
  answer(*first, "1");
  EXPECT_EQ(drained(), "123");
  EXPECT_TRUE(queue_.empty());
}

TEST_F(ReplyQueueTest, AMergeWaitsForAllItsParts) {
  queue_.begin_merge(2, merger_for(commands::Merge::kSum, {}));
  const auto one = send("del");
  EXPECT_EQ(queue_.open_exchange(), nullptr);
  const auto other = send("del");
  EXPECT_EQ(queue_.open_exchange(), nullptr);
  queue_.local().append("+later\r\n");
  answer(*one, ":2\r\n");
  EXPECT_EQ(drained(), "");
  answer(*other, ":3\r\n");
  EXPECT_EQ(drained(), ":5\r\n+later\r\n");
}

TEST_F(ReplyQueueTest, ASplitReplyIsCountedWhileItWaitsAndIsNotCopied) {
  const Ref<Block> block = Block::make(resp::Output::kLendBytes);
  const std::string_view value(block->data(), resp::Output::kLendBytes);
  std::fill_n(block->data(), value.size(), 'v');
  queue_.begin_merge(2, merger_in_key_order({1, 0, 1}));
  const auto one = send("mget");
  const auto other = send("mget");
  one->sink->append("*1\r\n$16384\r\n");
  one->sink->lend(value, block.get());
  answer(*one, "\r\n");
  EXPECT_EQ(queue_.buffered_bytes(), value.size() + 14);

  answer(*other, "*2\r\n$-1\r\n$1\r\nx\r\n");
  ASSERT_EQ(queue_.drain(), ReplyQueue::Drain::kOk);
  EXPECT_EQ(block->references(), 2);
  EXPECT_EQ(drained(), "*3\r\n$-1\r\n$16384\r\n" + std::string(value) + "\r\n$1\r\nx\r\n");
}

TEST_F(ReplyQueueTest, MutedCommandsAreAwaitedAndNotAnswered) {
  queue_.set_muted(true);
  queue_.local().append("no");
  queue_.begin_merge(1, merger_for(commands::Merge::kSum, {}));
  const auto muted = send("del");
  queue_.set_muted(false);
  EXPECT_EQ(queue_.open_exchange(), nullptr);
  queue_.local().append("yes");
  EXPECT_EQ(drained(), "");
  answer(*muted, ":1\r\n");
  EXPECT_EQ(drained(), "yes");
}

TEST_F(ReplyQueueTest, NothingFollowsACommandWhoseFateIsUnknown) {
  const auto before = send("set");
  const auto lost = send("incr");
  queue_.local().append("after");
  lost->broken = true;
  lost->owner->on_lost(*lost);
  EXPECT_EQ(wakes_, 1);
  EXPECT_FALSE(queue_.has_room());
  answer(*before, "before");
  EXPECT_EQ(queue_.drain(), ReplyQueue::Drain::kBroken);
  EXPECT_EQ(output_.take_string(), "before");
}

TEST_F(ReplyQueueTest, CountsTheLastCommandsThatChangeNothing) {
  const auto exchange = send("exists");
  join("set");
  join("ping");
  join("exists");
  EXPECT_EQ(exchange->unanswered, 4);
  EXPECT_EQ(exchange->harmless_tail, 2);
}

TEST_F(ReplyQueueTest, TheWindowFollowsTheSizeOfReplies) {
  const auto fill = [this](std::string_view name, size_t reply_bytes) {
    std::vector<Ref<Exchange>> sent;
    while (queue_.has_room()) sent.push_back(send(name));
    for (const auto& exchange : sent) {
      exchange->largest_reply_bytes = reply_bytes;
      answer(*exchange, "");
    }
    drained();
    return sent.size();
  };
  EXPECT_EQ(fill("lrange", 10), 17);
  EXPECT_EQ(fill("lrange", size_t{2} << 20), 64);
  EXPECT_EQ(fill("lrange", size_t{2} << 20), 2);
  EXPECT_EQ(fill("incr", 4), 1024);
}

TEST_F(ReplyQueueTest, AnExchangeOutlivesItsQueueWithoutPointingAtIt) {
  const auto exchange = send("get");
  queue_.clear();
  EXPECT_EQ(exchange->owner, nullptr);
  EXPECT_EQ(exchange->sink, nullptr);
}

}  // namespace
}  // namespace stele::proxy
