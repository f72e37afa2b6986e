// A bare user of SRD verbs, for testing the fake device.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

namespace stele::fake_efa {

// STELE_FAKE_EFA_* variables, without the prefix.
using Variables = std::initializer_list<std::pair<std::string, std::string>>;

// What a reader must be told about its target.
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

// An open device with one queue pair and one registered buffer. Set-up failures throw.
class Nic {
 public:
  static constexpr uint32_t kBytes = 4096;
  static constexpr uint32_t kDepth = 64;

  // The settings apply to this Nic only.
  explicit Nic(char fill, Variables settings = {}, uint32_t completions = kDepth);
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

  // Rings one doorbell. Returns an errno.
  int post(const std::vector<TestRead>& reads);
  ibv_wc await() const;
  // Posts one read and returns its EFA status.
  uint32_t status_of(const TestRead& read);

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
