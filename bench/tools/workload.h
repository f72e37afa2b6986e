// What a stream of load asks for. The same settings and seed give the same requests in the same
// order, whichever server they go to.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bench/tools/socket.h"

namespace stele::bench {

struct Settings {
  std::string host = "127.0.0.1";
  std::vector<uint16_t> ports;  // clients take them in turn
  uint64_t clients = 1;
  uint64_t pipeline = 1;
  double rate = 0;        // requests a second; zero: as fast as replies come
  uint64_t requests = 0;  // zero: no bound
  double seconds = 0;     // zero: no bound
  // For the first stream: "ready" is printed as it starts, and SIGINT ends it as `seconds` would.
  bool until_interrupted = false;

  // A key is the prefix and a zero-padded number. The defaults give redis-benchmark's keys.
  std::string prefix = "key:";
  uint64_t key_bytes = 16;
  uint64_t keys = 1;
  bool sequential = false;
  double zipf = 0;  // the exponent; zero: uniform

  double reads = 1;          // the share of GETs; the rest are SETs
  bool fill_misses = false;  // a miss is followed by a SET, as in a look-aside cache
  uint64_t value_bytes = 256;
  double sigma = 0;   // if positive, sizes are log-normal with `value_bytes` as their median
  bool json = false;  // values differ, and are cut from JSON records; else all are the same letters
  uint64_t ttl_seconds = 0;  // each SET draws a TTL between half of this and all of it
  // If positive, keys are hashes of so many values: a write is an HSET of them all, and a read an
  // HMGET of every other one.
  uint64_t fields = 0;
  bool extend_hits = false;  // a hit is followed by an EXPIRE, as in a session store
  // If not empty, every request is this, and its reply may be anything but an error or a null.
  // Spaces part its words. <key> and <value> stand for those, and <LOW..HIGH> for a number drawn
  // uniformly, which is whole unless LOW has a point.
  std::string command;
  bool wait = false;  // each batch ends with WAIT 1, and is answered only when that gives 1
  uint64_t seed = 1;

  // Takes NAME=VALUE, with the members' names. Throws on anything else.
  void set(std::string_view assignment);
};

class Workload {
 public:
  // Keeps a reference to `settings`, and throws if they make no sense.
  explicit Workload(const Settings& settings);

  uint64_t next_key();
  bool next_is_read() { return uniform() < settings_.reads; }

  // The values in the reply to a read of a hash.
  uint64_t fields_read() const { return (settings_.fields + 1) / 2; }
  void write_get(uint64_t key, Output& output);
  void write_expire(uint64_t key, Output& output);
  // Returns the size of key and value. `output` borrows the value from this object.
  uint64_t write_set(uint64_t key, Output& output);
  // Settings::command. `output` borrows from this object.
  void write_command(uint64_t key, Output& output);

 private:
  struct Word {
    enum class Kind : uint8_t { kText, kKey, kValue, kWhole, kReal };

    Kind kind = Kind::kText;
    std::string_view text;
    double low = 0;
    double high = 0;
  };

  static Word parse_word(std::string_view text);
  uint64_t random();
  double uniform();  // in [0, 1)
  std::string_view next_value();
  std::string json_record();
  void begin_command(std::string_view name, uint64_t key, uint64_t further_words, Output& output);
  void write_key(uint64_t key, Output& output);

  const Settings& settings_;
  uint64_t random_state_;
  uint64_t position_ = 0;
  std::vector<double> cumulative_weights_;  // by Zipf rank
  std::string key_;                         // as a bulk string
  std::vector<std::string> field_names_;
  std::vector<Word> command_;
  std::string values_;  // every value is a part of this
};

void write_bulk(std::string_view bytes, Output& output);

}  // namespace stele::bench
