#include "common/net/tls_streams.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <cassert>
#include <optional>
#include <utility>

#include "common/net/channel.h"
#include "common/net/refusals.h"

namespace stele::net {
namespace {

constexpr int64_t kHandshakeNs = 10 * kSecond;
constexpr size_t kRecordBytes = SSL3_RT_MAX_PLAIN_LENGTH;
// Encrypted for one system call, and so the most that waits here for a peer that does not read.
constexpr size_t kBatchBytes = 8 * kRecordBytes;
constexpr std::string_view kOnlyTls = "-ERR this port takes only TLS: use rediss:// or --tls\r\n";

// A BIO on a channel's two buffers. OpenSSL thus makes no system call, and many records share one.
BIO* new_channel_bio(Channel& channel) {
  static BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "channel");
    BIO_meth_set_read_ex(made, [](BIO* bio, char* into, size_t size, size_t* bytes) {
      resp::Input& input = static_cast<Channel*>(BIO_get_data(bio))->input;
      *bytes = input.data().copy(into, size);
      input.consume(*bytes);
      *bytes > 0 ? BIO_clear_retry_flags(bio) : BIO_set_retry_read(bio);
      return *bytes > 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(made, [](BIO* bio, const char* from, size_t size, size_t* bytes) {
      static_cast<Channel*>(BIO_get_data(bio))->output.append({from, size});
      *bytes = size;
      return 1;
    });
    BIO_meth_set_ctrl(made, [](BIO* /*bio*/, int command, long /*number*/, void* /*data*/) {
      return command == BIO_CTRL_FLUSH ? 1L : 0L;
    });
    return made;
  }();
  BIO* bio = BIO_new(method);
  if (bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, &channel);
  BIO_set_init(bio, 1);
  return bio;
}

// SSL_get_error() needs the thread's queue to have been empty. Clearing one that already is costs a
// third as much as decrypting a request.
void clear_errors() {
  if (ERR_peek_error() != 0) ERR_clear_error();
}

// Cuts pieces into the texts of as few records as can hold them.
class RecordTexts {
 public:
  explicit RecordTexts(std::span<const std::string_view> pieces) : later_(pieces) { skip(0); }

  bool empty() const { return piece_.empty(); }

  // Within the next piece.
  void skip(size_t bytes) {
    piece_.remove_prefix(bytes);
    for (; piece_.empty() && !later_.empty(); later_ = later_.subspan(1)) piece_ = later_.front();
  }

  // Valid until the thread's next call.
  std::string_view take() {
    if (piece_.size() >= kRecordBytes || later_.empty()) {
      const std::string_view text = piece_.substr(0, kRecordBytes);
      skip(text.size());
      return text;
    }
    thread_local std::array<char, kRecordBytes> joined;
    size_t size = 0;
    while (size < joined.size() && !empty()) {
      const size_t copied = piece_.copy(&joined[size], joined.size() - size);
      size += copied;
      skip(copied);
    }
    return {joined.data(), size};
  }

 private:
  std::string_view piece_;
  std::span<const std::string_view> later_;
};

// While records wait for room in the socket, write() leaves their last byte uncounted. Its caller
// thus has output for as long as any is unsent, as it would with a plain socket, and its limits,
// its deadlines and its closing need know nothing of TLS.
class TlsStream final : public Stream, Channel::Owner {
 public:
  // With an empty text on success. It may destroy the stream.
  using Settled = std::function<void(const std::string& failure)>;

  TlsStream(Loop& loop, std::unique_ptr<Stream> socket, std::shared_ptr<const Tls> tls)
      : tls_(std::move(tls)),
        read_timer_(loop.timer([this] { decrypt(); })),
        deadline_(loop.timer([this] { settle("the TLS handshake timed out"); })) {
    channel_.open(std::move(socket));
    channel_.receive();
    deadline_->start(kHandshakeNs);
  }
  ~TlsStream() override { say_goodbye(); }

  void accept(Settled settled) { settled_ = std::move(settled); }

  void connect(const Address& server) {
    server_name_ = server.name_to_verify();
    const auto contexts = tls_ ? tls_->contexts() : nullptr;
    if (!contexts || contexts->connecting() == nullptr) return settle("TLS is not set up");
    begin(contexts->connecting());
    // A certificate has neither an address's zone nor a name's final dot.
    std::string name = server_name_.substr(0, server_name_.find('%'));
    if (name.ends_with('.')) name.pop_back();
    SSL_set_hostflags(session_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    // SNI is only for names.
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session_.get()), name.c_str()) != 1 &&
        (SSL_set1_host(session_.get(), name.c_str()) != 1 ||
         SSL_set_tlsext_host_name(session_.get(), name.c_str()) != 1)) {
      return settle("its name cannot be verified by TLS");
    }
    shake_hands();
  }

