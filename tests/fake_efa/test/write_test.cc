// Writes and their immediates: what the device checks, and all that it may do to them.
#include <gtest/gtest.h>
#include <infiniband/efadv.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <set>
#include <utility>

#include "tests/fake_efa/test/nic.h"
#include "tests/fake_efa/test/support.h"

namespace stele::fake_efa {
namespace {

constexpr Shape kImpatient{.receives = 64, .writes = true, .rnr_retry = 0};
constexpr Shape kPatient{.receives = 64, .writes = true};
constexpr Shape kUnsolicited{.writes = true, .unsolicited = true};
constexpr int kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

void fill(Nic& nic, char letter) { std::fill(nic.memory.begin(), nic.memory.end(), letter); }

bool is_all(const std::string& memory, char letter) {
  return memory == std::string(memory.size(), letter);
}

// A writer full of Ws, and a target, full of dots, that has admitted it.
struct WritePair {
  explicit WritePair(Variables writer_settings = {}, Shape writer_shape = kImpatient,
                     Shape target_shape = kImpatient)
      : target('.', {}, target_shape),
        writer('W', writer_settings, writer_shape),
        write(writer.whole_write(target.contact())) {
    target.add_handle(writer.contact().gid);
  }

  void post_receives(uint32_t count) {
    for (uint32_t id = 0; id < count; ++id) ASSERT_EQ(target.post_receive(id), 0);
  }

  // Tops the receives up, and returns how many immediates had come.
  size_t take_arrivals() {
    const size_t count = target.drain().size();
    post_receives(static_cast<uint32_t>(count));
    return count;
  }

  template <typename Change>
  uint32_t status_with(Change change) {
    TestWrite changed = write;
    change(changed);
    return writer.status_of(changed);
  }

  // A full queue of writes, each to a part of the target of its own, which its immediate numbers.
  static constexpr uint32_t kPartBytes = Nic::kBytes / Nic::kDepth;
  void post_parts() {
    std::vector<TestWrite> parts(Nic::kDepth, write);
    for (uint32_t i = 0; i < Nic::kDepth; ++i) {
      parts[i].to.address += uint64_t{i} * kPartBytes;
      parts[i].from.length = kPartBytes;
      parts[i].immediate = i;
    }
    ASSERT_EQ(writer.post_writes(parts), 0);
  }

