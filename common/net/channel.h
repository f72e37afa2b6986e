// A stream with its two buffers. Output may be queued before there is a stream.
//
// The channel does nothing after calling its owner, so the owner may destroy it in any callback.
#pragma once

#include <memory>

#include "common/net/loop.h"
#include "common/resp/input.h"
#include "common/resp/output.h"

namespace stele::net {

class Channel final : Stream::Handler {
 public:
  class Owner {
   public:
    // Nothing more arrives until the owner asks again.
    virtual void on_received(size_t bytes) = 0;
    // A flush() that left output behind can go on.
    virtual void on_writable() = 0;
    // An empty `error` means that the peer has finished sending.
    virtual void on_input_end(std::string_view error) = 0;

   protected:
    ~Owner() = default;
  };

  enum class Flush { kOk, kBroken };

  explicit Channel(Owner& owner) : owner_(owner) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  void open(std::unique_ptr<Stream> stream);
  // Drops the stream and all that is buffered. It may be opened again.
  void close();
  // Neither receiving nor sending.
  bool idle() const { return !receiving_ && !awaiting_writable_ && output.empty(); }
  // Only while it is idle(). It may be opened again.
  std::unique_ptr<Stream> release();
  // Takes over the stream and the input of one that is idle().
  void take_over(Channel& other);
  bool is_open() const { return stream_ != nullptr; }
  Stream& stream() const { return *stream_; }

  // Both do nothing while a read is under way or after the input's end.
  void receive(size_t frame_bytes = 0, size_t max_bytes = SIZE_MAX);
  // The bytes bypass `input`.
  void receive_into(std::span<char> target);
  bool receiving() const { return receiving_; }
  bool input_ended() const { return input_ended_; }

  // Sends what it can in one turn.
  [[nodiscard]] Flush flush() { return flush_all_but(0); }
  // The same, but for the last `held_bytes`.
  [[nodiscard]] Flush flush_all_but(size_t held_bytes);
  // The same from inside another channel's flush(), whose list of `pieces` is still in use.
  [[nodiscard]] Flush flush(std::span<std::string_view> pieces, size_t held_bytes = 0);
  // Whether closing now would lose no output. If it would, the owner hears when to flush again.
  bool drained();
  // Has the owner told when the stream is writable, even if there is no output.
  void await_writable();

  resp::Input input;
  resp::Output output;

 private:
  void on_read(size_t bytes) override;
  void on_writable() override;
  void on_read_end(std::string_view error) override;

  Owner& owner_;
  std::unique_ptr<Stream> stream_;
  bool receiving_ = false;
  bool into_input_ = false;
  bool input_ended_ = false;
  bool awaiting_writable_ = false;
};

}  // namespace stele::net
