// Parses an RDB file as its bytes come, in pieces of any size. No I/O, and no tie to a thread.
//
// The bytes may be anything. It holds back only those of the one key that is not yet whole, and
// allocates nothing for a length until the bytes for it have come. The checksum is at the end, so
// nothing that it gives can be trusted before finish() has returned.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/codec/decoder.h"
#include "server/codec/file_writer.h"
#include "server/records/object.h"

namespace stele::server::rdb {

// Names the cause and the place, for an operator.
class FileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A part of a file's contents.
struct Contents {
  // Of `text`.
  struct Range {
    size_t offset = 0;
    size_t bytes = 0;
  };
  struct Key {
    int db;
    Range name;
    KeyHeader header;  // without the name
    Type type;
    Range string;
    std::unique_ptr<Object> collection;  // null for a string
  };

  std::string_view view(Range range) const { return {text.data() + range.offset, range.bytes}; }
  Range add_text(std::string_view bytes);

  std::vector<std::pair<std::string, std::string>> properties;
  std::vector<std::string> libraries;
  std::vector<std::string> modules;  // whose state outside any key was passed over
  std::vector<Key> keys;
  std::string text;
};

class FileReader {
 public:
  explicit FileReader(Limits limits) : limits_(limits) {}

  // Both add to `contents`, and throw a FileError, after which the reader is of no use.
  void feed(std::string_view bytes, Contents& contents);
  void finish(Contents& contents);

  // After finish(): how much followed the file's end, and was ignored.
  uint64_t trailing_bytes() const { return trailing_bytes_; }

 private:
  enum class Stage : uint8_t { kStart, kBody, kEnded };

  // Returns how much of `bytes` it has used.
  size_t parse(std::string_view bytes, Contents& contents, bool last);
  void read_start(Decoder& input);
  // These two change nothing unless they return.
  void read_item(Decoder& input, Contents& contents);
  void read_key(Form form, Decoder& input, Contents& contents);
  void read_end(Decoder& input, std::string_view unsummed);
  [[noreturn]] void fail(const DecodeError& error, uint64_t offset) const;

  Limits limits_;
  Stage stage_ = Stage::kStart;
  uint64_t version_ = 0;
  uint64_t offset_ = 0;    // in the file, of `held_`
  uint64_t checksum_ = 0;  // up to there
  uint64_t trailing_bytes_ = 0;
  std::string held_;
  // Twice what was last too little, so that a large value is parsed in linear time.
  size_t wanted_bytes_ = 0;

  int db_ = 0;
  KeyHeader header_;  // of the next key. It has its name while the value is being read.
  std::string name_scratch_;
  std::string scratch_;
};

}  // namespace stele::server::rdb