  void set_handler(Handler& handler) override { handler_ = &handler; }

  void read(std::span<char> into) override {
    assert(into_.empty() && !into.empty());
    into_ = into;
    if (state_ == State::kHandshake) return;
    end_ || socket_end_ || has_input() ? read_timer_->start(0) : channel_.receive();
  }

  ptrdiff_t write(std::span<const std::string_view> pieces) override {
    if (state_ == State::kHandshake) return 0;
    if (state_ != State::kOpen) return kBroken;
    RecordTexts texts(pieces);
    if (!channel_.output.empty() || texts.empty()) return 0;
    size_t taken = std::exchange(uncounted_byte_, false) ? 1 : 0;
    texts.skip(taken);
    while (!texts.empty()) {
      for (const size_t end = taken + kBatchBytes; taken < end && !texts.empty();) {
        const std::string_view text = texts.take();
        if (SSL_write(session_.get(), text.data(), static_cast<int>(text.size())) <= 0) {
          state_ = State::kClosed;
          return kBroken;
        }
        taken += text.size();
      }
      send();
      if (state_ != State::kOpen) return kBroken;
      uncounted_byte_ = !channel_.output.empty();
      if (uncounted_byte_) return static_cast<ptrdiff_t>(taken - 1);
    }
    return static_cast<ptrdiff_t>(taken);
  }

  void await_writable() override {
    awaiting_writable_ = true;
    if (state_ != State::kHandshake) channel_.await_writable();
  }

  void finish_writing() override {
    finishing_ = true;
    if (state_ == State::kHandshake) return;
    say_goodbye();
    if (channel_.output.empty()) channel_.stream().finish_writing();
  }

  // Connecting to it again verifies the same name.
  Address peer() const override {
    Address address = channel_.stream().peer();
    address.tls = true;
    address.tls_name = server_name_;
    return address;
  }
  Address local() const override { return channel_.stream().local(); }
  bool peer_is_loopback() const override { return channel_.stream().peer_is_loopback(); }

  bool heard_from() const { return heard_from_; }

 private:
  // Once it is closed nothing more is written, but reading may go on.
  enum class State { kHandshake, kOpen, kClosed };

  bool accepting() const { return server_name_.empty(); }

  void begin(SSL_CTX* context) {
    session_.reset(SSL_new(context));
    if (!session_) throw std::bad_alloc();
    BIO* bio = new_channel_bio(channel_);
    SSL_set_bio(session_.get(), bio, bio);
    accepting() ? SSL_set_accept_state(session_.get()) : SSL_set_connect_state(session_.get());
  }

  void on_received(size_t /*bytes*/) override {
    if (state_ != State::kHandshake) return decrypt();
    if (!std::exchange(heard_from_, true)) {
      if (!starts_like_tls(channel_.input.data())) return refuse_plaintext();
      // Only now, so that a silent socket costs little.
      if (accepting()) begin(tls_->contexts()->accepting());
    }
    shake_hands();
  }

  void on_input_end(std::string_view error) override {
    // RESP shows where a message ends, so an end without TLS's own notice can cut nothing short.
    socket_end_ = error;
    if (state_ != State::kHandshake) return decrypt();
    settle(error.empty() ? "it closed the connection during the TLS handshake"
                         : fmt::format("the TLS handshake failed: {}", error));
  }

  void on_writable() override {
    send();
    if (!channel_.output.empty() || state_ == State::kHandshake) return;
    if (finishing_) finish_writing();
    if (std::exchange(awaiting_writable_, false)) handler_->on_writable();
  }

  void refuse_plaintext() {
    if (!accepting()) return settle("it does not speak TLS on that port; name its tls-port");
    channel_.output.append(kOnlyTls);
    send();
    settle("it does not speak TLS, and this is the tls-port");
  }

  void shake_hands() {
    clear_errors();
    const int error = SSL_get_error(session_.get(), SSL_do_handshake(session_.get()));
    send();
    if (error == SSL_ERROR_WANT_READ) return channel_.receive();
    settle(error == SSL_ERROR_NONE ? "" : "the TLS handshake failed: " + handshake_failure());
  }

