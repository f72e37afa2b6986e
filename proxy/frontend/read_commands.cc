#include "proxy/frontend/read_commands.h"

#include <algorithm>
#include <cassert>
#include <optional>

#include "common/protocol/packed_hash.h"

namespace stele::proxy {
namespace {

using commands::Read;

void write_field(const protocol::PackedHash& hash, std::string_view name, resp::Writer reply) {
  const std::optional<std::string_view> value = hash.find(name);
  value ? reply.bulk(*value) : reply.null();
}

void write_hash_reply(Read read, resp::Args args, const protocol::PackedHash& hash,
                      resp::Writer reply) {
  switch (read) {
    case Read::kHget:
      return write_field(hash, args[2], reply);
    case Read::kHmget:
      reply.array(args.size() - 2);
      for (const std::string_view name : args.subspan(2)) write_field(hash, name, reply);
      return;
    case Read::kHlen:
      return reply.integer(static_cast<int64_t>(hash.size()));
    case Read::kHexists:
      return reply.integer(hash.find(args[2]) ? 1 : 0);
    case Read::kHstrlen:
      return reply.integer(std::ssize(hash.find(args[2]).value_or("")));
    default:
      assert(read == Read::kHgetAll || read == Read::kHkeys || read == Read::kHvals);
      read == Read::kHgetAll ? reply.map(hash.size()) : reply.array(hash.size());
      for (size_t i = 0; i < hash.size(); ++i) {
        if (read != Read::kHvals) reply.bulk(hash[i].name);
        if (read != Read::kHkeys) reply.bulk(hash[i].value);
      }
  }
}

}  // namespace

Need need_of(const Request& request) {
  switch (request.command->routing.read) {
    case Read::kGet:
    case Read::kMget:
      return Need::kString;
    case Read::kGetRange:
      return Need::kRange;
    case Read::kStrlen:
      return Need::kLength;
    case Read::kExists:
    case Read::kType:
      return Need::kType;
    case Read::kTtl:
      return Need::kSecondsLeft;
    case Read::kPttl:
      return Need::kMillisecondsLeft;
    default:
      return Need::kFields;
  }
}

bool has_faulty_arguments(const Request& request) {
  return request.command->routing.read == Read::kGetRange &&
         !(resp::parse_integer(request.args[2]) && resp::parse_integer(request.args[3]));
}

Scope scope_of(const Request& request) {
  const Read read = request.command->routing.read;
  if (read == Read::kHmget) return {.copies = static_cast<uint32_t>(request.args.size() - 2)};
  if (read != Read::kGetRange) return {};
  const int64_t start = resp::parse_integer(request.args[2]).value();
  const int64_t stop = resp::parse_integer(request.args[3]).value();
  // That is empty for any string, and might no longer be so once both are clamped.
  if (start < 0 && start > stop) return {-1, -2};
  const auto clamped = [](int64_t position) {
    return static_cast<int32_t>(std::clamp<int64_t>(position, INT32_MIN, INT32_MAX));
  };
  return {clamped(start), clamped(stop)};
}

void write_string_or_null(const ReadResult& result, resp::Writer reply) {
  if (result.kind != ReadResult::Kind::kFound) return reply.null();
  if (result.owner == nullptr) return reply.bulk({result.value.data(), result.value.size()});
  // Framed in its margins, it goes out in one piece, and its pages can be given to the socket.
  const std::span<char> framed = resp::frame_bulk(result.value);
  reply.output().lend({framed.data(), framed.size()}, result.owner);
}

void write_read_reply(const Request& request, const ReadResult& result, resp::Writer reply) {
  const bool found = result.kind == ReadResult::Kind::kFound;
  assert(found || result.kind == ReadResult::Kind::kMissing);
  switch (const Read read = request.command->routing.read) {
    case Read::kGet:
      return write_string_or_null(result, reply);
    case Read::kGetRange:
      return found ? write_string_or_null(result, reply) : reply.bulk("");
    case Read::kStrlen:
      return reply.integer(found ? result.number : 0);
    case Read::kType:
      return reply.status(found ? protocol::type_name(result.type) : "none");
    case Read::kTtl:
    case Read::kPttl:
      return reply.integer(found ? result.number : -2);
    default:
      const protocol::PackedHash hash({result.value.data(), result.value.size()});
      return write_hash_reply(read, request.args, hash, reply);
  }
}

}  // namespace stele::proxy
