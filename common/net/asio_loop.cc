#include "common/net/asio_loop.h"

#include <sys/eventfd.h>

#include <ctime>
#include <mutex>
#include <thread>
#include <vector>

#include "common/base/startup.h"
#include "common/net/asio_handles.h"
#include "common/net/tls_streams.h"

namespace stele::net {
namespace {

int64_t read_clock_ns(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

// The one way in from other threads, which lets the loop itself run without locks.
class Mailbox {
 public:
  int fd() const { return bell_.get(); }

  void post(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    if (tasks_.size() == 1) eventfd_write(fd(), 1);
  }

  std::vector<std::function<void()>> take() {
    const std::lock_guard lock(mutex_);
    eventfd_t rings = 0;
    eventfd_read(fd(), &rings);
    return std::exchange(tasks_, {});
  }

 private:
  Fd bell_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::mutex mutex_;
  std::vector<std::function<void()>> tasks_;
};

// Tries a name's addresses in turn. Callbacks hold it weakly, so they lapse with the handle.
class Dialer : public std::enable_shared_from_this<Dialer> {
 public:
  Dialer(asio::io_context& io, int64_t timeout_ns, Loop::Connected done)
      : socket_(io.get_executor()),
        timer_(io, [this] { try_next(); }),
        timeout_ns_(timeout_ns),
        done_(std::move(done)) {}

  void begin(Resolved resolved) {
    resolved_ = std::move(resolved);
    timer_.start(0);
  }

 private:
  void try_next() {
    ErrorCode ignored;
    socket_.close(ignored);
    if (tried_ == resolved_.addresses.size()) return finish(nullptr);
    const SocketAddress& address = resolved_.addresses[tried_++];
    resolved_.error = "connection timed out";
    timer_.start(timeout_ns_);
    socket_.async_connect({address.get(), address.length},
                          [weak = weak_from_this(), attempt = tried_](const ErrorCode& error) {
                            const auto self = weak.lock();
                            if (self && self->tried_ == attempt && self->done_)
                              self->on_result(error);
                          });
  }

  void on_result(const ErrorCode& error) {
    if (!error) return finish(std::make_unique<AsioStream>(std::move(socket_)));
    resolved_.error = error.message();
    try_next();
  }

  void finish(std::unique_ptr<Stream> stream) {
    const auto self = shared_from_this();
    timer_.cancel();
    std::exchange(done_, nullptr)(std::move(stream), resolved_.error);
  }

  Socket socket_;
  AsioTimer timer_;
  int64_t timeout_ns_;
  Loop::Connected done_;
  Resolved resolved_;
  size_t tried_ = 0;
};

struct Dialing final : Operation {
  std::shared_ptr<Dialer> dialer;
};

class ProcessLoop final : public AsioLoop {
 public:
  explicit ProcessLoop(std::shared_ptr<const Tls> tls) : tls_streams_(*this, std::move(tls)) {}

  int64_t now_ns() override { return read_clock_ns(CLOCK_BOOTTIME); }
  int64_t unix_us() override { return read_clock_ns(CLOCK_REALTIME) / kMicrosecond; }
  uint64_t random() override { return random_seed(); }

  std::unique_ptr<Timer> timer(std::function<void()> fired) override {
    return std::make_unique<AsioTimer>(io_, std::move(fired));
  }

  std::unique_ptr<Operation> connect(const Address& to, int64_t timeout_ns,
                                     Connected done) override {
    if (to.tls) {
      done = [this, to, plain = std::move(done)](std::unique_ptr<Stream> socket, auto error) {
        plain(socket ? tls_streams_.connect(std::move(socket), to) : nullptr, error);
      };
    }
    auto dialing = std::make_unique<Dialing>();
    dialing->dialer = std::make_shared<Dialer>(io_, timeout_ns, std::move(done));
    if (Resolved numeric = resolve(to, /*numeric_only=*/true); !numeric.addresses.empty()) {
      dialing->dialer->begin(std::move(numeric));
      return dialing;
    }
    // A look-up cannot be cancelled, so its thread keeps only what may outlive the loop.
    std::thread([to, mailbox = mailbox_, weak = std::weak_ptr(dialing->dialer)] {
      mailbox->post([weak, resolved = resolve(to, /*numeric_only=*/false)] {
        if (const auto dialer = weak.lock()) dialer->begin(resolved);
      });
    }).detach();
    return dialing;
  }

  std::unique_ptr<Operation> watch(int fd, std::function<void()> readable) override {
    return std::make_unique<AsioWatch>(io_, fd, std::move(readable));
  }

  void post(std::function<void()> task) override { mailbox_->post(std::move(task)); }

  void poll() override {
    // Under load there is always something ready.
    constexpr int kMaxEvents = 256;
    for (int i = 0; i < kMaxEvents && io_.poll_one() > 0;) ++i;
  }

  void run() override {
    // A nested poll() can make Asio miscount its work as none, and return.
    for (; !stopped_; io_.restart()) io_.run();
    stopped_ = false;
  }

  void stop() override {
    stopped_ = true;
    io_.stop();
  }

  std::unique_ptr<SocketStream> adopt(Fd fd) override {
    std::unique_ptr<AsioStream> stream = stream_of(std::move(fd));
    if (stream) stream->refuse_tls();
    return stream;
  }

  void adopt_tls(Fd fd, size_t max_handshakes, Accepted done) override {
    if (auto stream = stream_of(std::move(fd))) {
      tls_streams_.accept(std::move(stream), max_handshakes, std::move(done));
    }
  }

 private:
  std::unique_ptr<AsioStream> stream_of(Fd fd) {
    Socket socket(io_.get_executor());
    ErrorCode error;
    socket.assign({SocketAddress::local_of(fd.get()).family(), 0}, fd.get(), error);
    if (error) return nullptr;
    fd.release();
    return std::make_unique<AsioStream>(std::move(socket));
  }

  asio::io_context io_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  AsioWatch mail_watch_{io_, mailbox_->fd(), [this] {
                          for (const auto& task : mailbox_->take()) task();
                        }};
  TlsStreams tls_streams_;
  bool stopped_ = false;
};

}  // namespace

std::unique_ptr<AsioLoop> AsioLoop::make(std::shared_ptr<const Tls> tls) {
  return std::make_unique<ProcessLoop>(std::move(tls));
}

}  // namespace stele::net
