// Makes a key's value from any of RDB's forms, but those of modules.
//
// The bytes may be anything. A value that comes back is one that commands could have built: no
// duplicates, no NaN, and no empty collection but a stream.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/codec/decoder.h"
#include "server/codec/format.h"
#include "server/records/object.h"

namespace stele::server::rdb {

struct Value {
  Type type;
  std::unique_ptr<Object> object;  // null for a string
  std::string_view text;           // a string's: a view of the input or of the scratch
};

// `form` is the byte that announced the value, and may be no Form. Throws a DecodeError. After
// kTruncated, the value can be read again from its start once there is more input.
Value read_value(Form form, Decoder& input, std::string& scratch);

}  // namespace stele::server::rdb
