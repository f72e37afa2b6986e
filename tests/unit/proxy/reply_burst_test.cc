#include "proxy/frontend/reply_burst.h"

#include <gtest/gtest.h>

#include "tests/unit/proxy/manual_loop.h"

namespace stele::proxy {
namespace {

struct Sender final : ReplyBurst::Member {
  void send_replies() override { ++sends; }
  void read_requests() override { EXPECT_EQ(sends, ++reads); }
  int sends = 0;
  int reads = 0;
};

class ReplyBurstTest : public testing::Test {
 protected:
  ManualLoop loop_;
  ReplyBurst burst_{loop_};
  Sender first_;
  Sender second_;
};

TEST_F(ReplyBurstTest, OneClientAtATimeNeverWaits) {
  EXPECT_FALSE(burst_.takes(first_, kSecond));
  EXPECT_FALSE(burst_.takes(first_, kSecond + 1));
  EXPECT_FALSE(burst_.takes(second_, kSecond + kMillisecond));
}

TEST_F(ReplyBurstTest, ClientsThatFollowEachOtherSendTogetherUnlessTheyHaveGone) {
  EXPECT_FALSE(burst_.takes(first_, kSecond));
  EXPECT_TRUE(burst_.takes(second_, kSecond + 1));
  EXPECT_TRUE(burst_.takes(first_, kSecond + 2));
  burst_.forget(second_);
  EXPECT_EQ(first_.sends, 0);
  loop_.poll();
  EXPECT_EQ(first_.reads, 1);
  EXPECT_EQ(second_.sends, 0);
}

}  // namespace
}  // namespace stele::proxy
