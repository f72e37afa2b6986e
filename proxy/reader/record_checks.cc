#include "proxy/reader/record_checks.h"

#include <cassert>
#include <cstring>

#include "common/protocol/checksum.h"
#include "common/protocol/safeguards.h"

namespace stele::proxy {

using protocol::enforced;
using protocol::Safeguard;

Fallback check_stamp(const CachedDescriptor& descriptor, const void* stamp) {
  const bool changed = std::memcmp(stamp, &descriptor.stamp, protocol::kStampBytes) != 0;
  return changed && enforced(Safeguard::kStampCheck) ? Fallback::kStamp : Fallback::kNone;
}

Fallback check_record(const CachedDescriptor& descriptor, std::string_view key,
                      const char* record) {
  if (check_stamp(descriptor, record) != Fallback::kNone) return Fallback::kStamp;
  const std::string_view stored_key(record + protocol::kRecordHeaderBytes, descriptor.key_bytes);
  return stored_key == key || !enforced(Safeguard::kKeyComparison) ? Fallback::kNone
                                                                   : Fallback::kChecksum;
}

bool payload_is_intact(std::string_view payload) {
  const uint64_t checksum = protocol::checksum(payload);
  return std::memcmp(payload.end(), &checksum, protocol::kRecordChecksumBytes) == 0;
}

Fallback adopt_record(std::string_view record, std::string_view key,
                      const protocol::Greeting& server, CachedDescriptor& descriptor) {
  const size_t head_bytes = protocol::kRecordHeaderBytes + key.size();
  assert(record.size() >= head_bytes && descriptor.from_index);
  protocol::RecordHeader header{};
  std::memcpy(&header, record.data(), sizeof header);
  // A later stamp stands for a change that the bucket did not show, such as a new database.
  if ((header.stamp == protocol::kDeadStamp && enforced(Safeguard::kStampAlive)) ||
      (header.stamp > descriptor.stamp && enforced(Safeguard::kStampWithinVersion))) {
    return Fallback::kStamp;
  }
  const bool same_key = header.key_bytes() == key.size() &&
                        record.substr(protocol::kRecordHeaderBytes).starts_with(key);
  if ((!same_key && enforced(Safeguard::kKeyComparison)) || !type_of(header.kind())) {
    return Fallback::kIndex;
  }
  // The deadline was sampled after the stamp, and is already the next one's.
  const bool expires = header.deadline_ms != protocol::kNoDeadline;
  if (expires != (descriptor.expires != CachedDescriptor::kNever)) return Fallback::kStamp;

  const size_t payload_bytes = has_readable_payload(header.kind()) ? header.payload_bytes() : 0;
  if (payload_bytes + protocol::kRecordChecksumBytes > descriptor.value_bytes) {
    return Fallback::kChecksum;
  }
  descriptor.stamp = header.stamp;
  descriptor.kind = header.kind();
  descriptor.value_bytes = static_cast<uint32_t>(payload_bytes);
  if (expires) descriptor.expires = std::min(header.deadline_ms, CachedDescriptor::kNever - 1);
  if (header.kind() != protocol::RecordKind::kListedBlob) return Fallback::kNone;

  protocol::Grant list{};
  const std::string_view payload = record.substr(head_bytes, payload_bytes);
  if (record.size() == head_bytes || !payload_is_intact(payload) ||
      !protocol::parse_extent_list(payload, server, list)) {
    return Fallback::kChecksum;
  }
  descriptor.checksum = list.descriptor.checksum;
  descriptor.value_bytes = list.descriptor.value_bytes;
  descriptor.large = Ref<LargeValue>(new LargeValue(std::move(list.extents)));
  return Fallback::kNone;
}

}  // namespace stele::proxy
