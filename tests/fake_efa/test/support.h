// What the device's tests share beside a Nic.
#pragma once

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>

namespace stele::fake_efa {

// Another process, which runs `body`. That calls its argument to tell the parent a Told and stop.
// It can do so any number of times.
template <typename Told>
class Child {
 public:
  template <typename Body>
  explicit Child(Body body) {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    pid_ = fork();
    if (pid_ == 0) run(body, ends[1]);
    close(ends[1]);
    reports_ = ends[0];
    hear();
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    end();
    close(reports_);
  }

  void resume() const { kill(pid_, SIGCONT); }
  void stop() const {
    kill(pid_, SIGSTOP);
    waitpid(pid_, nullptr, WUNTRACED);
  }
  // Waits until it has told something and stopped.
  void hear() {
    if (read(reports_, &told, sizeof(told)) != sizeof(told)) throw std::runtime_error("no report");
    waitpid(pid_, nullptr, WUNTRACED);
  }
  void end() {
    if (pid_ > 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
    pid_ = 0;
  }

  Told told{};

 private:
  template <typename Body>
  [[noreturn]] static void run(Body& body, int reports) noexcept {
    body([reports](const Told& news) {
      if (write(reports, &news, sizeof(news)) > 0) raise(SIGSTOP);
    });
    _exit(1);
  }

  pid_t pid_;
  int reports_;
};

struct CounterFile {
  ~CounterFile() { unlink(path.c_str()); }

  std::map<std::string, int64_t> read() const {
    std::map<std::string, int64_t> values;
    std::ifstream file(path);
    for (std::string name; file >> name;) file >> values[name];
    return values;
  }

  // The device does not make a file again at the path that it already has.
  static inline int made = 0;
  std::string path = testing::TempDir() + "fake-efa-stats." + std::to_string(getpid()) + "." +
                     std::to_string(++made);
};

inline bool turns_readable(int fd, int timeout_ms) {
  pollfd waited{.fd = fd, .events = POLLIN};
  return poll(&waited, 1, timeout_ms) == 1;
}

}  // namespace stele::fake_efa
