#include "tests/fake_efa/host.h"

#include <pthread.h>

#include <atomic>

namespace stele::fake_efa {
namespace {

constinit std::mutex host_creation;
constinit std::atomic<Host*> this_host = nullptr;
constinit Host* parent_host = nullptr;

void install_process_hooks() {
  std::atexit([] {
    if (const Host* host = this_host) host->sysfs.remove();
  });
  pthread_atfork([] { host_creation.lock(); }, [] { host_creation.unlock(); },
                 [] {
                   if (Host* host = this_host.exchange(nullptr)) parent_host = host;
                   host_creation.unlock();
                 });
}

}  // namespace

Host& Host::get() {
  if (Host* host = this_host) return *host;
  const std::lock_guard lock(host_creation);
  if (this_host == nullptr) {
    if (parent_host == nullptr) install_process_hooks();
    auto* host = new Host;
    host->inherited = parent_host;
    this_host = host;
  }
  return *this_host;
}

}  // namespace stele::fake_efa

extern "C" {

// Stele looks this name up to say in its logs and in INFO that the device is not real.
int stele_fake_efa_present() { return 1; }

// GCC's AddressSanitizer refuses to start behind a preloaded library, for fear that it replaces
// malloc. This one does not.
const char* __asan_default_options() { return "verify_asan_link_order=0"; }
}
