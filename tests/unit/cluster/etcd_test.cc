// What a real etcd cannot be made to do on cue. The end-to-end tests have the real one.
#include "common/cluster/etcd.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <netinet/in.h>

#include <algorithm>
#include <deque>
#include <list>

#include "common/net/asio_loop.h"
#include "common/net/channel.h"
#include "common/net/socket_address.h"

namespace stele::cluster {
namespace {

std::string response(int status, std::string_view body) {
  return fmt::format("HTTP/1.1 {} X\r\nContent-Length: {}\r\n\r\n{}", status, body.size(), body);
}

std::string chunk(std::string_view text) {
  return fmt::format("{:x}\r\n{}\r\n", text.size(), text);
}

// "/stele/plan" holds "ab".
const std::string kListing = response(
    200,
    R"({"header":{"cluster_id":"7","revision":"9"},"succeeded":true,"responses":[)"
    R"({"response_range":{"kvs":[{"key":"L3N0ZWxlL3BsYW4=","mod_revision":"4","value":"YWI="}]}}]})");
const std::string kWatching = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" +
                              chunk("{\"result\":{\"created\":true}}\n");
const std::string kHangUp = "hang up";
const Transaction kWrite{{{"plan", 4}}, {{"plan", "ab"}}};

// Answers requests from its script, and is silent when that has run out.
class ScriptedMember {
 public:
  explicit ScriptedMember(net::AsioLoop& loop) {
    const sockaddr_in any{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any), 0);
    listen(socket_.get(), 64);
    accepting_ = loop.watch(socket_.get(), [this, &loop] {
      while (Fd client{accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK)}) {
        connections.emplace_back(*this, loop.adopt(std::move(client)));
      }
    });
  }

  net::Address address() const { return net::SocketAddress::local_of(socket_.get()).numeric(); }
  // Its port stays its own, and refuses connections.
  void stop_listening() {
    accepting_.reset();
    shutdown(socket_.get(), SHUT_RD);
  }

  struct Connection final : net::Channel::Owner {
    Connection(ScriptedMember& its_member, std::unique_ptr<net::Stream> stream)
        : member(its_member) {
      channel.open(std::move(stream));
      channel.receive();
    }
    void send(std::string_view text) {
      channel.output.append(text);
      on_writable();
    }
    void on_received(size_t /*bytes*/) override {
      if (!channel.input.data().ends_with('}')) return channel.receive();
      member.requests.emplace_back(channel.input.data());
      channel.input.consume(channel.input.size());
      channel.receive();
      if (member.script.empty()) return;
      member.script.front() == kHangUp ? channel.close() : send(member.script.front());
      member.script.pop_front();
    }
    void on_writable() override { (void)channel.flush(); }
    void on_input_end(std::string_view /*error*/) override {}

    ScriptedMember& member;
    net::Channel channel{*this};
  };

  std::deque<std::string> script;
  std::vector<std::string> requests;
  std::list<Connection> connections;

 private:
  Fd socket_{socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)};
  std::unique_ptr<net::Operation> accepting_;
};

class EtcdTest : public testing::Test {
 protected:
  void use(std::vector<net::Address> endpoints, std::string user = "") {
    etcd = make_etcd_coordinator(*loop, {.endpoints = endpoints, .user = user, .password = "pw"},
                                 nullptr);
  }

  void run_until(const std::function<bool()>& done) {
    const auto timer = loop->timer([&] { loop->stop(); });
    for (const int64_t end_ns = loop->now_ns() + 30 * kSecond; !done();) {
      ASSERT_LT(loop->now_ns(), end_ns);
      timer->start(kMillisecond);
      loop->run();
    }
  }

  Outcome run(const Transaction& transaction) {
    std::optional<Outcome> result;
    const auto call = etcd->run(transaction, [&](Outcome outcome) { result = outcome; });
    run_until([&] { return result.has_value(); });
    return result.value();
  }

  std::unique_ptr<net::AsioLoop> loop = net::AsioLoop::make();
  ScriptedMember first{*loop};
  ScriptedMember second{*loop};
  std::unique_ptr<Coordinator> etcd;
};

TEST_F(EtcdTest, KeepsItsConnectionAndPassesOverAMemberThatRefusesIt) {
  use({first.address(), second.address()});
  first.stop_listening();
  second.script = {kListing, kListing};
  for (int i = 0; i < 2; ++i) {
    Outcome outcome = run(kWrite);
    EXPECT_EQ(outcome.kind, Outcome::Kind::kApplied) << outcome.error;
    EXPECT_EQ(outcome.listing.revision, 9);
    EXPECT_EQ(outcome.listing.entries["plan"].value, "ab");
    EXPECT_EQ(outcome.listing.entries["plan"].revision, 4);
  }
  EXPECT_EQ(second.connections.size(), 1u);
}

TEST_F(EtcdTest, SendsAgainOnlyWhatCannotHaveHadAnEffect) {
  use({first.address(), second.address()});
  first.script = {kHangUp, kListing};
  const Outcome write = run(kWrite);
  EXPECT_EQ(write.kind, Outcome::Kind::kUnknown);
  EXPECT_EQ(write.error, "etcd at " + first.address().text() + ": it closed the connection");
  EXPECT_TRUE(second.requests.empty());

  second.script = {response(503, R"({"message":"etcdserver: no leader"})")};
  EXPECT_EQ(run({}).kind, Outcome::Kind::kApplied);
  EXPECT_EQ(second.requests.size(), 1u);
}

