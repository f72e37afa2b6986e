#include "common/protocol/messages.h"

#include <gtest/gtest.h>

#include "common/protocol/topology.h"

#include <functional>

#include "common/protocol/record.h"

namespace stele::protocol {
namespace {

Greeting small_server() {
  return {.slots = parse_slots("0-9,12").value_or(SlotSet()),
          .lease_ms = 50,
          .arena_bytes = 4096,
          .slab_bytes = 1024,
          .fabrics = {"local", "srd"}};
}

// Whether a grant for a 3-byte key, sound but for `change`, survives the trip.
bool grant_accepted(const std::function<void(Grant&)>& change) {
  Grant grant{{{1024, kRecordHeaderBytes + 3, 0}, 77, 0, kNoTtl, 1029, 2},
              {{2048, 1024, 0}, {3072, 5, 0}}};
  change(grant);
  resp::Output output;
  begin_fetched_string(output, &grant);
  const std::string reply = output.take_string() + "$-1\r\n";
  resp::ReplyReader reader(reply);
  const std::optional<Fetched> fetched = parse_fetched(reader);
  Grant parsed;
  return fetched && parse_grant(fetched->grant, 3, small_server(), parsed);
}

TEST(MessagesTest, AGrantMustLieWithinTheArenaAndAddUp) {
  EXPECT_TRUE(grant_accepted([](Grant&) {}));
  EXPECT_FALSE(grant_accepted([](Grant& g) { g.descriptor.head.offset = 4096; }));
  EXPECT_FALSE(grant_accepted([](Grant& g) { g.descriptor.head.offset = UINT64_MAX - 7; }));
  EXPECT_FALSE(grant_accepted([](Grant& g) { g.descriptor.head.offset = 1028; }));
  EXPECT_FALSE(grant_accepted([](Grant& g) { g.descriptor.head.bytes += 1; }));
  EXPECT_FALSE(grant_accepted([](Grant& g) { g.extents[0].offset += 8; }));
  EXPECT_FALSE(grant_accepted([](Grant& g) { g.descriptor.value_bytes -= 1; }));
  EXPECT_FALSE(grant_accepted([](Grant& g) { g.descriptor.extent_count = 1; }));
  EXPECT_FALSE(grant_accepted([](Grant& g) { g.descriptor.stamp = kDeadStamp; }));
}

TEST(MessagesTest, AnotherVersionsGreetingStillGivesItsSlots) {
  const Greeting greeting =
      parse_greeting("*3\r\n:2\r\n$3\r\n5-6\r\n+new\r\n").value_or(Greeting{});
  EXPECT_EQ(greeting.version, 2);
  EXPECT_EQ(format_slots(greeting.slots), "5-6");
}

TEST(MessagesTest, AGreetingSurvivesTheTrip) {
  resp::Output output;
  write_greeting(output, small_server());
  const Greeting greeting = parse_greeting(output.take_string()).value_or(Greeting{});
  EXPECT_EQ(format_slots(greeting.slots), "0-9,12");
  EXPECT_EQ(greeting.arena_bytes, 4096);
  EXPECT_EQ(greeting.fabrics, small_server().fabrics);
}

TEST(MessagesTest, ASparesGreetingHasNoSlotsButTheMap) {
  const Topology topology{"id", 7, {{3, SlotSet().set(), {{"a", 1, 0}, {"b", 0, 2}}}, {}}};
  Greeting spare = small_server();
  spare.slots = {};
  spare.topology = format_topology(topology);
  resp::Output output;
  write_greeting(output, spare);
  const Greeting greeting = parse_greeting(output.take_string()).value_or(small_server());
  EXPECT_TRUE(greeting.slots.none());
  EXPECT_EQ(parse_topology(greeting.topology), topology);
}

TEST(MessagesTest, AGreetingNamesCapabilitiesOrHasTheBaseline) {
  const auto capabilities = [](int elements, const std::string& rest) {
    const std::string start = "\r\n:1\r\n$1\r\n0\r\n:100\r\n:4096\r\n:1024\r\n*0\r\n";
    return parse_greeting("*" + std::to_string(elements) + start + rest).value().capabilities;
  };
  EXPECT_EQ(capabilities(6, ""), Capabilities::baseline());
  EXPECT_EQ(capabilities(7, "$0\r\n\r\n"), Capabilities());
  EXPECT_EQ(capabilities(8, "$20\r\nlater,follow,,follow\r\n:9\r\n"),
            Capabilities{Capability::kFollow});
  EXPECT_EQ(Capabilities::parse(Capabilities::all().format()), Capabilities::all());
}

TEST(MessagesTest, WhatALaterServerAddsToAFetchIsPassedOver) {
  resp::ReplyReader reader(":7\r\n*3\r\n$0\r\n\r\n$1\r\nv\r\n*1\r\n:1\r\n:0\r\n");
  EXPECT_EQ(parse_fetched(reader).value().kind, Fetched::Kind::kAskPlainly);
  EXPECT_EQ(parse_fetched(reader).value().value, "v");
  EXPECT_EQ(parse_fetched(reader).value().kind, Fetched::Kind::kMissing);
}

TEST(MessagesTest, ASampleIsBounded) {
  HitSample sample;
  const std::string key(300, 'k');
  size_t added = 0;
  while (sample.add(15, key)) ++added;
  EXPECT_LE(sample.bytes().size(), kMaxSampleBytes);
  for (std::string_view bytes = sample.bytes(); const auto hit = HitSample::take(bytes); --added) {
    ASSERT_EQ(hit->db, 15);
    ASSERT_EQ(hit->key, key);
  }
  EXPECT_EQ(added, 0);
}

TEST(SlotsTest, APatternHasASlotOnlyIfNoWildcardCanChangeIt) {
  for (const char* pattern : {"{foo}*", "a:{foo}:?[xy]", "foo", "{foo}{*}"}) {
    EXPECT_EQ(slot_of_pattern(pattern), slot_of("foo")) << pattern;
  }
  for (const char* pattern :
       {"*", "foo*", "*{foo}", "?{foo}", "{fo?}", "{foo*", "{}{foo}*", "\\{foo}*"}) {
    EXPECT_FALSE(slot_of_pattern(pattern)) << pattern;
  }
}

TEST(SlotsTest, KeysLandWhereRedisClusterPutsThem) {
  EXPECT_EQ(slot_of("123456789"), 0x31c3);
  EXPECT_EQ(slot_of("foo"), 12182);
  EXPECT_EQ(slot_of("a{foo}b{bar}"), slot_of("foo"));
  EXPECT_EQ(slot_of("a{{foo}}"), slot_of("{foo"));
  EXPECT_NE(slot_of("a{}{foo}"), slot_of("foo"));
  for (const char* text : {"", "5-", "9-3", "16384", "1,,2", "-1"}) {
    EXPECT_FALSE(parse_slots(text)) << text;
  }
}

}  // namespace
}  // namespace stele::protocol
