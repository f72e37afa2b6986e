// The checks of the proxy's own copy of a record. What the session must vouch for is in
// lease_state.h. No I/O and no clock.
#pragma once

#include <span>
#include <string_view>

#include "common/protocol/messages.h"
#include "proxy/session/descriptor_cache.h"

namespace stele::proxy {

// These two are for a descriptor's record. They look at the stamp, or at the stamp and the key.
Fallback check_stamp(const CachedDescriptor& descriptor, const void* stamp);
Fallback check_record(const CachedDescriptor& descriptor, std::string_view key, const char* record);

// Whether a record's payload fits the checksum that lies behind it.
bool payload_is_intact(std::string_view payload);

// For the record that a slot pointed at, of which `record` is at least the head. If it is the key's
// and was current when the bucket was sealed, it makes the provisional descriptor of key_read.h a
// real one. A list of extents is always checked against its checksum.
Fallback adopt_record(std::string_view record, std::string_view key,
                      const protocol::Greeting& server, CachedDescriptor& descriptor);

}  // namespace stele::proxy
