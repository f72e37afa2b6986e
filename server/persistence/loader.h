// Replaces the store's keys and functions with those of an RDB file, from disk or from a primary.
//
// The background thread reads and parses, and the loop stores a piece in each turn. The engine is
// loading from the loader's making until its end, so no client and no proxy sees a part of the
// file. If it fails, the store is left empty.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/codec/file_reader.h"
#include "server/engine/engine.h"
#include "server/persistence/background.h"
#include "server/persistence/snapshot_file.h"

namespace stele::server {

// Of the load that is under way, or the last.
struct LoadReport {
  // For the log, and for INFO.
  std::string summary() const;
  std::string info(bool loading) const;

  int64_t started_unix_ms = 0;
  uint64_t total_bytes = 0;  // zero: not known
  uint64_t loaded_bytes = 0;
  uint64_t loaded_keys = 0;
  uint64_t expired_keys = 0;
  uint64_t foreign_keys = 0;  // of other shards' slots
  uint64_t evicted_keys = 0;
  int stream_db = 0;  // where a primary's next commands apply
};

class Loader {
 public:
  struct Context {
    net::Loop& loop;
    Engine& engine;
    BackgroundThread& thread;
    LoadReport& report;
  };
  // Called once, from the loop, with an empty error for success. It may destroy the loader, and
  // while the loop runs nothing else may.
  using Ended = std::function<void(const std::string& error)>;

  // Reads the file by itself.
  Loader(const Context& context, InputFile file, Ended ended);
  // Is fed by its owner, whom `on_room` tells when it takes more. It may destroy no loader.
  Loader(const Context& context, std::function<void()> on_room, Ended ended);

  bool has_room() const;
  void feed(std::string_view bytes);
  void finish();
  // It ends with this error, unless it has one already.
  void abort(const std::string& error);

 private:
  struct Parser {
    rdb::FileReader reader;
    std::optional<InputFile> file;
  };
  struct Piece {
    rdb::Contents contents;
    size_t file_bytes = 0;
    uint64_t trailing_bytes = 0;
    bool last = false;
  };

  Loader(const Context& context, std::optional<InputFile> file, std::function<void()> on_room,
         Ended ended);

  // No bytes stand for the file's next, or without a file for the end.
  void parse(std::string bytes);
  void step();
  bool empty_store();
  void store(Piece& piece);
  void store(const rdb::Contents& contents, rdb::Contents::Key& key);
  void make_room();
  void end();

  Engine& engine_;
  Store& store_;
  LoadReport& report_;
  Evictor evictor_;
  std::function<void()> on_room_;
  Ended ended_;
  std::unique_ptr<net::Timer> step_timer_;
  Background<Parser> parser_;
  std::deque<std::shared_ptr<Piece>> parsed_;
  size_t pieces_ = 0;  // being parsed, or waiting to be stored
  bool emptied_ = false;
  bool stepping_ = false;
  bool complete_ = false;
  bool held_before_ = false;  // by a server with no more maxmemory
  std::string error_;
};

}  // namespace stele::server
