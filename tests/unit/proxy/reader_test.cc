#include "proxy/reader/reader.h"

#include "tests/unit/proxy/scripted_server.h"

namespace stele::proxy {
namespace {

using Groups = std::vector<std::vector<std::string_view>>;

class ReaderTest : public testing::Test, public ReadBatch::Owner {
 protected:
  ReaderTest() {
    server_.set("a", "1");
    server_.set("b", "2");
    server_.open_session();
  }

  void start(const Groups& groups) {
    batch_.reset();
    batch_ = reader_.batch(0, *this);
    for (const auto& keys : groups) {
      batch_->add(keys, Need::kString, nullptr);
      batch_->end_group();
    }
    batch_->start(loop_.now_ns());
    loop_.poll();
  }
  void warm(const std::vector<std::string_view>& keys) {
    start({keys});
    server_.answer_fetch();
    ASSERT_TRUE(batch_->done());
  }

  // One word for each key: its answer, then why the server was or must be asked.
  Words results() {
    Words words;
    for (size_t key = 0; batch_->done() && key < batch_->keys(); ++key) {
      const ReadResult result = batch_->result(key);
      std::string word(result.value.data(), result.value.size());
      if (result.kind == ReadResult::Kind::kMissing) word = "(missing)";
      if (result.kind == ReadResult::Kind::kOtherType) word = "(other)";
      if (result.kind == ReadResult::Kind::kAskServer) word = "(ask)";
      if (result.fallback != Fallback::kNone) {
        word.append(":").append(kFallbackNames[static_cast<size_t>(result.fallback)]);
      }
      words.push_back(word);
    }
    return words;
  }

  void on_done(ReadBatch& /*batch*/) override { ++times_done_; }

  ManualLoop loop_;
  ScriptedServer server_{loop_};
  const Config config_{.descriptor_cache_bytes = 1 << 16};
  Reader reader_{loop_, config_, /*thread=*/1, server_.endpoints(), nullptr};
  Reader::Batch batch_;
  int times_done_ = 0;
};

TEST_F(ReaderTest, FetchesOnceAndThenReadsOneSided) {
  start({{"a"}, {"nope", "b"}});
  EXPECT_EQ(server_.answer_fetch(), (Words{"a", "nope", "b"}));
  EXPECT_EQ(results(), (Words{"1:no_descriptor", "(missing):no_descriptor", "2:no_descriptor"}));
  EXPECT_EQ(reader_.fetch_counts().hits, 2);
  EXPECT_EQ(reader_.fetch_counts().misses, 1);

  start({{"b"}, {"a", "a"}});
  EXPECT_EQ(results(), (Words{"2", "1", "1"}));
  EXPECT_EQ(server_.take_request(), Words{});
  EXPECT_EQ(times_done_, 2);
}

TEST_F(ReaderTest, KnownGroupsDoNotWaitForAFetch) {
  warm({"a"});
  start({{"a"}, {"b"}, {"a"}});
  EXPECT_EQ(results(), Words{"1"});
  EXPECT_EQ(batch_->groups(), 1);
}

TEST_F(ReaderTest, ReadsRecordsOnlyAfterTheFetchOfTheirGroup) {
  warm({"a"});
  server_.bytes_read = 0;
  start({{"a", "b"}});
  EXPECT_EQ(server_.bytes_read, 0);
  EXPECT_EQ(server_.answer_fetch(), Words{"b"});
  EXPECT_EQ(results(), (Words{"1", "2:no_descriptor"}));
}

TEST_F(ReaderTest, AChangedKeyIsFetchedAgain) {
  warm({"a"});
  server_.set("a", "3");
  start({{"a"}});
  EXPECT_EQ(server_.answer_fetch(), Words{"a"});
  EXPECT_EQ(results(), Words{"3:stamp"});
}

TEST_F(ReaderTest, NothingThatWasReadAfterAChangedKeyIsGiven) {
  warm({"a", "b"});
  server_.set("b", "3");
  start({{"a"}, {"b"}, {"a"}});
  EXPECT_EQ(results(), Words{"1"});
}

TEST_F(ReaderTest, NeverGivesAValueThatFailsItsChecksum) {
  server_.set("large", std::string(protocol::kLargeValueBytes, 'v'));
  server_.value("large").back() = 'x';
  start({{"large"}, {"a"}});
  for (int attempt = 0; attempt < 3; ++attempt) server_.answer_fetch();
  EXPECT_EQ(results(), Words{"(ask):checksum"});
}

TEST_F(ReaderTest, RefusesAReadThatCompletesAfterTheLease) {
  warm({"a"});
  loop_.skip(ScriptedServer::kLeaseNs - kMillisecond);
  server_.holds_reads = true;
  start({{"a"}});
  EXPECT_FALSE(batch_->done());
  loop_.skip(kMillisecond);
  server_.holds_reads = false;
  loop_.poll();
  EXPECT_EQ(results(), Words{"(ask):lease"});
  EXPECT_EQ(reader_.obstacle("a", Need::kString, loop_.now_ns()), Fallback::kLease);
}

TEST_F(ReaderTest, ATimeoutLeavesEveryGroupToTheServer) {
  warm({"a", "b"});
  server_.holds_reads = true;
  start({{"a"}, {"b"}});
  loop_.skip(static_cast<int64_t>(config_.read_timeout_ms) * kMillisecond);
  loop_.poll();
  EXPECT_EQ(results(), (Words{"(ask):read_timeout", "(ask):read_timeout"}));
}

TEST_F(ReaderTest, AGroupIsAnsweredWholeOrNotAtAll) {
  server_.absent_kind = protocol::Fetched::Kind::kOtherType;
  warm({"list"});
  EXPECT_EQ(results(), Words{"(other):no_descriptor"});

  server_.absent_kind = protocol::Fetched::Kind::kAskPlainly;
  start({{"a"}, {"b", "busy"}, {"a"}});
  server_.answer_fetch();
  EXPECT_EQ(results(), (Words{"1:no_descriptor", "(ask):no_descriptor", "(ask):no_descriptor"}));
}

TEST_F(ReaderTest, AFetchEndsWithItsSession) {
  start({{"a"}});
  server_.wire().hung_up = true;
  loop_.poll();
  EXPECT_EQ(results(), Words{"(ask):lease"});
}

TEST_F(ReaderTest, ADroppedBatchIsNotReusedUntilItEndsAndTellsNobody) {
  start({{"a"}});
  const ReadBatch* dropped = batch_.get();
  start({{"b"}});
  EXPECT_NE(batch_.get(), dropped);
  EXPECT_EQ(server_.answer_fetch(), Words{"a"});
  EXPECT_EQ(times_done_, 0);
  EXPECT_EQ(reader_.batch(0, *this).get(), dropped);
  server_.answer_fetch();
  EXPECT_EQ(results(), Words{"2:no_descriptor"});
}

TEST_F(ReaderTest, AHotLargeValueCostsOnlyAReadOfItsStamp) {
  const std::string value(protocol::kLargeValueBytes, 'v');
  server_.set("large", value);
  warm({"large"});
  start({{"large"}});
  server_.bytes_read = 0;
  start({{"large"}});
  EXPECT_EQ(results(), Words{value});
  EXPECT_TRUE(batch_->result(0).from_near_cache);
  EXPECT_EQ(server_.bytes_read, protocol::kStampBytes);

  server_.set("large", "short");
  start({{"large"}});
  server_.expect("FOLLOW");
  server_.answer_fetch();
  EXPECT_EQ(results(), Words{"short:stamp"});
  EXPECT_EQ(reader_.near_cache_bytes(), 0);
}

}  // namespace
}  // namespace stele::proxy
