// Values that live on the heap, where only the server can read them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "common/protocol/record.h"

namespace stele::server {

using Type = protocol::ValueType;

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

// A string or a hash. It is on the heap while it is being edited, so that an edit never copies it
// whole, and becomes a record once it is being read instead.
class Editable : public Object {
 public:
  // The bytes of the string, or of the names and values. In constant time.
  virtual size_t text_bytes() const = 0;
  // The length of payload(), likewise.
  virtual size_t payload_bytes() const = 0;
  // As its record would hold it. The result may be a view of `scratch`.
  virtual std::string_view payload(std::string& scratch) const = 0;

  uint32_t reads_since_edit = 0;
  // Further reads to wait for, to pay for a record that an edit took apart before.
  uint32_t reads_owed = 0;
};

// A string under APPEND, SETRANGE, SETBIT or INCR.
class Text final : public Editable {
 public:
  static constexpr Type kType = Type::kString;

  size_t memory_bytes() const override { return sizeof(Text) + bytes.capacity(); }
  bool empty() const override { return false; }
  std::unique_ptr<Object> clone() const override { return std::make_unique<Text>(*this); }
  std::string_view encoding() const override { return "raw"; }
  size_t shed(size_t /*blocks*/) override { return 0; }
  size_t text_bytes() const override { return bytes.size(); }
  size_t payload_bytes() const override { return bytes.size(); }
  std::string_view payload(std::string& /*scratch*/) const override { return bytes; }

  std::string bytes;
};

}  // namespace stele::server
