#include "server/records/string_value.h"

#include <algorithm>

namespace stele::server {

StringValue::StringValue(const Entry& entry, Arena& arena) : blob_(entry.blob()) {
  if (entry.kind() == Entry::Kind::kText) {
    whole_ = entry.as<Text>().bytes;
  } else if (blob_ == nullptr) {
    whole_ = entry.payload();
    if (arena.contains(&entry)) owner_ = &arena.slab_of(&entry);
  }
}

std::string_view StringValue::flat(std::string& scratch, size_t offset, size_t bytes) const {
  if (blob_ == nullptr) return whole_.substr(offset, bytes);
  scratch.clear();
  scratch.reserve(std::min(bytes, size() - offset));
  for_each_piece(offset, bytes, [&](std::string_view piece, Shared*) { scratch += piece; });
  return scratch;
}

void StringValue::write(resp::Writer reply, size_t offset, size_t bytes) const {
  if (blob_ == nullptr) return reply.bulk(whole_.substr(offset, bytes), owner_);
  reply.begin_bulk(std::min(bytes, size() - offset));
  for_each_piece(offset, bytes,
                 [&](std::string_view piece, Shared* owner) { reply.output().lend(piece, owner); });
  reply.end_bulk();
}

}  // namespace stele::server
