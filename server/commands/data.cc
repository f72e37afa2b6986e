#include "server/commands/data.h"

namespace stele::server {

void extend_text(Text& text, size_t bytes) {
  // A std::string doubles, and maxmemory would count all that slack. A long one gets an eighth.
  constexpr size_t kMaxDoubledBytes = size_t{1} << 20;
  if (bytes > text.bytes.capacity() && bytes > kMaxDoubledBytes) {
    std::string roomier;
    roomier.reserve(bytes + text.bytes.size() / 8);
    roomier += text.bytes;
    text.bytes.swap(roomier);
  }
  if (bytes > text.bytes.size()) text.bytes.resize(bytes);
}

}  // namespace stele::server
