// A net::Loop with no sockets and no clock. The test moves time, and plays the far end of every
// connection through a Wire.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/net/loop.h"

namespace stele::proxy {

struct Wire {
  std::string sent;      // by the code under test
  std::string incoming;  // for it to read
  bool hung_up = false;  // by the test
  bool closed = false;   // by the code under test
};

class ManualLoop final : public net::Loop {
 public:
  int64_t now_ns() override { return now_ns_; }
  int64_t unix_us() override { return now_ns_ / kMicrosecond; }
  uint64_t random() override { return 0x5eed5eed5eed5eed; }

  std::unique_ptr<net::Timer> timer(std::function<void()> fired) override {
    return std::make_unique<Handle>(*this, std::move(fired));
  }
  std::unique_ptr<net::Operation> connect(const net::Address& /*to*/, int64_t /*timeout_ns*/,
                                          Connected done) override {
    auto dial = std::make_unique<Handle>(*this, [this, done = std::move(done)] {
      if (refuses) return done(nullptr, "Connection refused");
      done(std::make_unique<Stream>(*this, wires.emplace_back()), "");
    });
    dial->start(0);
    return dial;
  }
  std::unique_ptr<net::Operation> watch(int /*fd*/, std::function<void()> /*readable*/) override {
    return nullptr;
  }
  void post(std::function<void()> /*task*/) override { std::abort(); }

  // Gives everything that is due a bounded number of turns, since a port polls without pause.
  void poll() override {
    for (int turn = 0; turn < 16; ++turn) {
      for (const std::shared_ptr<Task>& task : std::vector(tasks_)) {
        if (!task->due_ns || *task->due_ns > now_ns_) continue;
        task->due_ns.reset();
        task->run();
      }
    }
  }
  // Nothing runs meanwhile, as in a stopped process.
  void skip(int64_t ns) { now_ns_ += ns; }

  std::deque<Wire> wires;  // in the order of connecting
  bool refuses = false;

 private:
  struct Task {
    std::function<void()> run;
    std::optional<int64_t> due_ns;
  };

  class Handle final : public net::Timer, public net::Operation {
   public:
    Handle(ManualLoop& loop, std::function<void()> run)
        : loop_(loop), task_(std::make_shared<Task>(Task{std::move(run)})) {
      loop_.tasks_.push_back(task_);
    }
    ~Handle() override {
      task_->due_ns.reset();
      std::erase(loop_.tasks_, task_);
    }
    void start(int64_t delay_ns) override { task_->due_ns = loop_.now_ns_ + delay_ns; }
    void cancel() override { task_->due_ns.reset(); }

   private:
    ManualLoop& loop_;
    std::shared_ptr<Task> task_;
  };

  class Stream final : public net::Stream {
   public:
    Stream(ManualLoop& loop, Wire& wire) : wire_(wire), reading_(loop, [this] { try_read(); }) {}
    ~Stream() override { wire_.closed = true; }

    void set_handler(Handler& handler) override { handler_ = &handler; }
    void read(std::span<char> into) override {
      into_ = into;
      reading_.start(0);
    }
    ptrdiff_t write(std::span<const std::string_view> pieces) override {
      const size_t before = wire_.sent.size();
      for (const std::string_view piece : pieces) wire_.sent += piece;
      return static_cast<ptrdiff_t>(wire_.sent.size() - before);
    }
    void await_writable() override {}
    void finish_writing() override {}
    net::Address peer() const override { return {"127.0.0.1", 1}; }
    net::Address local() const override { return {"127.0.0.1", 2}; }
    bool peer_is_loopback() const override { return true; }

   private:
    void try_read() {
      if (wire_.incoming.empty())
        return wire_.hung_up ? handler_->on_read_end("") : reading_.start(0);
      const size_t bytes = wire_.incoming.copy(into_.data(), into_.size());
      wire_.incoming.erase(0, bytes);
      handler_->on_read(bytes);
    }

    Wire& wire_;
    Handler* handler_ = nullptr;
    std::span<char> into_;
    Handle reading_;
  };

  int64_t now_ns_ = kSecond;
  std::vector<std::shared_ptr<Task>> tasks_;
};

}  // namespace stele::proxy
