// The fake device must refuse what the hardware refuses, or the tests that run on it prove nothing.
#include <gtest/gtest.h>
#include <infiniband/efadv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <set>
#include <utility>

#include "tests/fake_efa/test/nic.h"
#include "tests/fake_efa/test/support.h"

namespace stele::fake_efa {
namespace {

// A reader whose memory is dots, and a target, full of Ts, that has admitted it.
struct Pair {
  explicit Pair(Variables reader_settings = {}, uint32_t completions = Nic::kDepth)
      : reader('.', reader_settings, {.completions = completions}),
        read(reader.whole_read(target.contact())) {
    target.add_handle(reader.contact().gid);
  }

  template <typename Change>
  uint32_t status_with(Change change) {
    TestRead changed = read;
    change(changed);
    return reader.status_of(changed);
  }

  // Posts a full queue of reads, and returns their ids in the order of completion.
  std::vector<uint64_t> completion_order() {
    std::vector<TestRead> reads(Nic::kDepth, read);
    for (size_t i = 0; i < reads.size(); ++i) reads[i].id = i;
    EXPECT_EQ(reader.post(reads), 0);
    std::vector<uint64_t> ids(reads.size());
    for (uint64_t& id : ids) id = reader.await().wr_id;
    return ids;
  }

  Nic target{'T'};
  Nic reader;
  TestRead read;
};

struct Whereabouts {
  Contact contact;
  std::array<char, 256> sysfs;
};

// A target in another process, which has admitted the reader and stopped itself.
struct StoppedTarget : Child<Whereabouts> {
  explicit StoppedTarget(const ibv_gid& reader)
      : Child([&](auto tell) {
          Nic target('T');
          target.add_handle(reader);
          Whereabouts own{target.contact()};
          std::string(std::getenv("SYSFS_PATH")).copy(own.sysfs.data(), own.sysfs.size() - 1);
          tell(own);
        }) {}
};

TEST(FakeEfa, ReadsFromAStoppedProcessButNotADeadOne) {
  Nic reader('.');
  StoppedTarget target(reader.contact().gid);
  const TestRead read = reader.whole_read(target.told.contact);
  EXPECT_EQ(reader.status_of(read), 0U);
  EXPECT_EQ(reader.memory, std::string(Nic::kBytes, 'T'));
  target.end();
  EXPECT_EQ(reader.status_of(read), 9U);
  EXPECT_EQ(reader.status_of(reader.whole_read(target.told.contact)), 9U);
}

TEST(FakeEfa, TheNextProcessRemovesWhatAKilledOneLeft) {
  StoppedTarget living({});
  StoppedTarget killed({});
  killed.end();
  const StoppedTarget next({});
  // Another test run may have got there first, and still be at it.
  const auto left = [&] { return access(killed.told.sysfs.data(), F_OK) == 0; };
  for (int polls = 0; polls < 1000 && left(); ++polls) usleep(10'000);
  EXPECT_FALSE(left());
  EXPECT_EQ(access(living.told.sysfs.data(), F_OK), 0);
}

TEST(FakeEfa, ChecksTheRemoteKeyRangeAndPermission) {
  Pair pair;
  ibv_mr* unreadable = pair.target.add_region(IBV_ACCESS_LOCAL_WRITE);
  ibv_mr* closed = pair.target.add_region(IBV_ACCESS_REMOTE_READ);
  const uint32_t closed_key = closed->rkey;
  pair.target.close_region(closed);
  const Contact other_domain = pair.reader.contact();

  EXPECT_EQ(pair.status_with([](TestRead& r) { r.from.key ^= 1U << 30; }), 7U);
  EXPECT_EQ(pair.status_with([&](TestRead& r) { r.from.key = unreadable->rkey; }), 7U);
  EXPECT_EQ(pair.status_with([&](TestRead& r) { r.from.key = closed_key; }), 7U);
  EXPECT_EQ(pair.status_with([](TestRead& r) { r.from.address = 0; }), 7U);
  EXPECT_EQ(pair.status_with([](TestRead& r) { ++r.from.address; }), 7U);
  EXPECT_EQ(pair.status_with([](TestRead& r) { --r.from.address; }), 7U);
  EXPECT_EQ(pair.status_with([&](TestRead& r) {
    r.from.key = other_domain.key;
    r.from.address = other_domain.address;
  }),
            7U);
  EXPECT_EQ(pair.status_with([](TestRead& r) { ++r.from.qkey; }), 9U);
  EXPECT_EQ(pair.status_with([](TestRead& r) { r.from.queue_pair = 200; }), 9U);
  EXPECT_EQ(pair.reader.memory, std::string(Nic::kBytes, '.'));
  EXPECT_EQ(pair.reader.status_of(pair.read), 0U);
}

TEST(FakeEfa, ChecksTheLocalKeyRangeAndPermission) {
  Pair pair;
  ibv_mr* unwritable = pair.reader.add_region(0);
  EXPECT_EQ(pair.status_with([](TestRead& r) { r.into.lkey ^= 1U << 20; }), 5U);
  EXPECT_EQ(pair.status_with([&](TestRead& r) { r.into.lkey = unwritable->lkey; }), 5U);
  EXPECT_EQ(pair.status_with([](TestRead& r) { ++r.into.addr; }), 5U);
  EXPECT_EQ(pair.reader.memory, std::string(Nic::kBytes, '.'));
}

TEST(FakeEfa, TheTargetNeedsAnAddressHandleForTheReader) {
  Pair pair;
  pair.target.close_handles();
  EXPECT_EQ(pair.reader.status_of(pair.read), 14U);
  pair.target.add_handle(pair.reader.contact().gid);
  EXPECT_EQ(pair.reader.status_of(pair.read), 0U);
}

TEST(FakeEfa, AFullQueueRollsBackTheWholeBatch) {
  Pair pair;
  ASSERT_EQ(pair.reader.post(std::vector(Nic::kDepth - 1, pair.read)), 0);
  EXPECT_EQ(pair.reader.post({pair.read, pair.read}), ENOMEM);
  EXPECT_EQ(pair.reader.post({pair.read}), 0);
  EXPECT_EQ(pair.reader.post({pair.read}), ENOMEM);
  pair.reader.await();
  EXPECT_EQ(pair.reader.post({pair.read}), 0);
}

TEST(FakeEfa, KeepsToTheLimitsThatItIsGiven) {
  Pair pair({{"MAX_READ", "100"}, {"MEMLOCK", "10000"}, {"CAPS", "read-only"}});
  efadv_device_attr device{};
  ASSERT_EQ(efadv_query_device(pair.reader.context, &device, sizeof(device)), 0);
  EXPECT_EQ(device.max_rdma_size, 100U);
  EXPECT_EQ(pair.status_with([](TestRead& r) { r.into.length = 100; }), 0U);
  EXPECT_EQ(pair.status_with([](TestRead& r) { r.into.length = 101; }), 6U);
  EXPECT_EQ(pair.reader.add_region(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
  EXPECT_EQ(pair.reader.add_region(0), nullptr);
  EXPECT_EQ(errno, ENOMEM);
}

TEST(FakeEfa, ASeedReordersCompletionsRepeatably) {
  const auto plain = Pair().completion_order();
  const auto seeded = Pair({{"SEED", "1"}}).completion_order();
  EXPECT_TRUE(std::is_sorted(plain.begin(), plain.end()));
  EXPECT_TRUE(std::is_permutation(seeded.begin(), seeded.end(), plain.begin()));
  EXPECT_NE(seeded, plain);
  EXPECT_EQ(seeded, Pair({{"SEED", "1"}}).completion_order());
  EXPECT_NE(seeded, Pair({{"SEED", "2"}}).completion_order());
}

TEST(FakeEfa, FailedReadsShowThatBytesArriveInAnyOrder) {
  Pair pair({{"SEED", "1"}, {"FAIL_RATE", "0.25"}});
  int failures = 0;
  std::set<std::string> ends_after_failure;
  for (int i = 0; i < 1000; ++i) {
    std::string& memory = pair.reader.memory;
    std::fill(memory.begin(), memory.end(), '.');
    if (pair.reader.status_of(pair.read) == 0) {
      ASSERT_EQ(memory, pair.target.memory);
    } else {
      ++failures;
      ends_after_failure.insert({memory.front(), memory.back()});
    }
  }
  EXPECT_NEAR(failures, 250, 50);
  EXPECT_EQ(ends_after_failure, (std::set<std::string>{"..", ".T", "T.", "TT"}));
}

TEST(FakeEfa, ADelayedReadLandsUnpolledAndWakesAnArmedQueue) {
  Pair pair({{"DELAY_US", "20000"}});
  const int fd = pair.reader.channel->fd;
  ASSERT_EQ(pair.reader.status_of(pair.read), 0U);
  EXPECT_FALSE(turns_readable(fd, 0));

  ASSERT_EQ(ibv_req_notify_cq(pair.reader.queue, 0), 0);
  pair.target.memory.front() = 'N';
  ASSERT_EQ(pair.reader.post({pair.read}), 0);
  ASSERT_TRUE(turns_readable(fd, 30'000));
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  ASSERT_EQ(ibv_get_cq_event(pair.reader.channel, &queue, &context), 0);
  ibv_ack_cq_events(queue, 1);
  EXPECT_EQ(pair.reader.memory.front(), 'N');
  EXPECT_FALSE(turns_readable(fd, 0));
}

TEST(FakeEfa, ABlackholeOnEitherSideIsNeverAnswered) {
  Pair pair({{"BLACKHOLE", "1"}});
  EXPECT_EQ(pair.reader.status_of(pair.read), 15U);
  EXPECT_EQ(pair.target.status_of(pair.target.whole_read(pair.reader.contact())), 15U);
}

TEST(FakeEfa, CountsInAFile) {
  const CounterFile file;
  Pair pair({{"STATS", file.path}});
  auto before = file.read();
  pair.completion_order();
  pair.target.close_handles();
  auto after = file.read();
  EXPECT_EQ(after["reads"] - before["reads"], Nic::kDepth);
  EXPECT_EQ(after["read_bytes"] - before["read_bytes"], Nic::kDepth * Nic::kBytes);
  EXPECT_EQ(after["doorbells"] - before["doorbells"], 1);
  EXPECT_EQ(before["address_handles"], 2);
  EXPECT_EQ(after["address_handles"], 1);
}

TEST(FakeEfa, HasNoAddressHandleForAnotherZoneOrForWhatIsNoDevice) {
  Nic here('.');
  Nic there('T', {{"ZONE", "1"}});
  for (const ibv_gid& gid : {there.contact().gid, ibv_gid{}}) {
    EXPECT_EQ(here.add_handle(gid), nullptr);
    EXPECT_EQ(errno, EINVAL);
  }
  EXPECT_NE(there.add_handle(there.contact().gid), nullptr);
}

TEST(FakeEfa, LimitsPagesRegionsAndWritableRegions) {
  Nic nic('.', {{"MAX_PAGES", "8"}, {"MAX_REGION", "20480"}, {"MAX_WRITABLE_PAGES", "2"}});
  constexpr size_t kPage = 4096;
  alignas(kPage) static std::array<char, 6 * kPage> memory;
  const auto error_of = [&](size_t pages, int access) {
    ibv_mr* region = ibv_reg_mr(nic.domain, memory.data(), pages * kPage, access);
    if (region == nullptr) return errno;
    nic.regions.push_back(region);
    return 0;
  };
  constexpr int kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  nic.close_region(nic.regions[0]);
  EXPECT_EQ(error_of(6, 0), EINVAL);
  EXPECT_EQ(error_of(3, kWritable), EINVAL);
  EXPECT_EQ(error_of(2, kWritable), 0);
  EXPECT_EQ(error_of(5, 0), 0);
  EXPECT_EQ(error_of(2, 0), ENOMEM);
  EXPECT_EQ(error_of(1, 0), 0);
}

TEST(FakeEfa, CountsTheBytesThatOthersMayWrite) {
  const CounterFile file;
  Nic nic('.', {{"STATS", file.path}});
  EXPECT_EQ(file.read()["remotely_writable_bytes"], 0);
  ibv_mr* region = nic.add_region(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  EXPECT_EQ(file.read()["remotely_writable_bytes"], Nic::kBytes);
  nic.close_region(region);
  EXPECT_EQ(file.read()["remotely_writable_bytes"], 0);
}

TEST(FakeEfa, ChecksEveryByteOfAQueuePairsAttributes) {
  // Sets one byte of an efadv_qp_init_attr that is said to be `length` long.
  const auto error_of = [](const Nic& nic, size_t at, uint8_t value, uint32_t length = 32) {
    alignas(8) std::array<uint8_t, 32> bytes{};
    bytes.at(at) = value;
    ibv_qp* made = nic.make_queue_pair(bytes.data(), length);
    return made != nullptr ? ibv_destroy_qp(made) : errno;
  };
  constexpr size_t kMask = 0;
  constexpr size_t kFlags = 12;
  constexpr size_t kLevel = 14;
  constexpr size_t kReserved = 15;
  const Nic full('.');
  EXPECT_EQ(error_of(full, kMask, 0, 8), EINVAL);
  EXPECT_EQ(error_of(full, kMask, 1), EINVAL);
  EXPECT_EQ(error_of(full, kReserved, 1), EINVAL);
  EXPECT_EQ(error_of(full, 31, 1), EINVAL);
  EXPECT_EQ(error_of(full, 31, 1, 16), 0);
  EXPECT_EQ(error_of(full, kFlags, 0x80), EOPNOTSUPP);
  EXPECT_EQ(error_of(full, kFlags, 1), 0);
  EXPECT_EQ(error_of(full, kLevel, 3), EINVAL);
  EXPECT_EQ(error_of(full, kLevel, 8), 0);
  const Nic plain('.', {{"LOW_LATENCY", "0"}, {"UNSOLICITED_RECEIVE", "0"}});
  EXPECT_EQ(error_of(plain, kFlags, 1), EOPNOTSUPP);
  EXPECT_EQ(error_of(plain, kLevel, 8), EINVAL);
}

TEST(FakeEfa, MayRefuseACompletionChannel) {
  const Nic nic('.', {{"NOTIFICATIONS", "0"}});
  EXPECT_EQ(nic.context->num_comp_vectors, 1);
  EXPECT_GT(Nic('.').context->num_comp_vectors, 1);
  EXPECT_EQ(ibv_create_cq(nic.context, 1, nullptr, nic.channel, 0), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
}

TEST(FakeEfa, ADestroyedQueuePairsCompletionsRemainAsErrors) {
  Pair pair;
  ASSERT_EQ(pair.reader.post({pair.read}), 0);
  efadv_qp_init_attr srd{};
  ibv_destroy_qp(
      std::exchange(pair.reader.queue_pair, pair.reader.make_queue_pair(&srd, sizeof srd)));
  ibv_wc completion{};
  EXPECT_EQ(ibv_poll_cq(pair.reader.queue, 1, &completion), -EINVAL);
  EXPECT_EQ(ibv_poll_cq(pair.reader.queue, 1, &completion), 0);
}

TEST(FakeEfa, RingsOnceForEachPartOfALongPost) {
  const CounterFile file;
  Pair pair({{"STATS", file.path}, {"MAX_BATCH", "10"}});
  const int64_t before = file.read()["doorbells"];
  pair.completion_order();
  EXPECT_EQ(file.read()["doorbells"] - before, 7);
}

TEST(FakeEfa, CanTakeAStoppedProcessForAHungHost) {
  Nic reader('.', {{"STOPPED_IS_SILENT", "1"}, {"GIVE_UP_MS", "300"}});
  const StoppedTarget target(reader.contact().gid);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(reader.status_of(reader.whole_read(target.told.contact)), 15U);
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(300));
}

TEST(FakeEfa, SaysWhyItStops) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(Nic('.', {{"FAIL_RATE", "5%"}}, {}), testing::ExitedWithCode(2),
              "STELE_FAKE_EFA_FAIL_RATE is '5%'; it must be a number from 0 to 1");
  EXPECT_DEATH(Pair({}, 2).completion_order(), "completion queue of 2 entries overran");
}

}  // namespace
}  // namespace stele::fake_efa
