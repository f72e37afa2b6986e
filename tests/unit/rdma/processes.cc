#include "tests/unit/rdma/processes.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace stele::rdma::harness {
namespace {

constexpr int kTimeoutMs = 30'000;
constexpr int kParentSocket = STDIN_FILENO;

void send_message(int socket, std::string_view message) {
  if (::send(socket, message.data(), message.size(), MSG_NOSIGNAL) < 0) throw_errno("send");
}

// Empty once the other side has closed.
std::string receive_message(int socket) {
  std::array<char, 1024> buffer;
  const ssize_t bytes = recv(socket, buffer.data(), buffer.size(), 0);
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(bytes, 0))};
}

// Calls progress() only when the interface says that a server must.
int run_server(const std::string& fabric) {
  const Export offer = export_arena(kTestArenaBytes, {.fabric = fabric});
  const pid_t pid = getpid();
  for (size_t offset = 0; offset < kTestArenaBytes; ++offset) {
    offer.arena[offset] = byte_at(pid, offset);
  }
  Exporter& exporter = *offer.exporters.front();
  std::vector<std::unique_ptr<Admission>> admissions;
  for (int64_t wakeups = 0;; ++wakeups) {
    const int64_t sleep_ns = exporter.progress();
    std::array<pollfd, 2> fds{{{kParentSocket, POLLIN, 0}, {exporter.wait_fd(), POLLIN, 0}}};
    poll(fds.data(), fds.size(),
         sleep_ns == kUntilReadable ? -1 : static_cast<int>(sleep_ns / kMillisecond));
    if (fds[0].revents == 0) continue;
    const std::string request = receive_message(kParentSocket);
    if (request.empty()) return 0;
    if (request == "release") admissions.clear();
    if (request.starts_with("admit ")) {
      admissions.push_back(exporter.admit(request.substr(6)));
      send_message(kParentSocket, admissions.back()->ticket());
    } else {
      send_message(kParentSocket, std::to_string(wakeups));
    }
  }
}

int run_reader(const std::string& fabric) {
  const Endpoints endpoints = open_endpoints({.fabric = fabric});
  Endpoint& endpoint = *endpoints.best_first.front();
  send_message(kParentSocket, endpoint.address());
  const std::unique_ptr<Peer> peer = connect_ready(endpoint, receive_message(kParentSocket));
  const Limits limits = endpoint.limits();
  std::vector<char> own(size_t{1} << 20);
  const Read read{peer.get(), 0, limits.synchronous ? own.data() : endpoint.landing().data(),
                  std::min(limits.max_read_bytes, 1U << 20), 0};
  for (uint64_t done = 0;; ++done) {
    if (done == 3) send_message(kParentSocket, "reading");
    Completion completion{};
    while (endpoint.post({&read, 1}) == 0) endpoint.poll({&completion, 1});
    while (!limits.synchronous && endpoint.poll({&completion, 1}) == 0) sched_yield();
  }
}

}  // namespace

std::vector<std::string> fabrics_under_test() {
  const char* named = std::getenv("STELE_TEST_FABRICS");
  std::istringstream list(named != nullptr ? named : "local,shm,tcp,efa,srd");
  std::vector<std::string> names;
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

::testing::AssertionResult mentions(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "'" << text << "' lacks '" << part << "'";
}

bool eventually(const std::function<bool()>& condition) {
  const int64_t deadline_ns = monotonic_ns() + kTimeoutMs * kMillisecond;
  while (!condition()) {
    if (monotonic_ns() > deadline_ns) return false;
    usleep(100);
  }
  return true;
}

std::unique_ptr<Peer> connect_ready(Endpoint& endpoint, std::string_view ticket) {
  std::unique_ptr<Peer> peer = endpoint.connect(ticket, kTestArenaBytes);
  eventually([&] { return peer->state() != Peer::State::kConnecting; });
  if (peer->state() != Peer::State::kReady) throw Error("not ready: " + peer->failure());
  return peer;
}

int run_child(std::string_view role, const std::string& fabric) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_PTRACER, getppid());  // so that shm copies directly under Yama too
  return role == "server" ? run_server(fabric) : run_reader(fabric);
}

Child::Child(const std::string& role, const std::string& fabric,
             const std::vector<std::string>& environment) {
  std::array<int, 2> pair{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair.data()) != 0) {
    throw_errno("socketpair");
  }
  socket_ = Fd(pair[0]);
  const Fd theirs(pair[1]);
  std::vector<std::string> words{"rdma_test", "--child", role, fabric};
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::vector<std::string> added = environment;
  std::vector<char*> variables;
  for (std::string& variable : added) variables.push_back(variable.data());
  for (char** variable = environ; *variable != nullptr; ++variable) variables.push_back(*variable);
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), kParentSocket);
  errno =
      posix_spawn(&pid_, "/proc/self/exe", &actions, nullptr, arguments.data(), variables.data());
  const bool started = errno == 0;
  posix_spawn_file_actions_destroy(&actions);
  if (!started) throw_errno("posix_spawn");
}

Child::~Child() {
  if (pid_ < 0) return;
  resume();
  socket_ = Fd();
  int status = -1;
  if (!eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; })) kill();
  EXPECT_EQ(status, 0) << "the child process did not end cleanly";
}

void Child::send(std::string_view message) const { send_message(socket_.get(), message); }

std::string Child::receive() const {
  pollfd readable{socket_.get(), POLLIN, 0};
  std::string message;
  if (poll(&readable, 1, kTimeoutMs) == 1) message = receive_message(socket_.get());
  if (message.empty()) throw std::runtime_error("the child process did not answer");
  return message;
}

std::string Child::admit(std::string_view reader_address) const {
  send("admit " + std::string(reader_address));
  return receive();
}

void Child::release_all() const {
  send("release");
  receive();
}

int64_t Child::wakeups() const {
  send("wakeups");
  return std::stoll(receive());
}

void Child::stop() const {
  ::kill(pid_, SIGSTOP);
  waitpid(pid_, nullptr, WUNTRACED);
}

void Child::resume() const { ::kill(pid_, SIGCONT); }

void Child::kill() {
  ::kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, -1), nullptr, 0);
}

ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name) {
  setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() { unsetenv(name_); }

FakeCounters::FakeCounters()
    : path_(::testing::TempDir() + "stele-counters-" + std::to_string(random_u64())),
      variable_("STELE_FAKE_EFA_STATS", path_) {}

FakeCounters::~FakeCounters() { unlink(path_.c_str()); }

std::map<std::string, uint64_t> FakeCounters::read() const {
  std::map<std::string, uint64_t> counters;
  std::ifstream file(path_);
  for (std::string name; file >> name;) file >> counters[name];
  return counters;
}

}  // namespace stele::rdma::harness
