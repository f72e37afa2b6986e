// A bare user of SRD verbs, for testing the fake device.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace stele::fake_efa {

// STELE_FAKE_EFA_* variables, without the prefix.
using Variables = std::initializer_list<std::pair<std::string, std::string>>;

// What a reader or a writer must be told about its target.
struct Contact {
  ibv_gid gid;
  uint32_t queue_pair;
  uint32_t qkey;
  uint32_t key;
  uint64_t address;
};

struct TestRead {
  Contact from;
  ibv_ah* handle;
  ibv_sge into;
  uint64_t id = 0;
};

struct TestWrite {
  Contact to;
  ibv_ah* handle;
  ibv_sge from;
  std::optional<uint32_t> immediate;
};

// Of a Nic's queues.
struct Shape {
  uint32_t completions = 64;
  uint32_t receives = 0;
  bool writes = false;  // then its buffer may be written remotely too
  bool unsolicited = false;
  std::optional<uint8_t> rnr_retry;
};

// An open device with one queue pair and one registered buffer. Set-up failures throw.
class Nic {
 public:
  static constexpr uint32_t kBytes = 4096;
  static constexpr uint32_t kDepth = 64;

  // The settings apply to this Nic only.
  explicit Nic(char fill, Variables settings = {}, Shape shape = {});
  Nic(const Nic&) = delete;
  Nic& operator=(const Nic&) = delete;
  ~Nic();

  Contact contact() const;
  ibv_mr* add_region(int access);
  void close_region(ibv_mr* region);
  // Not yet started. `driver` is an efadv_qp_init_attr of any version.
  ibv_qp* make_queue_pair(void* driver, uint32_t bytes) const;
  ibv_ah* add_handle(const ibv_gid& peer);
  void close_handles();

  // A read of all of `from`'s buffer into all of ours, for the test to vary.
  TestRead whole_read(const Contact& from);

  // The opposite, with an immediate.
  TestWrite whole_write(const Contact& to);

  // Each rings one doorbell, and returns an errno.
  int post(const std::vector<TestRead>& reads);
  int post_writes(const std::vector<TestWrite>& writes);
  int post_receive(uint64_t id, int buffers = 1);

  // The completions that are there now.
  std::vector<ibv_wc> drain() const;
  ibv_wc await() const;
  // Posts one request and returns its EFA status.
  uint32_t status_of(const TestRead& read);
  uint32_t status_of(const TestWrite& write);

  Shape shape;
  std::string memory;
  ibv_context* context = nullptr;
  ibv_pd* domain = nullptr;
  ibv_comp_channel* channel = nullptr;
  ibv_cq* queue = nullptr;
  ibv_qp* queue_pair = nullptr;
  std::vector<ibv_mr*> regions;  // the first may be written locally and read remotely

 private:
  void create_queue_pair();

  std::vector<ibv_ah*> handles_;
};

}  // namespace stele::fake_efa
