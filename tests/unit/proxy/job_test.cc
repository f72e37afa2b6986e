#include "proxy/forward/job.h"

#include <gtest/gtest.h>

#include "common/resp/reply_parser.h"
#include "tests/unit/proxy/requests.h"

namespace stele::proxy {
namespace {

// The slots of b, c, d and a are 3300, 7365, 11298 and 15495.
class JobTest : public testing::Test {
 protected:
  JobTest() { move_to({"0-8191", "8192-16383"}); }

  void move_to(std::initializer_list<std::string_view> ranges) {
    topology_.shards.resize(ranges.size(), {.epoch = 1, .servers = {{"host", 1}}});
    auto shard = topology_.shards.begin();
    for (const std::string_view range : ranges)
      shard++->slots = protocol::parse_slots(range).value_or(protocol::SlotSet());
    publish();
  }
  void fail_over(size_t shard) {
    ++topology_.shards[shard].epoch;
    publish();
  }
  void publish() {
    ++topology_.version;
    map_.take(topology_);
    slots_.assign(topology_);
  }

  // Plans the job, and gives each part that is due as "shard: request;".
  std::string sent() {
    job_->plan(map_, slots_);
    std::string text;
    for (Job::Part& part : job_->parts()) {
      if (!part.due()) continue;
      text += std::to_string(part.placement.shard) + ": " + text_of(part.request) + ";";
      part.begin_attempt().unanswered = 1;
    }
    return text;
  }
  // An empty reply stands for a redirection.
  void answer(std::initializer_list<std::string_view> replies) {
    const auto* reply = replies.begin();
    for (Job::Part& part : job_->parts()) {
      if (!part.attempt->in_flight()) continue;
      part.attempt->buffer.append(*reply);
      if (reply++->empty()) {
        part.attempt->carrier = Exchange::Carrier::kNoneSinceRedirection;
      } else {
        part.attempt->unanswered = 0;
      }
    }
  }
  std::string reply() {
    if (!job_->done()) return "not done";
    resp::Output output;
    job_->write_reply(output);
    return output.take_string();
  }
  void broadcast(const std::string& text) {
    const ParsedRequest request(kept(text));
    job_ = Job::broadcast(*request, merger_for(request->command->routing.merge, request->args));
  }
  // One step, to which the server answers with `own_cursor`. Gives what was sent.
  std::string scan(uint64_t& cursor, char own_cursor) {
    job_ = Job::scan(*ParsedRequest(kept("SCAN " + std::to_string(cursor))), cursor);
    const std::string request = sent();
    answer({std::string("*2\r\n$1\r\n") + own_cursor + "\r\n*0\r\n"});
    const std::string bytes = reply();
    resp::ReplyReader reader(bytes);
    reader.array();
    cursor = std::stoull(std::string(reader.bulk().value_or("")));
    return request;
  }

