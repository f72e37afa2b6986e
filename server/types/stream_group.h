// A stream's consumer group: how far it has read, and which consumer has yet to acknowledge what.
//
// Each pending entry is listed by the group and by its one consumer. The stream itself may have
// lost the entry since. A consumer stays where it is until it is removed.
#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>
#include <string>
#include <string_view>

#include "server/types/stream_id_list.h"

namespace stele::server {

class StreamConsumer {
 public:
  struct Held {
    StreamId id;
  };

  explicit StreamConsumer(std::pmr::memory_resource& heap) : pending_(heap) {}

  std::string_view name() const { return name_; }
  const StreamIdList<Held>& pending() const { return pending_; }

  int64_t seen_at_ms = 0;

 private:
  friend class StreamGroup;

  std::string_view name_;  // the group's key for it
  StreamIdList<Held> pending_;
};

struct PendingEntry {
  StreamId id;
  StreamConsumer* consumer = nullptr;
  int64_t delivered_at_ms = 0;
  uint64_t deliveries = 0;
};

class StreamGroup {
 public:
  using Consumers = std::pmr::map<std::pmr::string, StreamConsumer, std::less<>>;

  static constexpr int64_t kUnknown = -1;

  explicit StreamGroup(std::pmr::memory_resource& heap) : consumers_(&heap), pending_(heap) {}

  // In the order of their names' bytes.
  const Consumers& consumers() const { return consumers_; }
  const StreamConsumer* find_consumer(std::string_view name) const;
  // Finds the consumer, or adds it.
  StreamConsumer& consumer(std::string_view name);
  // It must exist. Its pending entries go with it.
  void remove_consumer(std::string_view name);

  const StreamIdList<PendingEntry>& pending() const { return pending_; }
  // Adds a pending entry or replaces the one with its id. Its consumer is one of this group's.
  void set_pending(const PendingEntry& entry);
  // Returns whether it was pending.
  bool remove_pending(StreamId id);

  // This one must be new.
  void copy_from(const StreamGroup& other);
  // As Object::shed().
  size_t shed(size_t blocks);

  StreamId last_delivered_id;
  // How many entries had ever been added up to that one, or kUnknown.
  int64_t entries_read = kUnknown;

 private:
  Consumers consumers_;
  StreamIdList<PendingEntry> pending_;
};

}  // namespace stele::server
