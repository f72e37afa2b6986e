#include "bench/tools/stream.h"

#include <poll.h>

#include <algorithm>
#include <ctime>
#include <stdexcept>
#include <string>
#include <utility>

namespace stele::bench {
namespace {

constexpr int kAuthTimeoutMs = 10'000;
// A server that cannot keep the pace gets this long past the end to work off the backlog.
constexpr int64_t kGiveUpNs = 2'000'000'000;
constexpr const char* kClosed = "the server closed a connection";

[[noreturn]] void reject(const char* command, const Item& reply) {
  const std::string text =
      reply.line.empty() ? std::to_string(reply.length) + " bytes" : std::string(reply.line);
  throw std::runtime_error(std::string("unexpected reply to ") + command + ": " + text);
}

}  // namespace

int64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

Stream::Stream(Settings settings, std::string_view password, Poller& poller)
    : settings_(std::move(settings)), workload_(settings_), poller_(poller) {
  for (uint64_t i = 0; i < settings_.clients; ++i) {
    const uint16_t port = settings_.ports[i % settings_.ports.size()];
    Connection& connection =
        connections_.emplace_back(Connection{this, connect_to(settings_.host, port)});
    if (!password.empty()) authenticate(connection, password);
    poller_.add(connection.socket, &connection);
    idle_.push_back(&connection);
  }
}

void Stream::authenticate(Connection& connection, std::string_view password) {
  connection.output.copy("*2\r\n$4\r\nAUTH\r\n");
  write_bulk(password, connection.output);
  if (!connection.output.flush(connection.socket, kChunkBytes)) throw std::runtime_error(kClosed);
  for (bool answered = false; !answered;) {
    pollfd readable = {.fd = connection.socket.get(), .events = POLLIN};
    if (poll(&readable, 1, kAuthTimeoutMs) == 0) throw std::runtime_error("AUTH got no reply");
    const auto bytes = receive(connection.socket, buffer_);
    if (!bytes) throw std::runtime_error(kClosed);
    connection.scanner.feed(*bytes, [&](const Item& reply) {
      if (reply.line != "+OK") reject("AUTH", reply);
      answered = true;
    });
  }
}

int64_t Stream::send_due() {
  while (!stopped_ && !idle_.empty()) {
    const int64_t now = now_ns();
    int64_t due_ns = now;
    if (settings_.rate > 0) {
      due_ns = start_ns_ + std::llround(static_cast<double>(issued_) / settings_.rate * 1e9);
    }
    const double seconds_in =
        static_cast<double>(std::max(due_ns, now - kGiveUpNs) - start_ns_) / 1e9;
    if (seconds_ > 0 && seconds_in > seconds_) {
      stop();
    } else if (due_ns > now) {
      return due_ns;
    } else {
      send_batch(*idle_.front(), due_ns);
      idle_.pop_front();
      if (issued_ == settings_.requests) stop();
    }
  }
  return kNever;
}

void Stream::send_batch(Connection& connection, int64_t due_ns) {
  connection.batch.clear();
  connection.answered = 0;
  connection.due_ns = due_ns;
  connection.batch.swap(connection.follow_ups);

  uint64_t count = settings_.pipeline;
  if (settings_.requests > 0) count = std::min(count, settings_.requests - issued_);
  for (uint64_t i = 0; i < count; ++i) {
    connection.batch.push_back({workload_.next_key(), workload_.next_is_read()
                                                          ? Request::Kind::kRead
                                                          : Request::Kind::kWrite});
  }
  issued_ += count;
  ++totals_.batches;

  for (const Request& request : connection.batch) {
    if (!settings_.command.empty()) {
      workload_.write_command(request.key, connection.output);
    } else if (request.kind == Request::Kind::kRead) {
      workload_.write_get(request.key, connection.output);
    } else if (request.kind == Request::Kind::kExpire) {
      workload_.write_expire(request.key, connection.output);
    } else {
      totals_.written_bytes += workload_.write_set(request.key, connection.output);
    }
  }
  if (settings_.wait) connection.output.copy("*3\r\n$4\r\nWAIT\r\n$1\r\n1\r\n$1\r\n0\r\n");
  flush(connection);
}

void Stream::flush(Connection& connection) {
  if (!connection.output.flush(connection.socket, kChunkBytes)) throw std::runtime_error(kClosed);
  if (connection.watching_output == connection.output.empty()) {
    connection.watching_output = !connection.output.empty();
    poller_.watch_output(connection.socket, &connection, connection.watching_output);
  }
}

void Stream::handle(const epoll_event& event) {
  Connection& connection = *static_cast<Connection*>(event.data.ptr);
  if ((event.events & EPOLLOUT) != 0) connection.stream->flush(connection);
  if (event.events != EPOLLOUT) connection.stream->read_replies(connection);
}

void Stream::read_replies(Connection& connection) {
  const auto bytes = receive(connection.socket, buffer_);
  if (!bytes) throw std::runtime_error(kClosed);
  const int64_t now = now_ns();
  connection.scanner.feed(*bytes, [&](const Item& reply) {
    size_t finished = 1;
    if (settings_.wait && connection.answered == connection.batch.size()) {
      if (reply.line != ":1") reject("WAIT", reply);
      finished = connection.batch.size();
    } else if (!(settings_.command.empty() ? take_item(connection, reply)
                                           : take_command_item(connection, reply)) ||
               settings_.wait) {
      return;
    }
    while (finished-- > 0) totals_.latencies.add(static_cast<uint64_t>(now - connection.due_ns));
    totals_.elapsed_ns = now - start_ns_;
    if (connection.answered == connection.batch.size()) idle_.push_back(&connection);
  });
}

// The fields of a hash are written together, so its last one stands for them all.
bool Stream::take_item(Connection& connection, const Item& item) {
  if (item.type == '*' && std::cmp_equal(item.length, workload_.fields_read())) {
    connection.elements_left = workload_.fields_read();
    return false;
  }
  if (connection.elements_left > 0 && --connection.elements_left > 0) {
    if (item.type != '$') reject("HMGET", item);
    return false;
  }
  take_reply(connection, item);
  return true;
}

bool Stream::take_command_item(Connection& connection, const Item& item) {
  if (item.type == '-' || item.length < 0) reject(settings_.command.c_str(), item);
  if (connection.elements_left > 0) --connection.elements_left;
  if (item.type == '*') connection.elements_left += static_cast<uint64_t>(item.length);
  if (connection.elements_left > 0) return false;
  if (connection.answered == connection.batch.size()) reject("no command", item);
  ++totals_.requests;
  ++connection.answered;
  return true;
}

void Stream::take_reply(Connection& connection, const Item& reply) {
  if (connection.answered == connection.batch.size()) reject("no command", reply);
  const Request request = connection.batch[connection.answered++];
  ++totals_.requests;
  if (request.kind == Request::Kind::kRead) {
    const bool hit = reply.length >= 0;
    const bool wrong_size =
        settings_.sigma == 0 && static_cast<uint64_t>(reply.length) != settings_.value_bytes;
    if (reply.type != '$' || (hit && wrong_size)) reject("GET", reply);
    ++totals_.gets;
    totals_.hits += hit ? 1 : 0;
    if (hit ? settings_.extend_hits : settings_.fill_misses) {
      connection.follow_ups.push_back(
          {request.key, hit ? Request::Kind::kExpire : Request::Kind::kWrite});
    }
  } else if (request.kind == Request::Kind::kExpire) {
    if (reply.line != ":1") reject("EXPIRE", reply);
  } else if (settings_.fields > 0 ? reply.type != ':' : reply.line != "+OK") {
    reject("SET", reply);
  }
}

}  // namespace stele::bench
