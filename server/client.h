// A client as commands see it. Connection adds the socket; a script's calls have a client with
// none.
#pragma once

#include <memory>
#include <string_view>

#include "door/identity.h"
#include "resp/output.h"
#include "resp/writer.h"
#include "server/store/blob.h"

namespace stele::server {

class Client {
 public:
  enum class ReplyMode : uint8_t { kOn, kOff, kSkipNext, kSkip };

  virtual resp::Output& output() = 0;
  // Call it after writing to output(), or clearing `blocked`, outside the client's own command. The
  // client is flushed and resumed later, never inside this call.
  virtual void wake() = 0;
  // Runs no further command, and closes once the output is sent or, if `at_once`, without it. The
  // engine hears of it later, through disconnect().
  virtual void close(bool at_once) = 0;
  virtual size_t input_bytes() const = 0;

  resp::Writer writer() { return {output(), identity.protocol}; }
  door::Engagement engagement() const { return {}; }

  door::Identity identity;
  ReplyMode reply_mode = ReplyMode::kOn;
  // While it is set, the connection runs none of this client's further commands.
  bool blocked = false;
  // A proxy's session or shared upstream. It stands for many clients, so it has no idle timeout and
  // a CLIENT KILL spares it unless it is named by id or address.
  bool multiplexed = false;
  // The value of the running SET, SETEX or PSETEX, if it was received straight into the arena. That
  // argument is then empty. Never set inside MULTI.
  std::unique_ptr<Blob> staged_value;

 protected:
  ~Client() = default;
};

}  // namespace stele::server
