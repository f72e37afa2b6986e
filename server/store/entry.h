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
#include "server/store/object.h"

namespace stele::server {

class Blob;

inline constexpr int64_t kNoExpiry = -1;

class Entry {
 public:
  // The first five hold an Object of the Type with the same value.
  enum class Kind : uint8_t { kText, kHash, kList, kSet, kSortedSet, kInline, kBlob };

  static constexpr size_t kMaxInlineValueBytes = (size_t{1} << 18) - 1;
  static constexpr int kAccessBits = 28;

  static constexpr size_t footprint_of(size_t key_bytes, size_t payload_bytes) {
    return protocol::padded(sizeof(Entry) + key_bytes + payload_bytes);
  }

  Kind kind() const { return static_cast<Kind>(kind_); }
  Type type() const { return kind() < Kind::kInline ? static_cast<Type>(kind_) : Type::kString; }
  std::string_view key() const {
    return {tail(), kind() == Kind::kInline ? sizes_ & protocol::kMaxKeyBytes : sizes_};
  }
  uint64_t hash() const { return hash_bytes(key()); }
  int64_t expires_at_ms() const { return expires_at_ms_; }
  bool expires() const { return expires_at_ms_ != kNoExpiry; }

  template <typename T>
  const T& as() const {
    assert(kind_ == static_cast<uint32_t>(T::kType));
    return static_cast<const T&>(*object());
  }

  // The rest is for the store.
  std::string_view payload() const {
    return {key().end(), kind() == Kind::kInline ? sizes_ >> kKeyBits : sizeof(void*)};
  }
  size_t footprint() const { return footprint_of(key().size(), payload().size()); }
  Object* object() const { return kind() < Kind::kInline ? pointer<Object>() : nullptr; }
  Blob* blob() const { return kind() == Kind::kBlob ? pointer<Blob>() : nullptr; }

  uint64_t stamp() const { return stamp_; }
  bool published() const { return published_ != 0; }
  uint32_t access() const { return access_; }
  void set_access(uint32_t access) { access_ = access; }
  void set_expiry(int64_t at_ms) { expires_at_ms_ = at_ms; }

 private:
  friend class Records;

  static constexpr int kKeyBits = 14;

  const char* tail() const { return reinterpret_cast<const char*>(this + 1); }
  template <typename T>
  T* pointer() const {
    void* target = nullptr;
    std::memcpy(&target, key().end(), sizeof target);
    return static_cast<T*>(target);
  }

  uint64_t stamp_;
  int64_t expires_at_ms_;
  uint32_t sizes_;  // the key's length, and above it an inline value's
  uint32_t access_ : kAccessBits;
  uint32_t kind_ : 3;
  uint32_t published_ : 1;
};

static_assert(sizeof(Entry) == protocol::kRecordHeaderBytes);

}  // namespace stele::server
