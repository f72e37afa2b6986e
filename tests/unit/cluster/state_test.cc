#include "common/cluster/state.h"

#include <gtest/gtest.h>

namespace stele::cluster {
namespace {

// As the first release wrote them. These texts must never be edited.
Listing format_one() {
  return {
      20,
      {{"config",
        {R"({"cluster_id":"c1","copies":3,"failover_ms":500,"format":1,"secret":"hush"})", 5}},
       {"plan",
        {R"({"drains":[{"name":"b","process":"pb"}],"format":1,"shards":[)"
         R"({"hand_over_epoch":4,"servers":["a","b"],"slots":"0-99,200-16383"},)"
         R"({"hand_over_epoch":0,"servers":[],"slots":"100-199"}]})",
         19}},
       {"servers/a",
        {R"({"format":1,"host":"10.0.0.1","host_id":"ha","port":6380,"process":"pa","tls_port":0})",
         2}},
       {"servers/b",
        {R"({"format":1,"host":"::1","host_id":"hb","port":0,"process":"pb","tls_port":6390})", 9}},
       {"shards/0",
        {R"({"epoch":4,"format":1,"handed_over":true,"members":[)"
         R"({"host":"10.0.0.1","host_id":"ha","id":2,"name":"a","port":6380,"tls_port":0},)"
         R"({"host":"::1","host_id":"hb","id":3,"name":"b","port":0,"tls_port":6390}],)"
         R"("slots":"0-16383"})",
         17}},
       {"shards/1",
        {R"({"epoch":0,"format":1,"handed_over":false,"members":[],"slots":""})", 18}}}};
}

State state_of(const Listing& listing) {
  State state;
  state.update(listing);
  return state;
}

// The next listing, in which `key` has `text` in place of `old`.
Listing edited(const std::string& key, std::string_view old, std::string_view text) {
  Listing listing = format_one();
  Listing::Entry& entry = listing.entries[key];
  entry.value.replace(entry.value.find(old), old.size(), text);
  entry.revision = ++listing.revision;
  return listing;
}

std::string error_of(const Listing& listing) {
  State state = state_of(format_one());
  try {
    state.update(listing);
    return "";
  } catch (const RecordError& error) {
    EXPECT_EQ(state.revision, 20);
    EXPECT_EQ(state.topology(), state_of(format_one()).topology());
    return error.what();
  }
}

TEST(State, ReadsFormatOne) {
  const State state = state_of(format_one());
  EXPECT_EQ(state.revision, 20);
  EXPECT_TRUE(state.created());
  EXPECT_EQ(state.parameters.cluster_id, "c1");
  EXPECT_EQ(state.parameters.secret, "hush");
  EXPECT_EQ(state.parameters.copies, 3u);
  EXPECT_EQ(state.parameters.failover_ms, 500);
  EXPECT_EQ(*state.server("a"), (Registration{"ha", {"10.0.0.1", 6380, 0}, "pa"}));
  EXPECT_EQ(state.server("b")->revision, 9);

  ASSERT_EQ(state.shards.size(), 2u);
  const std::vector<Member> members = {{"a", 2, "ha", {"10.0.0.1", 6380, 0}},
                                       {"b", 3, "hb", {"::1", 0, 6390}}};
  EXPECT_EQ(state.shards[0].members, members);
  EXPECT_EQ(state.shards[0].epoch, 4);
  EXPECT_TRUE(state.shards[0].handed_over);
  EXPECT_TRUE(state.shards[0].slots.all());
  EXPECT_TRUE(state.shards[1].slots.none());
  EXPECT_EQ(state.topology().version, 18);

  ASSERT_EQ(state.plan.shards.size(), 2u);
  EXPECT_EQ(state.plan.shards[0].servers, (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(state.plan.shards[0].hand_over_epoch, 4);
  EXPECT_EQ(state.plan.shards[1].slots.count(), 100u);
  EXPECT_TRUE(state.drains("b"));
  EXPECT_FALSE(state.drains("a"));
  EXPECT_FALSE(state.is_dead(members[0]));
  EXPECT_TRUE(state.is_dead(members[1]));
}

TEST(State, WritesWhatItReads) {
  Listing listing = format_one();
  const State state = state_of(listing);
  EXPECT_EQ(encode(state.parameters), listing.entries["config"].value);
  EXPECT_EQ(encode(state.plan), listing.entries["plan"].value);
  EXPECT_EQ(encode(*state.server("b")), listing.entries["servers/b"].value);
  EXPECT_EQ(encode(state.shards[0]), listing.entries["shards/0"].value);
  EXPECT_EQ(encode(state.shards[1]), listing.entries["shards/1"].value);
}

TEST(State, OrdersShardsByNumber) {
  Listing listing = format_one();
  Plan plan;
  for (size_t shard = 0; shard < protocol::kMaxShards; ++shard) {
    listing.entries[shard_key(shard)] = {encode(ShardRecord{static_cast<int64_t>(shard)}), 20};
    plan.shards.emplace_back();
  }
  listing.entries["plan"] = {encode(plan), 20};
  const State state = state_of(listing);
  ASSERT_EQ(state.shards.size(), protocol::kMaxShards);
  for (int64_t shard = 0; shard < std::ssize(state.shards); ++shard) {
    EXPECT_EQ(state.shards[shard].epoch, shard);
  }
}

TEST(State, TakesOnlyLaterListingsAndParsesOnlyChanges) {
  State state = state_of(format_one());
  state.update({20, {}});
  EXPECT_TRUE(state.created());

  Listing listing = edited("shards/0", R"("epoch":4)", R"("epoch":5)");
  listing.entries["config"].value = "not looked at";
  listing.entries.erase("servers/a");
  state.update(listing);
  EXPECT_EQ(state.shards[0].epoch, 5);
  EXPECT_EQ(state.shards[0].revision, 21);
  EXPECT_EQ(state.parameters.secret, "hush");
  EXPECT_EQ(state.server("a"), nullptr);

  state.update({22, {}});
  EXPECT_FALSE(state.created());
  EXPECT_TRUE(state.shards.empty());
}

TEST(State, IgnoresUnknownFieldsAndKeys) {
  EXPECT_EQ(error_of(edited("shards/0", R"("id":2)", R"("id":2,"zone":{"a":[1]})")), "");
  EXPECT_EQ(error_of(edited("later", "", "anything")), "");
}

TEST(State, NamesAFormatThatIsTooNew) {
  EXPECT_EQ(error_of(edited("plan", R"("format":1)", R"("format":2)")),
            "etcd's key 'plan' is in format 2, and this program reads formats up to 1; upgrade it");
}

TEST(State, NamesWhatIsDamaged) {
  struct Case {
    const char* key;
    const char* old;
    const char* text;
    const char* complaint;
  };
  for (const auto& [key, old, text, complaint] : std::initializer_list<Case>{
           {"config", "{", "", "holds no JSON object"},
           {"config", R"("format":1,)", "", "lacks 'format'"},
           {"config", R"("copies":3)", R"("copies":0)", "'copies' must be an integer from 1 to 5"},
           {"config", R"("copies":3)", R"("copies":"3")", "'copies' must be"},
           {"config", "500", "500.5", "'failover_ms' must be"},
           {"config", "500", "1e999", "holds no JSON object"},
           {"config", "hush", "", "'secret' must be a text that is not empty"},
           {"servers/a", "6380", "65536", "'port' must be"},
           {"servers/a", "10.0.0.1", R"(a\r\nb)", "'host' must be a text"},
           {"servers/a b", "", "{}", "is not a server's name"},
           {"shards/0", R"("epoch":4)", R"("epoch":18446744073709551615)", "'epoch' must be"},
           {"shards/0", R"("id":3)", R"("id":2)", "no id twice"},
           {"shards/0", "true", "1", "'handed_over' must be true or false"},
           {"shards/0", "16383", "16384", "'slots' must be"},
           {"shards/1", "[]", "[7]", "lacks 'id'"},
           {"shards/1", "[]", "null", "'members' must be a list"},
           {"shards/1", R"("slots":"")", R"("slots":"7")", "another shard has too"},
           {"shards/01", "", "{}", "names no shard"},
           {"shards/100", "", "{}", "names no shard"},
           {"plan", "100-199", "99-199", "in one shard each"},
       }) {
    const std::string error = error_of(edited(key, old, text));
    EXPECT_TRUE(error.starts_with("etcd's key '" + std::string(key) + "' ")) << error;
    EXPECT_NE(error.find(complaint), std::string::npos) << error;
  }
}

TEST(State, NamesAKeyThatWasRemovedByHand) {
  for (const std::string key : {"config", "plan", "shards/0", "shards/1"}) {
    Listing listing = format_one();
    ++listing.revision;
    listing.entries.erase(key);
    EXPECT_EQ(error_of(listing), "etcd's key '" + key + "' is missing");
  }
}

}  // namespace
}  // namespace stele::cluster
