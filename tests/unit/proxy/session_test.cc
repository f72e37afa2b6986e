#include "proxy/session/session.h"

#include "tests/unit/proxy/scripted_server.h"

namespace stele::proxy {
namespace {

class SessionTest : public testing::Test, Session::Observer {
 protected:
  SessionTest() {
    session_.observe(*this);
    server_.set("k", "value");
  }

  void push_change() {
    server_.send_with(
        [&](resp::Output& out) { protocol::write_change(out, 0, "k", server_.grant("k")); });
  }
  void push_retirement(const protocol::Retirement& retirement) {
    server_.send_with([&](resp::Output& out) {
      protocol::write_retirements(out, {&retirement, 1});
    });
  }
  CachedDescriptor* cached() { return descriptors_.find(DescriptorCache::hash(0, "k")); }
  bool leased() { return session_.lease().running(loop_.now_ns()); }

  void push_restriction(int64_t sequence, protocol::Restriction restriction) {
    server_.send_with([&](resp::Output& out) {
      protocol::write_restriction(out, {sequence, restriction});
    });
  }

  void on_unreachable() override { ++times_unreachable_; }
  void on_pause_changed(const std::shared_ptr<void>& unfinished) override {
    unfinished_ = unfinished;
  }

  ManualLoop loop_;
  ScriptedServer server_{loop_};
  const Config config_{};
  DescriptorCache descriptors_{1 << 16};
  SessionSet sessions_{loop_, config_, /*thread=*/1, server_.endpoints(), descriptors_, nullptr};
  Session& session_ = sessions_[0];
  int times_unreachable_ = 0;
  std::shared_ptr<void> unfinished_;
};

TEST_F(SessionTest, IsReadyOnlyOnceItHasALease) {
  server_.greet();
  EXPECT_EQ(server_.take_request(), (Words{"STELE", "ATTACH", "1", "scripted", "here",
                                           protocol::Capabilities::all().format()}));
  server_.send("$6\r\nticket\r\n");
  EXPECT_FALSE(session_.ready() || leased());
  server_.grant_lease();
  EXPECT_TRUE(session_.ready() && leased());
}

TEST_F(SessionTest, CountsALeaseFromItsRequest) {
  server_.greet();
  server_.expect("ATTACH");
  server_.send("$6\r\nticket\r\n");
  const int64_t asked_ns = loop_.now_ns();
  loop_.skip(100 * kMillisecond);
  server_.grant_lease();
  EXPECT_TRUE(session_.lease().running(asked_ns + ScriptedServer::kLeaseNs - 1));
  EXPECT_FALSE(session_.lease().running(asked_ns + ScriptedServer::kLeaseNs));
}

TEST_F(SessionTest, VoidsDescriptorsAndThenAcknowledges) {
  server_.open_session();
  push_change();
  ASSERT_NE(cached(), nullptr);
  EXPECT_EQ(session_.lease().check_descriptor(*cached(), loop_.now_ns()), Fallback::kNone);
  push_retirement({.sequence = 7, .slab = 0, .generation = 0});
  EXPECT_EQ(session_.lease().check_descriptor(*cached(), loop_.now_ns()), Fallback::kGeneration);
  EXPECT_EQ(server_.take_request(), (Words{"STELE", "ACK", "7"}));
}

TEST_F(SessionTest, GivesUpItsLeaseAtOnceAndObeysWhenAllIsFinished) {
  server_.open_session();
  push_change();
  push_restriction(3, {protocol::Pause::kAll, /*no_reads=*/true});
  EXPECT_FALSE(leased());
  EXPECT_EQ(loop_.wires.front().sent, "");
  unfinished_.reset();
  EXPECT_EQ(server_.take_request(), (Words{"STELE", "OBEY", "3"}));

  push_restriction(4, {});
  server_.grant_lease();
  EXPECT_EQ(session_.lease().check_descriptor(*cached(), loop_.now_ns()), Fallback::kNone);
}

TEST_F(SessionTest, DoesNotObeyARestrictionThatWasReplaced) {
  server_.open_session();
  push_restriction(1, {protocol::Pause::kWrites});
  push_restriction(2, {protocol::Pause::kWrites});
  EXPECT_TRUE(leased());
  unfinished_.reset();
  EXPECT_EQ(server_.take_request(), (Words{"STELE", "OBEY", "2"}));
}

TEST_F(SessionTest, IgnoresAPushThatItDoesNotKnow) {
  server_.open_session();
  server_.send(">3\r\n$5\r\nlater\r\n:1\r\n*1\r\n$1\r\nx\r\n>0\r\n");
  push_change();
  EXPECT_TRUE(leased());
  EXPECT_NE(cached(), nullptr);
  EXPECT_EQ(loop_.wires.size(), 1);
}

TEST_F(SessionTest, EndsOnARetirementThatItCannotActOn) {
  server_.open_session();
  push_retirement({.sequence = 1, .slab = 2, .generation = 0});
  EXPECT_FALSE(leased());
  EXPECT_TRUE(loop_.wires.front().closed);
  EXPECT_EQ(loop_.wires.front().sent, "");
}

TEST_F(SessionTest, UsesTheCapabilitiesThatTheServerOffers) {
  server_.open_session();
  push_change();
  cached()->note_read();
  session_.follow(0, "k");
  EXPECT_EQ(server_.take_request(), (Words{"STELE", "FOLLOW", "0", "k"}));
  EXPECT_TRUE(session_.note_write(cached()->key_hash));
  EXPECT_FALSE(session_.note_write(cached()->key_hash));
}

TEST_F(SessionTest, DoesWithoutTheCapabilitiesThatTheServerLacks) {
  server_.open_session({});
  push_change();
  cached()->note_read();
  session_.follow(0, "k");
  EXPECT_EQ(server_.take_request(), Words{});
  EXPECT_FALSE(session_.note_write(cached()->key_hash));
  EXPECT_TRUE(leased());
}

TEST_F(SessionTest, StartsAfreshAfterOneLossWithoutCallingTheServerUnreachable) {
  server_.open_session();
  push_change();
  server_.wire().hung_up = true;
  loop_.poll();
  EXPECT_FALSE(session_.ready() || leased());
  server_.open_session();
  EXPECT_TRUE(leased());
  EXPECT_EQ(session_.lease().check_descriptor(*cached(), loop_.now_ns()), Fallback::kNoDescriptor);
  EXPECT_EQ(times_unreachable_, 0);

  loop_.refuses = server_.wire().hung_up = true;
  loop_.poll();
  EXPECT_EQ(times_unreachable_, 1);
  EXPECT_EQ(session_.connection().failure(), "Connection refused");
}

TEST_F(SessionTest, BlamesSilenceOnTheServerButNotItsOwnPause) {
  server_.open_session();
  loop_.skip(60 * kSecond);
  loop_.poll();
  EXPECT_TRUE(session_.ready());
  for (int tick = 0; tick < 20 && times_unreachable_ == 0; ++tick) {
    loop_.skip(250 * kMillisecond);
    loop_.poll();
  }
  EXPECT_FALSE(session_.ready());
  EXPECT_EQ(session_.connection().failure(), "no answer for 5000 ms");
  EXPECT_LT(session_.max_wait_ns(), kSecond);
}

TEST_F(SessionTest, IsReadyWithoutALeaseIfTheServerIsNotStele) {
  server_.expect("HELLO");
  server_.send("-ERR unknown command 'STELE'\r\n");
  EXPECT_TRUE(session_.ready());
  EXPECT_EQ(sessions_.obstacle(0, Need::kString, loop_.now_ns()), Fallback::kNoFabric);
}

}  // namespace
}  // namespace stele::proxy
