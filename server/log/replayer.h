// Makes another server's changes in this one's store. They come out of the store's recorder again,
// so a primary that imports slots passes them on to its replicas. No I/O, and it never lets the
// event loop run.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/engine/engine.h"
#include "server/log/changes.h"
#include "server/persistence/inner_client.h"

namespace stele::server {

class Replayer {
 public:
  // The engine must outlive it.
  explicit Replayer(Engine& engine);

  // As one update, and not in a script. Returns the error, or an empty string. After an error the
  // store is no longer what the other was at any moment.
  std::string apply(std::string_view changes);

 private:
  // These throw.
  void apply(const Change& change, const Update& update);
  void put(Key key, rdb::Decoder& body);
  void edit(Key key, rdb::Decoder& body);
  void load_functions(rdb::Decoder& body);
  void copy_users(rdb::Decoder& body);
  void copy_settings(rdb::Decoder& body);

  Engine& engine_;
  Store& store_;
  InnerClient client_;
  uint32_t elements_ = 0;
  const std::function<void()> on_growth_;
  std::vector<std::string_view> words_;
};

}  // namespace stele::server
