// What a NIC knows about its host, in memory that the host's peers map: queue pairs, memory
// regions, address handles, and a mailbox for sends. A reader checks a request against the target's
// segment by itself, which is why the target need not run.
//
// Only the owner changes the tables. Nothing here is locked, because any process may be stopped or
// killed at any instruction: an entry counts while its first field is set, and that is stored last.
// All zeroes is the empty state.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "tests/fake_efa/settings.h"

namespace stele::fake_efa {

inline constexpr uint32_t kMaxRegions = 1 << 14;  // a key's low bits are its index
inline constexpr uint32_t kMaxSendBytes = 8928;
inline constexpr uint16_t kNoAddressHandle = 0xffff;

// A GID says where its process's segment is, so peers meet without any shared file or name.
struct Gid {
  std::array<uint8_t, 3> prefix = {0xfe, 0x80, 0xfa};
  uint8_t device = 0;
  int32_t pid = 0;
  uint32_t segment_fd : 24 = 0;
  uint32_t zone : 8 = 0;
  uint32_t nonce = 0;  // tells the process from a later one with the same id

  uint64_t identity() const {
    return uint64_t{nonce} << 32 | uint64_t{static_cast<uint32_t>(pid)} << 8 | device;
  }
};
static_assert(sizeof(Gid) == 16);

struct QueuePairEntry {
  std::atomic<uint32_t> domain;  // set while the queue pair can be reached
  std::atomic<uint32_t> qkey;
  std::atomic<bool> blackhole;
};

struct RegionEntry {
  std::atomic<uint32_t> remote_key;
  std::atomic<uint32_t> local_key;
  std::atomic<uint32_t> domain;
  std::atomic<uint32_t> access;
  std::atomic<uint64_t> device_address;  // what requests call the region's first byte
  std::atomic<uint64_t> host_address;
  std::atomic<uint64_t> bytes;
};

struct AddressHandleEntry {
  std::atomic<uint32_t> domain;
  std::atomic<uint64_t> peer;  // Gid::identity()
  uint32_t references;
};

struct Mail {
  Gid from;
  uint32_t from_queue_pair;
  uint32_t to_device;
  uint32_t to_queue_pair;
  uint32_t qkey;
  uint32_t bytes;
  bool has_immediate;
  uint32_t immediate;
  std::array<char, kMaxSendBytes> payload;
};

// A sender takes a slot from kFree to kWriting to kFull; the owner frees it.
enum class SlotState : uint32_t { kFree, kWriting, kFull };

enum class KeyKind { kLocal, kRemote };

struct Segment {
  static constexpr size_t kMailSlots = 512;

  // Returns the host address of a range, or 0 if the key does not give that access to all of it.
  uint64_t translate(KeyKind kind, uint32_t key, uint32_t domain, uint32_t access, uint64_t address,
                     uint64_t bytes) const;

  // Returns the number of the domain's handle for `peer`, or kNoAddressHandle.
  uint16_t find_address_handle(uint32_t domain, const Gid& peer) const;

  // Wakes the owner's device thread.
  void ring();
  // Returns once `bell` is no longer `seen`, or after `timeout_ns`, or for no reason.
  void wait(uint32_t seen, int64_t timeout_ns);

  uint32_t nonce;
  uint64_t nonce_address;  // in the owner, to be read as proof that it lives
  std::atomic<uint32_t> bell;
  std::atomic<bool> new_mail;
  std::atomic<uint32_t> address_handles_end;  // no entry from here on was ever used
  std::array<std::array<QueuePairEntry, kMaxQueuePairs>, kMaxDevices> queue_pairs;
  std::array<AddressHandleEntry, kMaxAddressHandles> address_handles;
  std::array<RegionEntry, kMaxRegions> regions;
  std::array<std::atomic<SlotState>, kMailSlots> slot_states;
  std::array<Mail, kMailSlots> slots;
};

// Makes this process's segment, which lasts as long as the process, and fills in `gid`.
Segment& create_segment(Gid& gid);

// Maps the segment that `gid` names, or returns null with errno set: ESRCH if its process is gone.
Segment* map_segment(const Gid& gid);
void unmap_segment(Segment* segment);

uint32_t unpredictable_number();

}  // namespace stele::fake_efa