TEST_F(EtcdTest, ASilentMemberCostsOneDeadlineAndLosesTheWatch) {
  use({first.address(), second.address()});
  first.script = {kWatching};
  second.script = {kWatching, kListing};
  int changes = 0;
  const auto watch = etcd->watch([&] { ++changes; });
  run_until([&] { return changes == 1; });

  const int64_t start_ns = loop->now_ns();
  std::optional<Outcome> early;
  const auto call = etcd->run(kWrite, [&](Outcome outcome) { early = outcome; });
  run_until([&] { return loop->now_ns() > start_ns + kEtcdDeadlineNs / 2; });
  EXPECT_EQ(run(kWrite).kind, Outcome::Kind::kUnknown);
  EXPECT_GE(loop->now_ns() - start_ns, kEtcdDeadlineNs);
  EXPECT_EQ(early.value().kind, Outcome::Kind::kUnknown);
  run_until([&] { return changes == 2; });
  EXPECT_EQ(run(kWrite).kind, Outcome::Kind::kApplied);
  EXPECT_EQ(second.requests.size(), 2u);
}

TEST_F(EtcdTest, AWatchOutlastsAnyLengthAndStartsOverWhenItIsCancelled) {
  use({first.address()});
  first.script = {kWatching, kWatching};
  int changes = 0;
  auto watch = etcd->watch([&] { ++changes; });
  const std::string event = R"({"result":{}})" + std::string(1 << 20, ' ') + "\n";
  for (int sent = 0; sent < 17; ++sent) {
    run_until([&] { return changes == sent + 1; });
    first.connections.back().send(chunk(event.substr(0, 5)) + chunk(event.substr(5)));
  }
  run_until([&] { return changes == 18; });
  EXPECT_EQ(first.requests.size(), 1u);
  first.connections.back().send(chunk("{\"result\":{\"canceled\":true}}\n"));
  run_until([&] { return changes == 19; });
  EXPECT_EQ(first.requests.size(), 2u);
}

TEST_F(EtcdTest, LogsInAgainOnceWhenItsTokenIsTurnedAway) {
  use({first.address()}, "stele");
  const std::string expired = response(401, R"({"message":"etcdserver: invalid auth token"})");
  first.script = {response(200, R"({"token":"one"})"),   kListing, expired,
                  response(200, R"({"token":"two"})"),   kListing, expired,
                  response(200, R"({"token":"three"})"), expired};
  EXPECT_EQ(run(kWrite).kind, Outcome::Kind::kApplied);
  EXPECT_EQ(run(kWrite).kind, Outcome::Kind::kApplied);
  EXPECT_NE(first.requests.back().find("Authorization: two\r\n"), std::string::npos);
  EXPECT_TRUE(run(kWrite).error.ends_with("invalid auth token"));
  EXPECT_EQ(first.requests.size(), 8u);
}

TEST_F(EtcdTest, BoundsItsConnectionsAndForgetsWhatIsCancelled) {
  use({first.address()});
  first.script.assign(20, kListing);
  std::vector<std::unique_ptr<net::Operation>> calls(20);
  size_t applied = 0;
  for (auto& call : calls) {
    call = etcd->run({}, [&](const Outcome& outcome) {
      applied += outcome.kind == Outcome::Kind::kApplied ? 1 : 0;
      call.reset();
    });
  }
  calls[1].reset();
  calls[10].reset();
  run_until([&] { return std::count(calls.begin(), calls.end(), nullptr) == 20; });
  EXPECT_EQ(applied, 18u);
  EXPECT_LE(first.connections.size(), 5u);
}

TEST_F(EtcdTest, TakesNoOtherAnswerForEtcds) {
  use({first.address()});
  first.script = {kListing};
  ASSERT_EQ(run(kWrite).kind, Outcome::Kind::kApplied);
  const auto changed = [](std::string_view old, std::string_view text) {
    return std::string(kListing).replace(kListing.find(old), old.size(), text);
  };
  for (const auto& [answer, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"-ERR unknown command\r\n\r\n", "is not one of etcd's"},
           {response(200, "<html>"), "is not one of etcd's"},
           {response(200, R"({"header":{"revision":"9"},"responses":[]})"), "is not one of etcd's"},
           {changed("YWI=", "Y*I="), "is not one of etcd's"},
           {changed(R"("9")", "[9]"), "is not one of etcd's"},
           {changed(R"("7")", R"("8")"), "belongs to another etcd cluster"},
           {response(404, "not\x1b found\nmore"), "HTTP status 404: not? found"},
           {"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n", "body limit exceeded"}}) {
    first.script = {answer};
    const Outcome outcome = run(kWrite);
    EXPECT_EQ(outcome.kind, Outcome::Kind::kUnknown) << answer;
    EXPECT_NE(outcome.error.find(complaint), std::string::npos) << outcome.error;
  }
}

}  // namespace
}  // namespace stele::cluster