  std::string handshake_failure() const {
    const long verdict = SSL_get_verify_result(session_.get());
    if (verdict == X509_V_OK) return openssl_reason();
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH) {
      return "its certificate is not for " + server_name_;
    }
    return fmt::format("its certificate is refused: {}", X509_verify_cert_error_string(verdict));
  }

  void settle(const std::string& failure) {
    deadline_.reset();
    state_ = failure.empty() ? State::kOpen : State::kClosed;
    if (!failure.empty()) end_ = failure;
    if (settled_) return std::exchange(settled_, nullptr)(failure);
    if (!into_.empty()) read_timer_->start(0);
    if (awaiting_writable_ || finishing_) channel_.await_writable();
  }

  bool has_input() const { return !channel_.input.empty() || SSL_pending(session_.get()) > 0; }

  void decrypt() {
    if (into_.empty()) return;
    size_t filled = 0;
    while (filled < into_.size() && !end_ && has_input()) {
      clear_errors();
      size_t bytes = 0;
      if (SSL_read_ex(session_.get(), &into_[filled], into_.size() - filled, &bytes) == 1) {
        filled += bytes;
      } else if (const int error = SSL_get_error(session_.get(), 0);
                 error == SSL_ERROR_ZERO_RETURN) {
        end_ = "";
      } else if (error != SSL_ERROR_WANT_READ) {
        end_ = "TLS: " + openssl_reason();
        state_ = State::kClosed;
      }
    }
    // OpenSSL answers some records by itself, whether or not the peer reads the answers.
    send();
    if (channel_.output.size() > 4 * kBatchBytes) end_ = "TLS: it does not read";
    if (filled == 0 && !end_ && !socket_end_) return channel_.receive();
    into_ = {};
    if (filled > 0) return handler_->on_read(filled);
    const std::string error = end_ ? *end_ : *socket_end_;
    handler_->on_read_end(error);
  }

  void send() {
    thread_local std::array<std::string_view, 16> pieces;
    if (channel_.flush(pieces) == Channel::Flush::kOk) return;
    // The read finds out too, after whatever came first.
    channel_.output.clear();
    if (state_ == State::kOpen) state_ = State::kClosed;
  }

  void say_goodbye() {
    if (std::exchange(state_, State::kClosed) != State::kOpen) return;
    SSL_shutdown(session_.get());
    send();
  }

  std::shared_ptr<const Tls> tls_;
  Channel channel_{*this};
  std::unique_ptr<SSL, decltype(&SSL_free)> session_{nullptr, SSL_free};
  std::unique_ptr<Timer> read_timer_;
  std::unique_ptr<Timer> deadline_;  // of the handshake
  std::string server_name_;          // empty on the accepting side
  Settled settled_;
  Handler* handler_ = nullptr;

  State state_ = State::kHandshake;
  std::span<char> into_;                   // empty unless a read is under way
  std::optional<std::string> end_;         // as on_read_end() takes it; nothing more can be read
  std::optional<std::string> socket_end_;  // likewise, once what is buffered has been
  bool heard_from_ = false;
  bool uncounted_byte_ = false;
  bool awaiting_writable_ = false;
  bool finishing_ = false;
};

}  // namespace

std::unique_ptr<Stream> TlsStreams::connect(std::unique_ptr<Stream> socket, const Address& server) {
  assert(!server.name_to_verify().empty());
  auto stream = std::make_unique<TlsStream>(loop_, std::move(socket), tls_);
  stream->connect(server);
  return stream;
}

void TlsStreams::accept(std::unique_ptr<Stream> socket, size_t max_handshakes, Accepted done) {
  assert(tls_ && max_handshakes > 0);
  if (handshakes_.size() >= max_handshakes) {
    log_refused_client(handshakes_.begin()->second->peer(),
                       "too many TLS handshakes are under way, and its own is the oldest");
    handshakes_.erase(handshakes_.begin());
  }
  const uint64_t id = next_handshake_++;
  // A socket that has been reset no longer knows its peer.
  Address peer = socket->peer();
  auto stream = std::make_unique<TlsStream>(loop_, std::move(socket), tls_);
  stream->accept([this, id, peer = std::move(peer), done = std::move(done),
                  &accepted = *stream](const std::string& failure) {
    std::unique_ptr<Stream> settled = std::move(handshakes_.extract(id).mapped());
    if (failure.empty()) return done(std::move(settled));
    // A health check connects and says nothing.
    if (accepted.heard_from()) log_refused_client(peer, failure);
  });
  handshakes_.emplace(id, std::move(stream));
}

}  // namespace stele::net
