// Reads any bytes as an RDB file. What comes of it must not depend on how they are cut, and a short
// file must not make it allocate much, whatever lengths it claims.
#include <sanitizer/allocator_interface.h>

#include <algorithm>
#include <string>

#include "server/codec/file_reader.h"
#include "tests/fuzz/fuzzing.h"

namespace stele::server {
namespace {

using fuzzing::require;

size_t largest_allocation = 0;

std::string outcome(std::string_view file, size_t piece_bytes) {
  // No limit is set, so only the file's own length can bound what is allocated.
  rdb::FileReader reader({UINT64_MAX});
  rdb::Contents contents;
  try {
    for (size_t at = 0; at < file.size(); at += piece_bytes)
      reader.feed(file.substr(at, piece_bytes), contents);
    reader.finish(contents);
  } catch (const rdb::FileError& error) {
    return error.what();
  }
  std::string summary = contents.text + std::to_string(reader.trailing_bytes());
  for (const rdb::Contents::Key& key : contents.keys) {
    require(fuzzing::lies_within(contents.view(key.name), contents.text), "a name is in the text");
    require(!key.collection || !key.collection->empty(), "no collection is empty");
    summary += std::to_string(key.db) + std::to_string(key.header.expires_at_ms);
  }
  return summary + std::to_string(contents.properties.size() + contents.libraries.size() +
                                  contents.modules.size());
}

void check(std::string_view file) {
  // LZF expands 88 times at most, and a parsed element takes some tens of bytes.
  constexpr size_t kMaxExpansion = size_t{88} * 64;
  largest_allocation = 0;
  const std::string whole = outcome(file, SIZE_MAX / 2);
  require(largest_allocation <= 8192 + kMaxExpansion * file.size(), "no length is taken on trust");
  for (const size_t bytes : fuzzing::small_piece_sizes(file)) {
    require(outcome(file, bytes) == whole, "pieces give the same as the whole");
  }
}

}  // namespace
}  // namespace stele::server

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  using stele::server::largest_allocation;
  __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void*, size_t bytes) {
        largest_allocation = std::max(largest_allocation, bytes);
      },
      [](const volatile void*) {});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stele::server::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
