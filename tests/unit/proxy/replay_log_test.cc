#include "proxy/tunnel/replay_log.h"

#include <gtest/gtest.h>

#include "common/base/time.h"
#include "tests/unit/proxy/requests.h"

namespace stele::proxy {
namespace {

class ReplayLogTest : public testing::Test {
 protected:
  void send(std::initializer_list<std::string> requests) {
    for (const std::string& text : requests) {
      if (log_.note_sent(*ParsedRequest(kept(text)), ReplayLog::Sent::kAsItIs)) log_.note_sync();
    }
  }
  void answer(size_t replies) {
    while (replies-- > 0) log_.take_reply(/*is_error=*/false);
  }
  std::string rewound(bool may_have_run) {
    const auto requests = log_.rewind(may_have_run);
    if (!requests) return "closed";
    std::string text;
    for (const KeptRequest& request : *requests) text += text_of(request) + ";";
    return text;
  }
  std::string transaction() {
    resp::Output output;
    const size_t count = log_.write_transaction(output);
    const std::string bytes = output.take_string();
    std::string text;
    resp::RequestParser parser;
    std::string_view rest = bytes;
    for (size_t i = 0; i < count; ++i, rest.remove_prefix(parser.consumed())) {
      parser.parse(rest, {});
      text += text_of(parser.args().first(std::min<size_t>(parser.args().size(), 2))) + ";";
    }
    return text + std::string(rest);
  }

  ReplayLog log_;
};

TEST_F(ReplayLogTest, ARedirectedTransactionKeepsWhatWasQueuedAndGivesBackTheRest) {
  send({"MULTI", "INCR a", "INCR b", "EXEC", "BLPOP q 0"});
  answer(2);
  EXPECT_EQ(rewound(false), "INCR b;EXEC;BLPOP q 0;");
  EXPECT_EQ(transaction(), "MULTI;INCR a;");
  EXPECT_FALSE(log_.watch_lost());
}

TEST_F(ReplayLogTest, ATransactionThatHasRunIsNotReplayed) {
  send({"MULTI", "INCR a", "EXEC", "MULTI", "INCR b"});
  answer(3);
  log_.take_state({});
  EXPECT_EQ(rewound(true), "MULTI;INCR b;");
  EXPECT_TRUE(log_.transaction().empty());
  EXPECT_EQ(log_.bytes(), 0);
}

TEST_F(ReplayLogTest, AnErrorDoomsTheReplayTooUnlessRedisWouldOverlookIt) {
  send({"MULTI", "MULTI", "WATCH k", "INCR a", "SET b 1"});
  answer(1);
  log_.take_reply(true);
  log_.take_reply(true);
  answer(1);
  EXPECT_EQ(transaction(), "MULTI;INCR a;");
  log_.take_reply(true);
  EXPECT_EQ(transaction(), "MULTI;STELE REFUSE;");
}

TEST_F(ReplayLogTest, OnlyWhatChangesNothingOutlivesALostConnection) {
  const auto after_loss = [this](std::initializer_list<std::string> requests, size_t replies) {
    log_ = {};
    send(requests);
    answer(replies);
    return rewound(true);
  };
  EXPECT_EQ(after_loss({"XREAD BLOCK 0 STREAMS s 0"}, 0), "XREAD BLOCK 0 STREAMS s 0;");
  EXPECT_EQ(after_loss({"BLPOP q 0"}, 0), "closed");
  EXPECT_EQ(after_loss({"WATCH k", "GET k", "SET k 1"}, 1), "closed");
  EXPECT_EQ(after_loss({"MULTI", "GET k", "EXEC"}, 2), "EXEC;");
  EXPECT_EQ(after_loss({"MULTI", "INCR k", "EXEC"}, 2), "closed");
  EXPECT_EQ(after_loss({"MULTI", "INCR k", "EXEC"}, 0), "closed");
  EXPECT_EQ(after_loss({"MULTI", "INCR k", "DISCARD", "GET k"}, 1), "INCR k;DISCARD;GET k;");
  EXPECT_EQ(after_loss({"MULTI", "DISCARD", "INCR k"}, 0), "closed");
}

TEST_F(ReplayLogTest, ALostWatchLastsUntilItWouldHaveEnded) {
  send({"WATCH k"});
  EXPECT_EQ(rewound(false), "WATCH k;");
  EXPECT_FALSE(log_.watch_lost());

  send({"WATCH k"});
  answer(1);
  EXPECT_EQ(rewound(true), "");
  log_.note_released();
  send({"MULTI", "UNWATCH"});
  answer(2);
  EXPECT_TRUE(log_.watch_lost());
  send({"DISCARD"});
  answer(1);
  EXPECT_FALSE(log_.watch_lost());
}

TEST_F(ReplayLogTest, WithRepliesOffEachStateStandsForOneReply) {
  send({"CLIENT REPLY OFF", "INCR a", "INCR b"});
  log_.take_state({.muted = true});
  log_.take_state({.muted = true});
  EXPECT_EQ(rewound(false), "CLIENT REPLY OFF;INCR b;");

  send({"CLIENT REPLY SKIP", "INCR a", "INCR b"});
  log_.take_state({.muted = true});
  log_.take_state({});
  EXPECT_EQ(rewound(false), "INCR b;");
}

TEST_F(ReplayLogTest, ABlockedCommandKeepsItsDeadline) {
  const auto after_waiting = [this](const std::string& request) {
    log_.set_time(kSecond);
    send({"GET k", request});
    log_.set_time(2 * kSecond);
    answer(1);
    log_.set_time(3500 * kMillisecond);
    return rewound(false);
  };
  EXPECT_EQ(after_waiting("BLPOP a b 2"), "BLPOP a b 0.5005;");
  EXPECT_EQ(after_waiting("BLMOVE a b LEFT LEFT 1.2"), "BLMOVE a b LEFT LEFT 0.0015;");
  EXPECT_EQ(after_waiting("BZMPOP 60 1 z MIN"), "BZMPOP 58.5005 1 z MIN;");
  EXPECT_EQ(after_waiting("XREADGROUP GROUP block 9000 BLOCK 9000 STREAMS block 9000"),
            "XREADGROUP GROUP block 9000 BLOCK 7500 STREAMS block 9000;");
  for (const std::string same : {"BLPOP a 0", "BLPOP a -5", "BLPOP a nan", "BLPOP a 5s", "SET a 5",
                                 "XREAD BLOCK 5000.5 STREAMS s 0", "XREAD STREAMS s 5000"}) {
    EXPECT_EQ(after_waiting(same), same + ";");
  }
}

TEST_F(ReplayLogTest, AClientWhoseDatabaseIsUnknownCannotGoOn) {
  send({"MULTI", "SELECT 3", "EXEC"});
  answer(3);
  ReplayLog told = log_;
  EXPECT_EQ(rewound(true), "closed");
  told.take_state({});
  EXPECT_TRUE(told.rewind(true));
}

}  // namespace
}  // namespace stele::proxy
