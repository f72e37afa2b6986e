#include "proxy/reader/key_read.h"

#include <cassert>

#include "common/base/ranks.h"

namespace stele::proxy {
namespace {

Ranks ranks_of(const KeyRead& key) {
  return Ranks::of_getrange(key.scope.start, key.scope.stop, key.descriptor.value_bytes);
}

// Cuts a large value's extents down to the range. What is left has no checksum, and is never
// cached.
void narrow(KeyRead& key) {
  CachedDescriptor& descriptor = key.descriptor;
  const Ranks wanted = ranks_of(key);
  if (wanted.count == descriptor.value_bytes) return;
  std::vector<protocol::Extent> extents;
  size_t passed = 0;
  for (size_t i = 0; passed < wanted.end(); ++i) {
    const protocol::Extent extent = descriptor.value_extent(i);
    const size_t first = std::max(wanted.first, passed) - passed;
    const size_t end = std::min<size_t>(wanted.end() - passed, extent.bytes);
    if (first < end) extents.push_back({extent.offset + first, static_cast<uint32_t>(end - first)});
    passed += extent.bytes;
  }
  key.narrowed = true;
  key.head_only = extents.empty();
  key.offset = 0;
  if (!extents.empty()) {
    // Reads start at a word.
    key.offset = extents[0].offset % 8;
    extents[0] = {extents[0].offset - key.offset, extents[0].bytes + key.offset};
  }
  descriptor.value_bytes = static_cast<uint32_t>(key.offset + wanted.count);
  descriptor.large =
      Ref<LargeValue>(extents.empty() ? nullptr : new LargeValue(std::move(extents)));
}

}  // namespace

void plan_read(KeyRead& key, RecordPart part) {
  key.source = KeyRead::Source::kRecord;
  key.head_only = part == RecordPart::kHead;
  if (!key.descriptor.large) return;
  if (key.head_only) {
    key.descriptor.large = {};
  } else if (key.need == Need::kRange) {
    narrow(key);
  }
}

ReadResult result_of(const KeyRead& read) {
  using Kind = ReadResult::Kind;
  using Source = KeyRead::Source;
  const CachedDescriptor& descriptor = read.descriptor;
  if (read.source == Source::kServer) return {Kind::kAskServer, read.refusal};
  assert(read.refusal == Fallback::kNone && read.source > Source::kServer);
  if (read.source == Source::kMissing || read.source == Source::kAbsence) {
    return {Kind::kMissing, read.why_fetched};
  }
  if (read.source == Source::kOtherType ||
      (read.one_sided() && !suits(read.need, descriptor.kind))) {
    return {Kind::kOtherType, read.why_fetched};
  }

  ReadResult result{Kind::kFound, read.why_fetched, read.source == Source::kNearCopy};
  if (read.need == Need::kType) {
    result.type = type_of(descriptor.kind).value_or(protocol::ValueType::kString);
  } else if (read.need == Need::kLength) {
    result.number = descriptor.value_bytes;
  } else if (!uses_key(read.need)) {
    const bool expires = descriptor.expires != CachedDescriptor::kNever;
    result.number = expires ? static_cast<int64_t>(read.word) : ReadResult::kNeverExpires;
  } else {
    result.value = {read.value, descriptor.value_bytes};
    result.owner = read.owner.get();
  }
  if (read.narrowed) {
    result.value = result.value.subspan(read.offset);
  } else if (read.need == Need::kRange) {
    const Ranks ranks = ranks_of(read);
    result.value = result.value.subspan(ranks.first, ranks.count);
  }
  return result;
}

}  // namespace stele::proxy
