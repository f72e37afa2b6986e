#include "common/connection/reload_signal.h"

#include <sys/signalfd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

#include "common/base/startup.h"

namespace stele::connection {

ReloadSignal::ReloadSignal() {
  sigset_t hang_up;
  sigemptyset(&hang_up);
  sigaddset(&hang_up, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &hang_up, nullptr);
  signals_ = Fd(signalfd(-1, &hang_up, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!signals_) throw std::system_error(errno, std::generic_category(), "signalfd");
}

std::unique_ptr<net::Operation> ReloadSignal::watch(net::Loop& loop, net::Tls& tls) const {
  return watch(loop, [&tls] { tls.reload(); });
}

std::unique_ptr<net::Operation> ReloadSignal::watch(net::Loop& loop,
                                                    std::function<void()> reload) const {
  return loop.watch(signals_.get(), [this, reload = std::move(reload)] {
    if (take_signal(signals_)) reload();
  });
}

}  // namespace stele::connection
