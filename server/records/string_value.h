// A read-only view of a string entry's value, whichever way it is stored. Valid as long as the
// entry.
#pragma once

#include <string>
#include <string_view>

#include "common/resp/writer.h"
#include "server/records/arena.h"
#include "server/records/blob.h"
#include "server/records/entry.h"

namespace stele::server {

class StringValue {
 public:
  StringValue(const Entry& entry, Arena& arena);

  size_t size() const { return blob_ != nullptr ? blob_->size() : whole_.size(); }

  // Calls `visit(std::string_view, Shared* owner)` for the pieces of a range, in order.
  template <typename Visit>
  void for_each_piece(size_t offset, size_t bytes, Visit&& visit) const {
    if (blob_ == nullptr) return visit(whole_.substr(offset, bytes), owner_);
    for (const Blob::Piece& piece : blob_->pieces()) {
      if (bytes == 0) return;
      const size_t skipped = std::min(offset, piece.bytes.size());
      const auto part =
          std::string_view(piece.bytes.data(), piece.bytes.size()).substr(skipped, bytes);
      offset -= skipped;
      bytes -= part.size();
      if (!part.empty()) visit(part, &blob_->owner_of(piece));
    }
  }

  // A range as one view, which is of `scratch` if it had to be put together.
  std::string_view flat(std::string& scratch, size_t offset = 0,
                        size_t bytes = std::string_view::npos) const;

  // As a bulk string. Long values are not copied, and stay as they are now until they are sent.
  void write(resp::Writer reply, size_t offset = 0, size_t bytes = std::string_view::npos) const;

 private:
  const Blob* blob_;
  std::string_view whole_;
  Shared* owner_ = nullptr;
};

}  // namespace stele::server