  Nic target;
  Nic writer;
  TestWrite write;
};

TEST(FakeEfaWrites, AnImmediateUsesUpAReceiveAndTellsOfItsWrite) {
  WritePair pair;
  ASSERT_EQ(pair.target.post_receive(41), 0);
  EXPECT_EQ(pair.status_with([](TestWrite& w) {
    w.from.length = 10;
    w.immediate.reset();
  }),
            0U);
  EXPECT_EQ(pair.target.memory.find('.'), 10U);
  EXPECT_TRUE(pair.target.drain().empty());

  pair.write.immediate = 0xfedc'ba98;
  ASSERT_EQ(pair.writer.post_writes({pair.write}), 0);
  EXPECT_EQ(pair.writer.await().opcode, IBV_WC_RDMA_WRITE);
  const ibv_wc arrival = pair.target.await();
  EXPECT_EQ(arrival.status, IBV_WC_SUCCESS);
  EXPECT_EQ(arrival.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
  EXPECT_EQ(arrival.wc_flags, unsigned{IBV_WC_WITH_IMM});
  EXPECT_EQ(arrival.imm_data, 0xfedc'ba98);
  EXPECT_EQ(arrival.byte_len, Nic::kBytes);
  EXPECT_EQ(arrival.wr_id, 41U);
  EXPECT_EQ(arrival.src_qp, pair.writer.queue_pair->qp_num);
  EXPECT_TRUE(is_all(pair.target.memory, 'W'));
  EXPECT_EQ(pair.writer.status_of(pair.write), 10U);
}

TEST(FakeEfaWrites, ChecksKeysRangesPermissionAndAddressHandles) {
  WritePair pair({{"MAX_READ", "4096"}});
  pair.post_receives(1);
  ibv_mr* unwritable = pair.target.add_region(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
  ibv_mr* closed = pair.target.add_region(kWritable);
  const uint32_t closed_key = closed->rkey;
  pair.target.close_region(closed);

  EXPECT_EQ(pair.status_with([](TestWrite& w) { w.to.key ^= 1U << 30; }), 7U);
  EXPECT_EQ(pair.status_with([&](TestWrite& w) { w.to.key = unwritable->rkey; }), 7U);
  EXPECT_EQ(pair.status_with([&](TestWrite& w) { w.to.key = closed_key; }), 7U);
  EXPECT_EQ(pair.status_with([](TestWrite& w) { ++w.to.address; }), 7U);
  EXPECT_EQ(pair.status_with([](TestWrite& w) { --w.to.address; }), 7U);
  EXPECT_EQ(pair.status_with([](TestWrite& w) { ++w.to.qkey; }), 9U);
  EXPECT_EQ(pair.status_with([](TestWrite& w) { w.from.lkey ^= 1U << 20; }), 5U);
  EXPECT_EQ(pair.status_with([](TestWrite& w) { ++w.from.length; }), 6U);
  pair.target.close_handles();
  EXPECT_EQ(pair.writer.status_of(pair.write), 14U);
  EXPECT_TRUE(is_all(pair.target.memory, '.'));
  EXPECT_TRUE(pair.target.drain().empty());
  pair.target.add_handle(pair.writer.contact().gid);
  EXPECT_EQ(pair.writer.status_of(pair.write), 0U);
}

TEST(FakeEfaWrites, WithNoReceiveAWriteIsTriedAsOftenAsItsQueuePairSays) {
  WritePair few({}, {.writes = true, .rnr_retry = 6});
  ASSERT_EQ(few.target.post_receive(0, 0), 0);  // with no buffer
  const auto start = std::chrono::steady_clock::now();
  ASSERT_EQ(few.writer.post_writes({few.write}), 0);
  const ibv_wc failed = few.writer.await();
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::microseconds(6300));
  EXPECT_EQ(failed.status, IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_EQ(failed.vendor_err, 10U);

  WritePair endless({}, kPatient);
  ASSERT_EQ(endless.writer.post_writes({endless.write, endless.write}), 0);
  usleep(30'000);
  EXPECT_TRUE(endless.writer.drain().empty());
  endless.post_receives(1);
  EXPECT_EQ(endless.writer.await().vendor_err, 0U);
  endless.target.close_region(endless.target.regions[0]);
  EXPECT_EQ(endless.writer.await().vendor_err, 7U);
  EXPECT_EQ(endless.target.drain().size(), 1U);
}

TEST(FakeEfaWrites, TheUnsolicitedReceiveNeedsNoneButBothEndsMustHaveIt) {
  WritePair both({}, kUnsolicited, kUnsolicited);
  EXPECT_EQ(both.writer.status_of(both.write), 0U);
  EXPECT_EQ(both.target.await().opcode, IBV_WC_RECV_RDMA_WITH_IMM);
  for (const bool at_writer : {false, true}) {
    WritePair one({}, at_writer ? kUnsolicited : kImpatient, at_writer ? kImpatient : kUnsolicited);
    EXPECT_EQ(one.writer.status_of(one.write), 18U);
    EXPECT_TRUE(is_all(one.target.memory, '.'));
    EXPECT_EQ(one.status_with([](TestWrite& w) { w.immediate.reset(); }), 0U);
  }
}

TEST(FakeEfaWrites, NothingKeepsImmediatesFromOverrunningACompletionQueue) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto flood = [](Shape target) {
    target.completions = 4;
    WritePair pair({}, target.unsolicited ? kUnsolicited : kImpatient, target);
    pair.post_receives(target.receives);
    pair.post_parts();
    pair.target.drain();
  };
  EXPECT_DEATH(flood(kUnsolicited), "completion queue of 4 entries overran");
  EXPECT_DEATH(flood(kImpatient), "completion queue of 4 entries overran");
  flood({.receives = 4, .writes = true});
}

TEST(FakeEfaWrites, AStoppedProcessTakesAFullReceiveQueueAndIsWokenByIt) {
  constexpr uint32_t kReceives = 32768;
  struct News {
    Contact contact;
    uint32_t arrivals_in_order;
  };
  Nic writer('W', {}, kImpatient);
  const ibv_gid writer_gid = writer.contact().gid;
  Child<News> target([&](auto tell) {
    Nic nic('.', {}, {.completions = kReceives, .receives = kReceives, .writes = true});
    nic.add_handle(writer_gid);
    for (uint64_t id = 0; nic.post_receive(id) == 0;) ++id;
    ibv_req_notify_cq(nic.queue, 0);
    tell({nic.contact(), 0});
    uint32_t count = 0;
    if (turns_readable(nic.channel->fd, 30'000) && is_all(nic.memory, 'W')) {
      for (const ibv_wc& arrival : nic.drain()) {
        if (arrival.wr_id == count && arrival.imm_data == count) ++count;
      }
    }
    tell({{}, count});
  });

  TestWrite write = writer.whole_write(target.told.contact);
  for (uint32_t i = 0; i < kReceives; ++i) {
    write.immediate = i;
    ASSERT_EQ(writer.status_of(write), 0U);
    write.from.length = 0;
  }
  EXPECT_EQ(writer.status_of(write), 10U);
  target.resume();
  target.hear();
  EXPECT_EQ(target.told.arrivals_in_order, kReceives);
  target.end();
  EXPECT_EQ(writer.status_of(write), 9U);
}

TEST(FakeEfaWrites, AnArrivalWakesOnlyAQueueThatWasArmedBeforeIt) {
  WritePair pair;
  pair.post_receives(2);
  ASSERT_EQ(pair.writer.status_of(pair.write), 0U);
  ASSERT_EQ(ibv_req_notify_cq(pair.target.queue, 0), 0);
  EXPECT_EQ(pair.target.drain().size(), 1U);
  EXPECT_FALSE(turns_readable(pair.target.channel->fd, 0));
  ASSERT_EQ(pair.writer.post_writes({pair.write}), 0);
  EXPECT_TRUE(turns_readable(pair.target.channel->fd, 30'000));
}

TEST(FakeEfaWrites, AClosedRegionIsNeverWrittenAgainThoughItsWriterRunsOrIsStopped) {
  constexpr uint32_t kLarge = 1 << 18;
  Nic target('.', {}, kImpatient);
  std::string memory(kLarge, '.');
  for (int round = 0; round < 24; ++round) {
    ibv_mr* region = ibv_reg_mr(target.domain, memory.data(), kLarge, kWritable);
    Contact contact = target.contact();
    contact.key = region->rkey;
    contact.address = reinterpret_cast<uint64_t>(memory.data());
    struct News {
      ibv_gid gid;
      uint32_t status;
    };
    Child<News> writer([&](auto tell) {
      Nic nic('W', {}, kImpatient);
      std::string source(kLarge, 'W');
      const ibv_mr* own = ibv_reg_mr(nic.domain, source.data(), kLarge, 0);
      // Short writes are mostly between the check and the copy, and long ones within the copy.
      const TestWrite write{
          contact,
          nic.add_handle(contact.gid),
          {reinterpret_cast<uint64_t>(source.data()), round % 2 == 0 ? 8 : kLarge, own->lkey}};
      tell({nic.contact().gid, 0});
      uint32_t status = 0;
      while (status == 0) status = nic.status_of(write);
      tell({{}, status});
    });
    target.add_handle(writer.told.gid);
    writer.resume();
    for (int polls = 0; polls < 100'000 && memory.front() != 'W'; ++polls) usleep(100);
    ASSERT_EQ(memory.front(), 'W');

    const bool stopped = round % 4 != 3;
    if (stopped) writer.stop();
    ibv_dereg_mr(region);
    for (size_t end = kLarge; end > 0; end -= 4096) std::memset(&memory[end - 4096], '.', 4096);
    if (stopped) writer.resume();
    writer.hear();
    EXPECT_EQ(writer.told.status, 7U);
    ASSERT_TRUE(is_all(memory, '.')) << "round " << round;
  }
}

TEST(FakeEfaWrites, ASeedReordersImmediatesButEachFollowsItsOwnBytes) {
  const auto order_with = [](Variables settings) {
    WritePair pair(settings);
    pair.post_receives(Nic::kDepth);
    pair.post_parts();
    std::vector<uint32_t> order;
    while (order.size() < Nic::kDepth) {
      order.push_back(pair.target.await().imm_data);
      const size_t start = size_t{order.back()} * WritePair::kPartBytes;
      EXPECT_TRUE(is_all(pair.target.memory.substr(start, WritePair::kPartBytes), 'W'));
    }
    return order;
  };
  const auto plain = order_with({{"FAIL_RATE", "1"}});
  EXPECT_TRUE(std::is_sorted(plain.begin(), plain.end()));
  EXPECT_EQ(order_with({{"SEED", "1"}}), order_with({{"SEED", "1"}}));
  for (const char* delay_us : {"0", "20000"}) {
    const auto seeded = order_with({{"SEED", "1"}, {"DELAY_US", delay_us}});
    EXPECT_TRUE(std::is_permutation(seeded.begin(), seeded.end(), plain.begin()));
    EXPECT_NE(seeded, plain);
  }
}

TEST(FakeEfaWrites, AFailedWriteLeavesAnyOfItsBytesButAnImmediateOnlyWithAll) {
  WritePair pair({{"WRITE_FAIL_RATE", "0.25"}, {"LATE_US", "0"}});
  pair.post_receives(2);
  int failures = 0;
  std::set<std::string> outcomes;
  for (int i = 0; i < 1000; ++i) {
    fill(pair.target, '.');
    const bool failed = pair.writer.status_of(pair.write) != 0;
    const std::string& memory = pair.target.memory;
    const std::string landed = is_all(memory, 'W') ? "all" : is_all(memory, '.') ? "none" : "part";
    outcomes.insert((failed ? "failed " : "done ") + landed + " " +
                    std::to_string(pair.take_arrivals()));
    failures += failed ? 1 : 0;
  }
  EXPECT_NEAR(failures, 250, 50);
  EXPECT_EQ(outcomes, (std::set<std::string>{"done all 1", "failed none 0", "failed part 0",
                                             "failed all 0", "failed all 1"}));
  EXPECT_EQ(pair.writer.status_of(pair.writer.whole_read(pair.target.contact())), 0U);
}

TEST(FakeEfaWrites, FailedAndDuplicatedWritesLandLateWithTheirOriginalBytes) {
  for (const char* fault : {"WRITE_FAIL_RATE", "DUPLICATE_RATE"}) {
    // Some land within milliseconds, and some not for long.
    WritePair pair({{fault, "1"}, {"LATE_US", "2000000"}});
    pair.post_receives(Nic::kDepth);
    for (int batch = 0; batch < 8; ++batch) {
      pair.post_parts();
      ASSERT_EQ(pair.writer.drain().size(), Nic::kDepth);
      pair.take_arrivals();
    }
    fill(pair.writer, 'X');
    pair.writer.close_handles();
    fill(pair.target, '.');
    pair.take_arrivals();
    const size_t start = size_t{pair.target.await().imm_data} * WritePair::kPartBytes;
    EXPECT_TRUE(is_all(pair.target.memory.substr(start, WritePair::kPartBytes), 'W')) << fault;

    pair.target.close_region(pair.target.regions[0]);
    fill(pair.target, '.');
    usleep(30'000);
    EXPECT_TRUE(is_all(pair.target.memory, '.')) << fault;
  }
}

TEST(FakeEfaWrites, CanDropWritesAndStillRead) {
  WritePair pair({{"DROP_WRITES", "1"}, {"GIVE_UP_MS", "1"}});
  pair.post_receives(1);
  EXPECT_EQ(pair.writer.status_of(pair.write), 15U);
  EXPECT_TRUE(is_all(pair.target.memory, '.'));
  EXPECT_TRUE(pair.target.drain().empty());
  EXPECT_EQ(pair.writer.status_of(pair.writer.whole_read(pair.target.contact())), 0U);
}

TEST(FakeEfaWrites, AReadOnlyDeviceOrAnOldRdmaCoreCannotWrite) {
  constexpr uint32_t kWriteBits = 1 << 3 | 1 << 4;
  const auto bits_and_error = [](Variables settings) {
    Nic nic('.', settings);
    efadv_device_attr device{};
    efadv_query_device(nic.context, &device, sizeof(device));
    nic.shape.writes = true;
    efadv_qp_init_attr srd{};
    ibv_qp* made = nic.make_queue_pair(&srd, sizeof(srd));
    return std::pair(device.device_caps & kWriteBits,
                     made != nullptr ? ibv_destroy_qp(made) : errno);
  };
  EXPECT_EQ(bits_and_error({}), std::pair(kWriteBits, 0));
  EXPECT_EQ(bits_and_error({{"UNSOLICITED_RECEIVE", "0"}}), std::pair(1U << 3, 0));
  EXPECT_EQ(bits_and_error({{"CAPS", "read-only"}}), std::pair(0U, EOPNOTSUPP));
  EXPECT_EQ(bits_and_error({{"RDMA_CORE", "44"}}), std::pair(0U, EOPNOTSUPP));
}

TEST(FakeEfaWrites, LimitsReceiveAndCompletionQueues) {
  Nic nic('.', {{"MAX_RECEIVES", "2"}, {"MAX_COMPLETIONS", "64"}}, {.receives = 2});
  efadv_device_attr driver{};
  ibv_device_attr device{};
  efadv_query_device(nic.context, &driver, sizeof(driver));
  ibv_query_device(nic.context, &device);
  EXPECT_EQ(driver.max_rq_wr, 2U);
  EXPECT_EQ(device.max_cqe, 64);
  EXPECT_EQ(ibv_create_cq(nic.context, 65, nullptr, nullptr, 0), nullptr);
  EXPECT_EQ(errno, EINVAL);
  for (const int error : {0, 0, ENOMEM}) EXPECT_EQ(nic.post_receive(0), error);
  nic.shape.receives = 3;
  efadv_qp_init_attr srd{};
  EXPECT_EQ(nic.make_queue_pair(&srd, sizeof(srd)), nullptr);
  EXPECT_EQ(errno, EINVAL);
}

TEST(FakeEfaWrites, CountsApartFromReads) {
  const CounterFile file;
  WritePair pair({{"STATS", file.path}, {"DUPLICATE_RATE", "1"}, {"LATE_US", "0"}});
  pair.post_receives(Nic::kDepth - 3);
  auto before = file.read();
  pair.post_parts();
  auto after = file.read();
  const auto growth = [&](const char* name) { return after.at(name) - before.at(name); };
  EXPECT_EQ(growth("writes"), Nic::kDepth);
  EXPECT_EQ(growth("write_bytes"), Nic::kBytes);
  EXPECT_EQ(growth("write_doorbells"), 1);
  EXPECT_EQ(growth("failed_writes"), 3);
  EXPECT_EQ(growth("receiver_not_ready"), 3);
  EXPECT_EQ(growth("duplicate_writes"), Nic::kDepth - 3);
  EXPECT_EQ(growth("reads") + growth("doorbells") + growth("failed_reads") + growth("sends"), 0);
}

TEST(FakeEfaWrites, AnIdleDeviceSleeps) {
  // In a process of its own, where no earlier test has left a write on the wire.
  struct Use {
    long sleeps;
    long cpu_us;
  };
  const Child<Use> idler([](auto tell) {
    const auto use = [] {
      rusage usage{};
      getrusage(RUSAGE_SELF, &usage);
      return Use{usage.ru_nvcsw, (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1'000'000 +
                                     usage.ru_utime.tv_usec + usage.ru_stime.tv_usec};
    };
    WritePair pair({{"DELAY_US", "100"}});
    pair.post_receives(2);
    pair.writer.status_of(pair.write);
    const Use before = use();
    usleep(100'000);
    const Use after = use();
    tell({after.sleeps - before.sleeps, after.cpu_us - before.cpu_us});
  });
  EXPECT_LT(idler.told.sleeps, 10);
  EXPECT_LT(idler.told.cpu_us, 20'000);
}

}  // namespace
}  // namespace stele::fake_efa
