// Verbs for protection domains and what they hold: memory regions and address handles.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <fstream>

#include "tests/fake_efa/host.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace stele::fake_efa {
namespace {

uint32_t& users_of(ibv_pd* domain) { return static_cast<Domain*>(domain)->users; }

uint32_t supported_access(const Settings& settings) {
  uint32_t access = IBV_ACCESS_LOCAL_WRITE | uint32_t{IBV_ACCESS_OPTIONAL_RANGE};
  if (settings.capabilities != Capabilities::kNoRead) access |= IBV_ACCESS_REMOTE_READ;
  if (settings.capabilities == Capabilities::kFull) access |= IBV_ACCESS_REMOTE_WRITE;
  return access;
}

bool is_mapped(void* start, size_t bytes) {
  const size_t slack = reinterpret_cast<uintptr_t>(start) % static_cast<size_t>(getpagesize());
  return msync(static_cast<char*>(start) - slack, bytes + slack, MS_ASYNC) == 0;
}

// Only hugetlb counts as huge pages: nothing says that the driver gains from transparent ones.
uint64_t page_bytes_at(uintptr_t address, size_t bytes) {
  constexpr uint64_t kHugePageBytes = uint64_t{2} << 20;
  const auto ordinary = static_cast<uint64_t>(getpagesize());
  if (address % kHugePageBytes != 0 || bytes < kHugePageBytes) return ordinary;
  std::ifstream mappings("/proc/self/smaps");
  bool inside = false;
  for (std::string line; std::getline(mappings, line);) {
    uint64_t first = 0;
    uint64_t second = 0;
    if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64, &first, &second) == 2) {
      inside = first <= address && address < second;
    } else if (inside && std::sscanf(line.c_str(), "KernelPageSize: %" SCNu64, &first) == 1) {
      return first << 10;
    }
  }
  return ordinary;
}

uint64_t pages_of(void* start, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  const uint64_t page_bytes = page_bytes_at(address, bytes);
  return (address + bytes - 1) / page_bytes - address / page_bytes + 1;
}

void count_region(Stats& stats, const RegionEntry& region, int64_t sign) {
  const int64_t bytes = sign * static_cast<int64_t>(region.bytes);
  stats.add(Stats::kRegisteredBytes, bytes);
  if ((region.access & IBV_ACCESS_REMOTE_WRITE) != 0)
    stats.add(Stats::kRemotelyWritableBytes, bytes);
}

// A key of `bits` bits that is neither 0 nor guessable.
uint32_t make_key(uint32_t index, int bits) {
  const auto prefixes = static_cast<uint32_t>((uint64_t{1} << bits) / kMaxRegions);
  return (1 + unpredictable_number() % (prefixes - 1)) * kMaxRegions + index;
}

uint16_t add_address_handle(Host& host, const Context& context, uint32_t domain, const Gid& peer) {
  auto& entries = host.segment.address_handles;
  auto* entry = std::find_if(entries.begin(), entries.end(),
                             [](const AddressHandleEntry& other) { return other.domain == 0; });
  if (entry == entries.end() || !host.budget.take(context.gid.device, Resource::kAddressHandles, 1,
                                                  context.settings.max_address_handles)) {
    return kNoAddressHandle;
  }
  const auto number = static_cast<uint16_t>(entry - entries.begin());
  entry->peer = peer.identity();
  entry->domain = domain;
  if (number >= host.segment.address_handles_end) host.segment.address_handles_end = number + 1;
  return number;
}

}  // namespace

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  return new Domain{{.context = context, .handle = ++host.last_domain}};
}

int ibv_dealloc_pd(ibv_pd* pd) {
  const std::lock_guard lock(Host::get().mutex);
  if (users_of(pd) > 0) return EBUSY;
  delete static_cast<Domain*>(pd);
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                         unsigned int access) {
  const Context& context = Context::of(pd->context);
  const Settings& settings = context.settings;
  if ((access & ~supported_access(settings)) != 0) return refuse(EOPNOTSUPP);
  const bool only_remotely_writable =
      (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE)) == IBV_ACCESS_REMOTE_WRITE;
  if (length == 0 || length > settings.max_region_bytes || only_remotely_writable)
    return refuse(EINVAL);
  if (!is_mapped(addr, length)) return refuse(EFAULT);
  const uint64_t pages = pages_of(addr, length);
  if ((access & IBV_ACCESS_REMOTE_WRITE) != 0 && pages > settings.max_writable_pages) {
    return refuse(EINVAL);
  }

  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  if (host.stats.value(Stats::kRegisteredBytes) + length > settings.memlock_bytes) {
    return refuse(ENOMEM);
  }
  for (uint32_t tried = 0; tried < kMaxRegions; ++tried) {
    const uint32_t index = ++host.last_region % kMaxRegions;
    RegionEntry& entry = host.segment.regions.at(index);
    if (entry.remote_key != 0) continue;
    if (!host.budget.take(context.gid.device, Resource::kPages, pages, settings.max_pages)) break;
    entry.domain = pd->handle;
    entry.access = access;
    entry.device_address = iova;
    entry.host_address = reinterpret_cast<uint64_t>(addr);
    entry.bytes = length;
    entry.local_key = make_key(index, 24);
    entry.remote_key = make_key(index, 32);
    ++users_of(pd);
    count_region(host.stats, entry, 1);
    return new Region{{pd->context, pd, addr, length, index, entry.local_key, entry.remote_key},
                      pages};
  }
  return refuse(ENOMEM);
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, size_t length, uint64_t iova, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, iova, static_cast<unsigned>(access));
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  return ibv_reg_mr_iova(pd, addr, length, reinterpret_cast<uint64_t>(addr), access);
}

int ibv_dereg_mr(ibv_mr* mr) {
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  const std::unique_ptr<Region> region(static_cast<Region*>(mr));
  RegionEntry& entry = host.segment.regions.at(region->handle);
  host.segment.copies.cancel(entry.remote_key.exchange(0));
  count_region(host.stats, entry, -1);
  host.budget.give_back(Context::of(region->context).gid.device, Resource::kPages, region->pages);
  --users_of(region->pd);
  return 0;
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  if (attr->is_global == 0 || attr->port_num != 1) return refuse(EINVAL);
  const auto peer = std::bit_cast<Gid>(attr->grh.dgid);
  const Context& context = Context::of(pd->context);
  if (peer.prefix != context.gid.prefix || peer.zone != context.gid.zone) return refuse(EINVAL);
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  uint16_t number = host.segment.find_address_handle(pd->handle, peer);
  if (number == kNoAddressHandle) number = add_address_handle(host, context, pd->handle, peer);
  if (number == kNoAddressHandle) return refuse(ENOMEM);
  ++host.segment.address_handles.at(number).references;
  ++users_of(pd);
  host.stats.add(Stats::kAddressHandles, 1);
  return new AddressHandle{{.context = pd->context, .pd = pd, .handle = number},
                           std::make_shared<Link>(context.gid, peer)};
}

int ibv_destroy_ah(ibv_ah* ah) {
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  const std::unique_ptr<AddressHandle> handle(static_cast<AddressHandle*>(ah));
  handle->link->cut();
  AddressHandleEntry& entry = host.segment.address_handles.at(handle->handle);
  if (--entry.references == 0) {
    entry.domain = 0;
    host.budget.give_back(Context::of(handle->context).gid.device, Resource::kAddressHandles, 1);
  }
  --users_of(handle->pd);
  host.stats.add(Stats::kAddressHandles, -1);
  return 0;
}

}  // extern "C"
}  // namespace stele::fake_efa
