// A stream in RDB: its nodes, its counters, and its groups with their pending entries.
//
// A node is an id and a listpack. The listpack has the numbers of live and of deleted entries, the
// field names that entries may share, and a zero. Each entry is then its flags, its id as two
// differences from the node's, its values (with a count and their names, unless it shares those),
// and the number of elements that all this took.
//
// Nodes and blocks correspond, so a trim with `~` takes the same entries after a round trip.
#pragma once

#include <cstdint>
#include <memory>

#include "server/codec/decoder.h"
#include "server/codec/encoder.h"
#include "server/codec/format.h"
#include "server/codec/steps.h"
#include "server/types/stream.h"

namespace stele::server::rdb {

// An entry's flags.
inline constexpr int64_t kEntryDeleted = 1;
inline constexpr int64_t kEntrySharesNames = 2;

// An entry repeats the node's names for a few bytes, so their expansion has to be bounded apart. A
// node of up to this many entries is never refused, and Redis's have 100 by default. Nor is any
// that write_stream() makes.
inline constexpr uint64_t kMaxNodeExpansion = 256;

constexpr int64_t elements_of_entry(size_t fields, bool shares_names) {
  return static_cast<int64_t>(shares_names ? 3 + fields : 4 + 2 * fields);
}

// As read_value(), for one of the five forms of a stream.
std::unique_ptr<Stream> read_stream(Form form, Decoder& input);
// In the form kStream2.
Steps write_stream(const Stream& stream, Encoder output);

}  // namespace stele::server::rdb
