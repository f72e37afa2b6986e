// Hears of every change to the store, in a form from which another store can make the same one.
//
// The journal says which keys clients would see as changed. This says how, and misses nothing: a
// change to a stream's groups too. No method may use the store, other than through its const
// methods, and no argument outlasts the call.
#pragma once

#include "common/resp/text.h"
#include "server/store/journal.h"

namespace stele::server {

class Recorder {
 public:
  // The key as it is now, with its expiry.
  virtual void put(int db, const Entry& entry) = 0;
  // The key is being edited as this command would do it at the update's time. The command uses no
  // other key, and leaves nothing to chance or to how the value is laid out.
  virtual void edit(Key key, resp::Args command) = 0;
  virtual void set_expiry(Key key, int64_t at_ms) = 0;
  virtual void remove(Key key) = 0;
  virtual void flush(int db) = 0;
  virtual void swap(int a, int b) = 0;

 protected:
  ~Recorder() = default;
};

}  // namespace stele::server
