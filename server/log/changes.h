// The form in which a store's changes travel to another. No I/O.
//
//   change:  kind (1 byte)  database (1)  key (RDB length, bytes)  body (8 bytes of length, bytes)
//
// Values are in RDB's forms, uncompressed. Functions, users and settings go whole, under an empty
// key.
#pragma once

#include <functional>
#include <string_view>

#include "server/access/access.h"
#include "server/codec/decoder.h"
#include "server/codec/encoder.h"
#include "server/config/shard_settings.h"
#include "server/scripting/library.h"
#include "server/store/store.h"

namespace stele::server {

struct Change {
  enum class Kind : uint8_t {
    kPut = 1,  // expiry, form, value
    kEdit,     // time, and the words of a command
    kExpiry,   // expiry
    kRemove,
    kFlush,
    kSwap,       // the other database
    kFunctions,  // each library's code
    kUsers,      // whether they are as the server started; then each one's serial and description
    kSettings,   // names and values
  };

  // Throws an rdb::DecodeError.
  static Change read(rdb::Decoder& input);

  Kind kind;
  Key key;
  std::string_view body;
};

// Appends changes to a buffer.
class ChangeWriter {
 public:
  // `on_progress` is called now and then while a large collection is written. All must outlive it.
  ChangeWriter(rdb::Chunk& buffer, Store& store, const std::function<void()>& on_progress)
      : buffer_(buffer), store_(store), on_progress_(on_progress) {}

  void put(int db, const Entry& entry);
  void edit(Key key, resp::Args command);
  void set_expiry(Key key, int64_t at_ms);
  void remove(Key key) { end(begin(Change::Kind::kRemove, key)); }
  void flush(int db) { end(begin(Change::Kind::kFlush, {db})); }
  void swap(int a, int b);
  void functions(const LibrarySet& libraries);
  void users(const Access& access);
  void settings(const ShardSettings& settings);

 private:
  // Returns where the body begins.
  size_t begin(Change::Kind kind, Key key);
  void end(size_t body);
  void text(std::string_view bytes);

  rdb::Chunk& buffer_;
  rdb::Encoder output_{buffer_};
  Store& store_;
  const std::function<void()>& on_progress_;
};

}  // namespace stele::server
