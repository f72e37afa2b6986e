// A key with its metadata, followed in memory by the key's bytes and then by the value or a pointer
// to it. In the arena it is the record of common/protocol/record.h; on the heap it has the same
// form.
//
// Commands only ever see a `const Entry*`. It is valid until its key is changed or the command
// ends.
#pragma once

#include <cassert>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "common/base/hash.h"
#include "common/protocol/record.h"
#include "server/records/object.h"

namespace stele::server {

class Blob;

inline constexpr int64_t kNoExpiry = protocol::kNoDeadline;

class Entry {
 public:
  using Kind = protocol::RecordKind;

  static constexpr size_t footprint_of(Kind kind, size_t key_bytes, size_t payload_bytes) {
    const size_t checksum_bytes = has_readable_payload(kind) ? protocol::kRecordChecksumBytes : 0;
    return protocol::padded(sizeof(Entry) + key_bytes + payload_bytes + checksum_bytes);
  }

  Kind kind() const { return header_.kind(); }
  Type type() const { return protocol::type_of(kind()).value_or(Type::kString); }
  std::string_view key() const {
    return {reinterpret_cast<const char*>(this + 1), header_.key_bytes()};
  }
  uint64_t hash() const { return hash_bytes(key()); }
  int64_t expires_at_ms() const { return header_.deadline_ms; }
  bool expires() const { return expires_at_ms() != kNoExpiry; }

  template <typename T>
  const T& as() const {
    assert(kind() == static_cast<Kind>(T::kType));
    return static_cast<const T&>(*object());
  }

  // The rest is for the store, and for the views of values.
  std::string_view payload() const { return {key().end(), header_.payload_bytes()}; }
  size_t footprint() const { return footprint_of(kind(), key().size(), payload().size()); }
  Object* object() const { return kind() < Kind::kInline ? pointer<Object>() : nullptr; }
  Editable* editable() const {
    return kind() <= Kind::kHash ? static_cast<Editable*>(object()) : nullptr;
  }
  Blob* blob() const { return kind() >= Kind::kListedBlob ? pointer<Blob>() : nullptr; }

  uint64_t stamp() const { return header_.stamp; }
  uint32_t access() const { return header_.access; }
  void set_access(uint32_t access) { header_.access = access; }
  void set_expiry(int64_t at_ms) { header_.deadline_ms = at_ms; }

 private:
  friend class Records;

  template <typename T>
  T* pointer() const {
    void* target = nullptr;
    std::memcpy(&target, key().end(), sizeof target);
    return static_cast<T*>(target);
  }

  protocol::RecordHeader header_;
};

static_assert(sizeof(Entry) == protocol::kRecordHeaderBytes && sizeof(void*) == sizeof(uint64_t));

}  // namespace stele::server