  protocol::Topology topology_{.cluster_id = "one"};
  ClusterMap map_;
  protocol::SlotMap slots_{1};
  std::unique_ptr<Job> job_;
};

TEST_F(JobTest, KeysThatPartAgainAndAgainKeepTheirOrder) {
  job_ = Job::resend(kept("MGET a b d c"), 0, true);
  EXPECT_EQ(sent(), "0: MGET b c;1: MGET a d;");
  answer({"", "*2\r\n+a\r\n+d\r\n"});
  move_to({"0-4000", "8192-16383", "4001-8191"});
  EXPECT_EQ(sent(), "0: MGET b;2: MGET c;");
  answer({"*1\r\n+b\r\n", "*1\r\n+c\r\n"});
  EXPECT_EQ(reply(), "*4\r\n+a\r\n+b\r\n+d\r\n+c\r\n");
}

TEST_F(JobTest, ACommandThatCannotBeSplitFailsOnceItsKeysHaveParted) {
  job_ = Job::resend(kept("RENAME a b"), 0, true);
  EXPECT_EQ(sent(), "");
  EXPECT_TRUE(reply().starts_with("-CROSSSLOT"));
  job_ = Job::resend(kept("MSET a 1 b"), 0, true);
  EXPECT_EQ(sent(), "");
  EXPECT_TRUE(reply().starts_with("-ERR wrong number"));
}

TEST_F(JobTest, AFailoverResendsOnlyThatPartOfABroadcast) {
  broadcast("FLUSHALL");
  EXPECT_EQ(sent(), "0: FLUSHALL;1: FLUSHALL;");
  answer({"+OK\r\n", ""});
  fail_over(1);
  EXPECT_EQ(sent(), "1: FLUSHALL;");
  answer({"+OK\r\n"});
  EXPECT_EQ(reply(), "+OK\r\n");
}

TEST_F(JobTest, AMoveFailsAWriteOnlyIfItHasRunSomewhere) {
  broadcast("FLUSHALL");
  sent();
  answer({"", ""});
  move_to({"0-9000", "9001-16383"});
  EXPECT_EQ(sent(), "0: FLUSHALL;1: FLUSHALL;");
  answer({"+OK\r\n", ""});
  move_to({"0-16383", ""});
  EXPECT_EQ(sent(), "");
  EXPECT_TRUE(reply().starts_with("-TRYAGAIN"));
}

TEST_F(JobTest, AMoveStartsAReadOver) {
  broadcast("DBSIZE");
  sent();
  answer({":5\r\n", ""});
  move_to({"0-8191", "", "8192-16383"});
  EXPECT_EQ(sent(), "0: DBSIZE;2: DBSIZE;");
  answer({":6\r\n", ":1\r\n"});
  EXPECT_EQ(reply(), ":7\r\n");
}

TEST_F(JobTest, ACommandAboutNoKeysGoesOnToTheShardsThatLackIt) {
  broadcast("ACL SETUSER u");
  sent();
  answer({"+OK\r\n", ""});
  move_to({"0-8191", "8192-9000", "9001-16383"});
  EXPECT_EQ(sent(), "1: ACL SETUSER u;2: ACL SETUSER u;");
}

TEST_F(JobTest, AScanStartsAShardOverAfterAFailoverAndAllOverAfterAMove) {
  move_to({"0-8191", "", "8192-16383"});
  uint64_t cursor = 0;
  EXPECT_EQ(scan(cursor, '5'), "0: SCAN 0;");
  fail_over(2);
  EXPECT_EQ(scan(cursor, '0'), "0: SCAN 5;");
  EXPECT_EQ(scan(cursor, '7'), "2: SCAN 0;");
  fail_over(2);
  EXPECT_EQ(scan(cursor, '3'), "2: SCAN 0;");
  EXPECT_EQ(scan(cursor, '4'), "2: SCAN 3;");
  move_to({"0-8000", "", "8001-16383"});
  EXPECT_EQ(scan(cursor, '0'), "0: SCAN 0;");
  EXPECT_EQ(scan(cursor, '0'), "2: SCAN 0;");
  EXPECT_EQ(cursor, 0);
}

TEST_F(JobTest, TheMapCountsOnlyChangesThatMatterToCommands) {
  const auto counts = [this] {
    return std::array{map_.moves(), map_.successions(), map_.changes()};
  };
  using Counts = std::array<uint64_t, 3>;
  topology_.shards[0].servers.push_back({"replica", 2});
  move_to({"0-8191", "8192-16383", ""});
  EXPECT_EQ(counts(), (Counts{1, 1, 1}));
  move_to({"0-9000", "9001-16383", ""});
  EXPECT_EQ(counts(), (Counts{2, 1, 2}));
  fail_over(0);
  EXPECT_EQ(counts(), (Counts{2, 2, 3}));
  move_to({"0-9000", "9001-16000", "16001-16383"});
  EXPECT_EQ(counts(), (Counts{3, 3, 4}));
  EXPECT_FALSE(map_.precedes(topology_));
  topology_.cluster_id = "another";
  publish();
  EXPECT_EQ(counts(), (Counts{4, 4, 5}));
}

}  // namespace
}  // namespace stele::proxy
