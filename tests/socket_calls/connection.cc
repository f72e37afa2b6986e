#include "tests/socket_calls/connection.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <thread>

#include "tests/socket_calls/watcher.h"

namespace stele::socket_calls {
namespace {

constexpr size_t kUsualRoom = 16 * 1024;

// Mostly all of `size`, else a few bytes or any part.
size_t piece_of(size_t size, Random& random) {
  if (!random.one_in(3)) return size;
  return random.between(1, random.one_in(2) ? std::min<size_t>(size, 8) : size);
}

}  // namespace

void pause_briefly(Random& random) {
  const Micros length(random.one_in(2) ? random.between(70, 140) : random.below(500));
  if (random.one_in(4)) return std::this_thread::sleep_for(length);
  const auto end = std::chrono::steady_clock::now() + length;
  while (std::chrono::steady_clock::now() < end) continue;
}

Connection::Connection(Fd connected, std::string key, uint64_t seed)
    : socket(std::move(connected)),
      talk(std::move(key)),
      writing_(seed),
      reading_(writing_.next()),
      pause_odds_(writing_.pick<size_t>({6, 30, 30, 1000})),
      blocking_(!(must(fcntl(fd(), F_GETFL)) & O_NONBLOCK)) {}

void Connection::set_blocking(bool blocking) {
  blocking_ = blocking;
  if (writing_.one_in(2)) {
    int on = !blocking;
    calling("ioctl(FIONBIO)");
    must(ioctl(fd(), FIONBIO, &on));
  } else {
    calling("fcntl(F_SETFL)");
    must(fcntl(fd(), F_SETFL, blocking ? 0 : O_NONBLOCK));
  }
}

void Connection::maybe_pause(Random& random) const {
  if (random.one_in(pause_odds_)) pause_briefly(random);
}

size_t Connection::write_once(const WriteCall& call, size_t size, int flags) {
  const ssize_t result = call(fd(), talk.unsent().substr(0, size), flags);
  if (result < 0 && errno == EAGAIN && (!blocking_ || (flags & MSG_DONTWAIT))) return 0;
  require(must(result) > 0 && static_cast<size_t>(result) <= size, "the count is out of range");
  talk.sent(result);
  return result;
}

size_t Connection::read_once(const ReadCall& call, size_t room, int flags) {
  constexpr char kGuard = '\xa5';
  if (buffer_.size() <= room) buffer_.resize(room + 1);
  buffer_[room] = kGuard;
  const ssize_t result = call(fd(), {buffer_.data(), room}, flags);
  if (result < 0 && errno == EAGAIN && (!blocking_ || (flags & MSG_DONTWAIT))) return 0;
  require(must(result) > 0, "the stream ended early");
  const auto size = static_cast<size_t>(result);
  require(size <= room && buffer_[room] == kGuard, "the buffer was overrun");
  if (flags & MSG_PEEK) {
    talk.peeked({buffer_.data(), size});
  } else {
    talk.taken({buffer_.data(), size});
  }
  return size;
}

void Connection::send(size_t size) {
  while (size > 0) {
    maybe_pause(writing_);
    const size_t piece = piece_of(size, writing_);
    if (uses_hidden_calls && blocking_ && writing_.one_in(4)) {
      size -= write_once(hidden_write(writing_), piece, 0);
      continue;
    }
    const WriteCall& call = any_write(writing_);
    const int flags = call.takes_flags ? writing_.pick<int>({0, MSG_NOSIGNAL, MSG_DONTWAIT}) : 0;
    const size_t written = write_once(call, piece, flags);
    require(written == piece || !blocking_ || flags == MSG_DONTWAIT, "a blocking write was short");
    size -= written;
    if (written == 0) {
      pollfd entry{.fd = fd(), .events = POLLOUT};
      calling("poll for POLLOUT");
      expect_result(poll(&entry, 1, -1), 1);
      require(entry.revents == POLLOUT, "revents is wrong");
    }
  }
}

void Connection::receive(size_t size) {
  const size_t rest = talk.unread().size() - size;
  while (talk.unread().size() > rest) {
    maybe_pause(reading_);
    receive_some(talk.unread().size() - rest);
  }
}

void Connection::receive_some(size_t limit) {
  size_t room = piece_of(limit, reading_);
  if (uses_hidden_calls && blocking_ && reading_.one_in(4)) {
    read_once(hidden_read(reading_), room, 0);
    return;
  }
  const ReadCall& call = any_read(reading_);
  const int flags =
      call.takes_flags ? reading_.pick<int>({0, 0, MSG_PEEK, MSG_DONTWAIT, MSG_WAITALL}) : 0;
  // Spare room lets bytes that should not exist show.
  if (room == talk.unread().size() && flags != MSG_WAITALL) room += reading_.below(kUsualRoom);

  const size_t size = read_once(call, room, flags);
  if (flags == MSG_WAITALL && blocking_) {
    require(size == room, "MSG_WAITALL returned a part");
  } else if (flags == MSG_PEEK && size > 0) {
    require(read_now(std::min(size, limit)) > 0, "bytes that were peeked at cannot be read");
  } else if (size == 0 && !reading_.one_in(4)) {
    Watcher(wait_without_epoll(reading_), {fd()}).wait(kForever);
    require(read_now(std::min(room, limit)) > 0, "EAGAIN though the socket was reported readable");
  }
}

void Connection::settle() {
  send();
  receive();
}

void Connection::round_trips(Random& plan, size_t count) {
  for (; count > 0; --count) {
    talk.queue_small(plan, plan.one_in(8) ? plan.between(2, 8) : 1);
    settle();
  }
}

size_t Connection::write_now() {
  const size_t size = piece_of(talk.unsent().size(), writing_);
  return blocking_ ? write_once(write_with_flags(writing_), size, MSG_DONTWAIT)
                   : write_once(any_write(writing_), size, 0);
}

size_t Connection::read_now(size_t room) {
  return blocking_ ? read_once(read_with_flags(reading_), room, MSG_DONTWAIT)
                   : read_once(any_read(reading_), room, 0);
}

bool Connection::read_reported() {
  require(talk.owed() > 0, "the socket was reported readable with nothing outstanding");
  maybe_pause(reading_);
  const size_t room = piece_of(talk.owed() + 1, reading_);
  const size_t size = read_now(room);
  require(size > 0, "EAGAIN though the socket was reported readable");
  return size == room;
}

std::string Connection::ask(Words words) {
  set_blocking(true);
  talk.queue(command(words), "");
  send();
  const auto take = [this](size_t size) {
    std::string bytes(size, '\0');
    expect_result(read_with_flags(reading_)(fd(), bytes, MSG_WAITALL), std::ssize(bytes));
    return bytes;
  };
  std::string line;
  while (!line.ends_with("\r\n")) line += take(1);
  require(line[0] == ':' || line[0] == '$', "unexpected reply " + line);
  if (line[0] == ':') return line.substr(1, line.size() - 3);
  const size_t size = std::stoul(line.substr(1));
  return take(size + 2).substr(0, size);
}

void Connection::expect_quiet() {
  require(Watcher(wait_without_epoll(reading_), {fd()}).wait(kAtOnce) == 0,
          "the socket was reported readable with nothing outstanding");
  require(read_now(kUsualRoom) == 0, "a reply came before its request was whole");
}

void Connection::expect_end() {
  if (!blocking_ || reading_.one_in(2)) Watcher(any_wait(reading_), {fd()}).wait(kForever);
  char room[16];
  for (int i = 0; i < 2; ++i) expect_result(any_read(reading_)(fd(), room), 0);
}

}  // namespace stele::socket_calls
