// The commands that the proxy answers from records: what each needs of its keys, and its reply.
#pragma once

#include "common/resp/writer.h"
#include "proxy/forward/request.h"
#include "proxy/reader/read_batch.h"

namespace stele::proxy {

inline constexpr std::string_view kWrongTypeError =
    "WRONGTYPE Operation against a key holding the wrong kind of value";

// In all of these, the request is_read().

inline resp::Args keys_of(const Request& request) {
  return request.args.subspan(1, request.command->keys.last < 0 ? std::dynamic_extent : 1);
}
Need need_of(const Request& request);
// The server has the error for such a request, and it has no scope.
bool has_faulty_arguments(const Request& request);
Scope scope_of(const Request& request);

// As GET does, and MGET for each key.
void write_string_or_null(const ReadResult& result, resp::Writer reply);
// For any read but MGET and EXISTS, unless its key is of another type.
void write_read_reply(const Request& request, const ReadResult& result, resp::Writer reply);

}  // namespace stele::proxy
