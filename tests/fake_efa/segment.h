// What a NIC knows about its host, in memory that the host's peers map: queue pairs, memory
// regions, address handles, and mailboxes for sends and immediates. A peer checks a request against
// the target's segment by itself, which is why the target need not run.
//
// Only the owner changes the tables, except that peers take receives. Nothing here is locked,
// because any process may be stopped or killed at any instruction: an entry counts while its first
// field is set, and that is stored last. All zeroes is the empty state.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "tests/fake_efa/arrivals.h"
#include "tests/fake_efa/copies.h"
#include "tests/fake_efa/gid.h"
#include "tests/fake_efa/settings.h"

namespace stele::fake_efa {

inline constexpr uint32_t kMaxRegions = 1 << 14;  // a key's low bits are its index
inline constexpr uint32_t kMaxSendBytes = 8928;
inline constexpr uint16_t kNoAddressHandle = 0xffff;

struct QueuePairEntry {
  // Tells the queue pair from earlier ones with its number.
  uint32_t incarnation() const { return static_cast<uint32_t>(receives >> 32); }
  // False if that incarnation has no receive left.
  bool take_receive(uint32_t incarnation);
  void clear();

  std::atomic<uint32_t> domain;  // set while the queue pair can be reached
  std::atomic<uint32_t> qkey;
  std::atomic<bool> blackhole;
  std::atomic<bool> unsolicited;
  std::atomic<uint64_t> receives;  // the incarnation, above the number posted and not yet taken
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
  Copies copies;
  Arrivals arrivals;
};

// Makes this process's segment, which lasts as long as the process, and fills in `gid`.
Segment& create_segment(Gid& gid);

// Maps the segment that `gid` names, or returns null with errno set: ESRCH if its process is gone.
Segment* map_segment(const Gid& gid);
void unmap_segment(Segment* segment);

uint32_t unpredictable_number();

}  // namespace stele::fake_efa
