#include "tests/socket_calls/child.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "tests/socket_calls/check.h"

namespace stele::socket_calls {

Child::Child(pid_t pid) : pid_(static_cast<pid_t>(must(pid))) {}

Child::Child(const std::function<void()>& body) : Child(fork()) {
  if (pid_ != 0) return;
  must(prctl(PR_SET_PDEATHSIG, SIGKILL));
  begin_step(step_label() + " in a child", step_deadline_seconds());
  body();
  _exit(0);
}

Child::~Child() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::expect_success() {
  int status = 0;
  calling("waitpid");
  must(waitpid(std::exchange(pid_, 0), &status, 0));
  require(status == 0, "a child ended with wait status " + std::to_string(status));
}

void Child::stop() const {
  must(kill(pid_, SIGSTOP));
  siginfo_t state{};
  calling("waitid");
  must(waitid(P_PID, pid_, &state, WSTOPPED | WEXITED | WNOWAIT));
}

void Child::resume() const { must(kill(pid_, SIGCONT)); }

}  // namespace stele::socket_calls
