#include "server/types/hash.h"

namespace stele::server {
namespace {

// Taking this many fields apart and packing them again costs about as much as a command.
constexpr size_t kFieldsPerRead = 32;

}  // namespace

Hash::Hash(std::string_view packed_hash) : FieldMap(kMaxPackedFields) {
  const protocol::PackedHash fields(packed_hash);
  reserve(fields.was_table(), packed_hash.size());
  for (size_t i = 0; i < fields.size(); ++i) append(fields[i]);
  reads_owed = static_cast<uint32_t>(fields.size() / kFieldsPerRead);
}

std::string_view Hash::payload(std::string& scratch) const {
  protocol::HashPacker packer(scratch, size(), /*was_table=*/!packed());
  scan_all(*this, [&](Field field) { packer.add(field); });
  return scratch;
}

HashView::HashView(const Entry* entry) {
  if (entry == nullptr) return;
  if (entry->kind() == Entry::Kind::kPackedHash) {
    packed_ = protocol::PackedHash(entry->payload());
  } else {
    heap_ = &entry->as<Hash>();
  }
}

std::string_view HashView::encoding() const {
  if (heap_ != nullptr) return heap_->encoding();
  return packed_.was_table() ? "hashtable" : "listpack";
}

}  // namespace stele::server
