// Values that live on the heap and are served over RESP.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace stele::server {

enum class Type : uint8_t { kString, kHash, kList, kSet, kSortedSet };

// A subclass also declares `static constexpr Type kType`, and is default-constructible as empty.
class Object {
 public:
  virtual ~Object() = default;

  // In constant time: the store asks around every edit.
  virtual size_t memory_bytes() const = 0;
  // Whether its key should go, as a collection's does with its last element.
  virtual bool empty() const = 0;
  virtual std::unique_ptr<Object> clone() const = 0;
  // For OBJECT ENCODING.
  virtual std::string_view encoding() const = 0;
  // Frees about `blocks` of its heap blocks, and returns how many. Fewer means that the destructor
  // has next to nothing left to do. Afterwards only this and memory_bytes() may be called.
  virtual size_t shed(size_t blocks) = 0;
};

// A string under APPEND, SETRANGE, SETBIT or INCR. It is not published until its edits have
// stopped, so an edit never copies it whole.
class Text final : public Object {
 public:
  static constexpr Type kType = Type::kString;

  size_t memory_bytes() const override { return sizeof(Text) + bytes.capacity(); }
  bool empty() const override { return false; }
  std::unique_ptr<Object> clone() const override { return std::make_unique<Text>(*this); }
  std::string_view encoding() const override { return "raw"; }
  size_t shed(size_t /*blocks*/) override { return 0; }

  std::string bytes;
  uint32_t reads_since_edit = 0;
};

}  // namespace stele::server
