#include <gtest/gtest.h>

#include <map>
#include <set>

#include "server/types/hash.h"
#include "server/types/set.h"

namespace stele::server {
namespace {

std::vector<std::string> names_in_order(const Hash& hash) {
  std::vector<std::string> names;
  scan_all(hash, [&](Field field) { names.emplace_back(field.name); });
  return names;
}

std::vector<std::string> members_in_order(const Set& set) {
  std::vector<std::string> members;
  scan_all(set, [&](std::string_view member) { members.emplace_back(member); });
  return members;
}

TEST(Hash, AgreesWithAMapInEitherForm) {
  Random random(1);
  for (const uint64_t names : {20, 2000}) {
    Hash hash;
    std::map<std::string, std::string> model;
    for (int step = 0; step < 4000; ++step) {
      const std::string name = std::to_string(random.below(names));
      if (random.below(3) == 0) {
        ASSERT_EQ(hash.erase(name), model.erase(name) == 1);
        ASSERT_FALSE(hash.find(name));
      } else {
        const std::string value(random.below(65), static_cast<char>(step));
        ASSERT_EQ(hash.set(name, value), model.insert_or_assign(name, value).second);
        const Field pick = hash.random(random);
        ASSERT_EQ(model.at(std::string(pick.name)), pick.value);
      }
      ASSERT_EQ(hash.size(), model.size());
    }
    EXPECT_EQ(hash.packed(), names == 20);
    const Hash twin = hash;
    for (const auto& [name, value] : model) {
      ASSERT_TRUE(hash.erase(name));
      ASSERT_EQ(twin.find(name), value);
    }
    EXPECT_EQ(names_in_order(twin).size(), model.size());
    EXPECT_LT(hash.memory_bytes(), 512);
  }
}

TEST(Hash, KeepsTheOrderOfInsertionWhileSmall) {
  Hash hash;
  std::vector<std::string> names;
  for (size_t i = Hash::kMaxPackedFields; i > 0; --i) {
    hash.set(names.emplace_back(std::to_string(i)), "v");
  }
  hash.set("300", "a longer value");
  EXPECT_EQ(names_in_order(hash), names);
  EXPECT_EQ(hash.encoding(), "listpack");
  hash.set("one more", "v");
  EXPECT_EQ(hash.encoding(), "hashtable");
}

TEST(Hash, IsTheSameAfterBeingPackedAndUnpacked) {
  Random random(3);
  for (const size_t fields : {1, 30, 600, 3000}) {
    Hash hash;
    size_t text_bytes = 0;
    for (size_t i = 0; i < fields; ++i) {
      const std::string name = i == 0 ? "" : std::to_string(i);
      const std::string value(random.below(fields == 30 ? 200 : 6), '\0');
      hash.set(name, "replaced");
      hash.set(name, value);
      text_bytes += name.size() + value.size();
    }
    ASSERT_EQ(hash.text_bytes(), text_bytes);
    std::string scratch;
    const std::string_view payload = hash.payload(scratch);
    ASSERT_EQ(payload.size(), hash.payload_bytes());

    const protocol::PackedHash packed(payload);
    const Hash unpacked(payload);
    EXPECT_EQ(unpacked.encoding(), hash.encoding());
    EXPECT_EQ(unpacked.text_bytes(), text_bytes);
    ASSERT_EQ(packed.size(), fields);
    size_t position = 0;
    for (const std::string& name : names_in_order(hash)) {
      ASSERT_EQ(packed[position++].name, name);
      ASSERT_EQ(packed.find(name), hash.find(name));
      ASSERT_EQ(unpacked.find(name), hash.find(name));
      ASSERT_EQ(packed.find(name + "x"), std::nullopt);
    }
  }
}

TEST(Hash, CountsALongValueAndForgetsIt) {
  Hash hash;
  hash.set("f", std::string(100'000, 'x'));
  EXPECT_GT(hash.memory_bytes(), 100'000);
  hash.set("f", "x");
  EXPECT_LT(hash.memory_bytes(), 512);
}

TEST(Set, KeepsIntegersSorted) {
  Set set;
  for (const char* member : {"10", "-9223372036854775808", "9", "10"}) set.insert(member);
  EXPECT_EQ(members_in_order(set), (std::vector<std::string>{"-9223372036854775808", "9", "10"}));
  EXPECT_FALSE(set.contains("09"));
  EXPECT_EQ(set.encoding(), "intset");
  EXPECT_TRUE(set.insert("09"));
  EXPECT_EQ(set.encoding(), "hashtable");
  EXPECT_TRUE(set.contains("9"));
}

TEST(Set, AgreesWithASetInEveryForm) {
  Random random(1);
  for (const auto& [prefix, members] : {std::pair("", 300), {"", 2000}, {"m", 20}, {"m", 300}}) {
    Set set;
    std::set<std::string> model;
    for (int step = 0; step < 3000; ++step) {
      const std::string member = prefix + std::to_string(random.below(members));
      ASSERT_EQ(set.contains(member), model.contains(member));
      if (random.below(3) == 0) {
        ASSERT_EQ(set.erase(member), model.erase(member) == 1);
      } else {
        ASSERT_EQ(set.insert(member), model.insert(member).second);
        ASSERT_TRUE(model.contains(set.random(random)));
      }
    }
    const auto listed = members_in_order(static_cast<Set&>(*set.clone()));
    EXPECT_EQ(listed.size(), model.size());
    EXPECT_EQ(std::set(listed.begin(), listed.end()), model);
  }
}

}  // namespace
}  // namespace stele::server
