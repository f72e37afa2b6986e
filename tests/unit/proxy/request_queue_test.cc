#include "proxy/frontend/request_queue.h"

#include <gtest/gtest.h>

#include "tests/unit/proxy/requests.h"

namespace stele::proxy {
namespace {

class RequestQueueTest : public testing::Test {
 protected:
  void receive(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::span<char> space = input_.space(0);
      const size_t count = bytes.copy(space.data(), space.size());
      input_.commit(count);
      bytes.remove_prefix(count);
    }
  }
  size_t look_ahead() {
    while (queue_.peek(queue_.size()) != nullptr) {
    }
    return queue_.size();
  }

  resp::Input input_;
  RequestQueue queue_{input_};
};

TEST_F(RequestQueueTest, LooksAheadOnlyPastReads) {
  receive("GET a\r\n\r\nMGET b c\r\nAUTH secret\r\nGET d\r\n");
  ASSERT_EQ(look_ahead(), 3);
  EXPECT_TRUE(queue_.peek(2)->is("auth"));
  for (int i = 0; i < 3; ++i) queue_.pop();
  EXPECT_EQ(queue_.peek()->args[1], "d");
}

TEST_F(RequestQueueTest, WhatIsPutBackComesFirst) {
  receive("GET gone\r\nGET c\r\nSET d 1\r\nGET e\r\n");
  ASSERT_EQ(look_ahead(), 3);
  queue_.pop();
  queue_.peek()->fallback = Fallback::kLease;
  queue_.put_back(std::array{kept("INCR a"), kept("MSET b 1 b 2")});
  EXPECT_EQ(queue_[2].fallback, Fallback::kLease);
  for (const char* text : {"INCR a", "MSET b 1 b 2", "GET c", "SET d 1", "GET e"}) {
    EXPECT_EQ(text_of(queue_.peek()->args), text);
    queue_.pop();
  }
  EXPECT_EQ(queue_.bytes(), 0);
}

TEST_F(RequestQueueTest, RequestsOutliveTheInputThatTheyCameIn) {
  for (int i = 0; i < 300; ++i) {
    const std::string key = std::to_string(1000 + i);
    receive(i % 2 == 0 ? "GET '" + key + "'\r\n" : "*2\r\n$3\r\nGET\r\n$4\r\n" + key + "\r\n");
    ASSERT_EQ(look_ahead(), i + 1);
  }
  for (int i = 0; i < 300; ++i) {
    const std::string key = std::to_string(1000 + i);
    EXPECT_EQ(queue_.peek()->args[1], key);
    EXPECT_EQ(queue_.peek()->bytes, "*2\r\n$3\r\nGET\r\n$4\r\n" + key + "\r\n");
    queue_.pop();
  }
  EXPECT_EQ(queue_.bytes(), 0);
}

TEST_F(RequestQueueTest, ResumesARequestThatLookingAheadFoundIncomplete) {
  receive("GET a\r\n*2\r\n$3\r\nGET\r\n$5000\r\n");
  EXPECT_EQ(look_ahead(), 1);
  queue_.pop();
  receive(std::string(5000, 'k') + "\r\n");
  EXPECT_EQ(queue_.peek()->args[0], "GET");
  EXPECT_EQ(queue_.peek()->args[1].size(), 5000);
}

TEST_F(RequestQueueTest, TheRequestsBeforeAMalformedOneStillCount) {
  receive("GET a\r\n*1\r\n:1\r\nGET b\r\n");
  EXPECT_EQ(look_ahead(), 1);
  queue_.pop();
  EXPECT_EQ(queue_.peek(), nullptr);
  EXPECT_TRUE(queue_.malformed());
  EXPECT_EQ(queue_.parser().error(), "ERR Protocol error: expected '$', got ':'");
}

}  // namespace
}  // namespace stele::proxy
