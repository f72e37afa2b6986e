// Where a snapshot's chunks go: to its file, or to a client. Each holds a bounded amount.
//
// Destroying one before it has ended abandons the snapshot. It calls its owner only from the loop,
// and does nothing afterwards.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "common/net/loop.h"
#include "server/codec/encoder.h"
#include "server/engine/client.h"
#include "server/persistence/background.h"

namespace stele::server {

class Destination {
 public:
  class Owner {
   public:
    virtual void on_room() = 0;
    // `error` is empty if all of it has arrived.
    virtual void on_ended(const std::string& error) = 0;

   protected:
    ~Owner() = default;
  };

  virtual ~Destination() = default;

  // If not, the owner will hear.
  virtual bool has_room() = 0;
  virtual void write(rdb::Chunk chunk) = 0;
  virtual void finish() = 0;
};

struct FileOptions {
  std::filesystem::path path;
  bool compresses;
  // It runs on the background thread before anything is written, and may throw.
  std::function<void()> check;
};

std::unique_ptr<Destination> to_file(net::Loop& loop, BackgroundThread& thread, FileOptions options,
                                     Destination::Owner& owner);
// As the reply to SYNC. The client must outlive it.
std::unique_ptr<Destination> to_client(net::Loop& loop, Client& client, Destination::Owner& owner);

}  // namespace stele::server
