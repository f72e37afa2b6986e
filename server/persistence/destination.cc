#include "server/persistence/destination.h"

#include <fmt/core.h>

#include <optional>

#include "common/base/files.h"
#include "server/codec/file_writer.h"

namespace stele::server {
namespace {

constexpr size_t kMaxUnwrittenBytes = size_t{2} << 20;

class FileDestination final : public Destination {
 public:
  FileDestination(net::Loop& loop, BackgroundThread& thread, FileOptions options, Owner& owner)
      : owner_(owner),
        disk_(loop, thread, std::make_unique<Disk>(options.compresses),
              [&owner](const std::string& why) { owner.on_ended(why); }) {
    disk_.run(
        [options = std::move(options)](Disk& disk) {
          options.check();
          disk.file.emplace(options.path, 0666);
        },
        [] {});
  }

  bool has_room() override { return unwritten_bytes_ < kMaxUnwrittenBytes; }

  void write(rdb::Chunk chunk) override {
    const size_t bytes = chunk.bytes.size();
    unwritten_bytes_ += bytes;
    disk_.run([chunk = std::move(chunk)](Disk& disk) { disk.file->write(disk.sealer.add(chunk)); },
              [this, bytes] {
                unwritten_bytes_ -= bytes;
                owner_.on_room();
              });
  }

  void finish() override {
    disk_.run(
        [](Disk& disk) {
          disk.file->write(disk.sealer.finish());
          disk.file->commit();
        },
        [this] { owner_.on_ended({}); });
  }

 private:
  struct Disk {
    explicit Disk(bool compresses) : sealer(compresses) {}

    rdb::FileSealer sealer;
    std::optional<ReplacementFile> file;
  };

  Owner& owner_;
  size_t unwritten_bytes_ = 0;
  Background<Disk> disk_;
};

class ClientDestination final : public Destination {
 public:
  ClientDestination(net::Loop& loop, Client& client, Owner& owner)
      : client_(client),
        owner_(owner),
        mark_(
            fmt::format("{:016x}{:016x}{:08x}", loop.random(), loop.random(), loop.random() >> 32)),
        timer_(loop.timer([this] { look(); })) {
    send(fmt::format("{}{}\r\n", protocol::kMarkPrefix, mark_));
  }

  bool has_room() override {
    if (client_.output().size() < kMaxUnwrittenBytes) return true;
    timer_->start(kMillisecond);
    return false;
  }

  void write(rdb::Chunk chunk) override { send(sealer_.add(chunk)); }

  void finish() override {
    send(sealer_.finish());
    send(mark_);
    finished_ = true;
    timer_->start(0);
  }

 private:
  void send(std::string_view bytes) {
    client_.output().append(bytes);
    client_.wake();
  }

  void look() {
    if (finished_) return owner_.on_ended({});
    if (has_room()) owner_.on_room();
  }

  Client& client_;
  Owner& owner_;
  std::string mark_;
  std::unique_ptr<net::Timer> timer_;
  rdb::FileSealer sealer_{/*compresses=*/false};
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Destination> to_file(net::Loop& loop, BackgroundThread& thread, FileOptions options,
                                     Destination::Owner& owner) {
  return std::make_unique<FileDestination>(loop, thread, std::move(options), owner);
}

std::unique_ptr<Destination> to_client(net::Loop& loop, Client& client, Destination::Owner& owner) {
  return std::make_unique<ClientDestination>(loop, client, owner);
}

}  // namespace stele::server
