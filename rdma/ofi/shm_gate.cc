#include "rdma/ofi/shm_gate.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "rdma/transport.h"

namespace stele::rdma::ofi {
namespace {

std::string shm_path(const std::string& name) { return "/dev/shm/" + name; }

}  // namespace

ShmGate::ShmGate(uint64_t id, Side side) : prefix_(fmt::format("stele-{:016x}", id)) {
  const bool create = side == Side::kServer;
  const std::string gate = shm_path(prefix_ + ".gate");
  const std::string bell = shm_path(prefix_ + ".bell");
  constexpr int kFlags = O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW;
  constexpr mode_t kOwnerOnly = 0600;

  file_ = Fd(open(gate.c_str(), kFlags | (create ? O_CREAT | O_EXCL : 0), kOwnerOnly));
  bool made = file_ && fallocate(file_.get(), 0, 0, sizeof(Shared)) == 0;
  if (made && create) {
    made = flock(file_.get(), LOCK_EX | LOCK_NB) == 0 && mkfifo(bell.c_str(), kOwnerOnly) == 0;
  }
  // Each side opens the bell for both directions, so it gives neither SIGPIPE nor end-of-file.
  if (made) bell_ = Fd(open(bell.c_str(), kFlags));
  if (bell_) mapping_ = Mapping(sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file_.get());
  if (!mapping_) {
    const std::string cause = errno_text(errno);
    if (!create) {
      throw Error("cannot open the server's files in /dev/shm: " + cause +
                  "; shm needs one host, one user and one PID namespace");
    }
    unlink_files();
    throw Error("cannot create files in /dev/shm: " + cause);
  }
  shared_ = reinterpret_cast<Shared*>(mapping_.bytes().data());
}

std::string ShmGate::endpoint_name(Side side) const {
  return prefix_ + (side == Side::kServer ? ".server" : ".reader");
}

bool ShmGate::endpoint_exists(Side side) const {
  return access(shm_path(endpoint_name(side)).c_str(), F_OK) == 0;
}

void ShmGate::unlink_files() {
  if (std::exchange(unlinked_, true)) return;
  for (const char* suffix : {".gate", ".bell", ".server", ".reader"}) {
    unlink(shm_path(prefix_ + suffix).c_str());
  }
}

bool ShmGate::server_is_gone() const { return flock(file_.get(), LOCK_SH | LOCK_NB) == 0; }

void ShmGate::ring() {
  if (shared_->rung.exchange(1) == 0 && write(bell_.get(), "!", 1) != 1) shared_->rung.store(0);
}

bool ShmGate::answer() {
  std::array<char, 16> rings;
  if (read(bell_.get(), rings.data(), rings.size()) <= 0) return false;
  shared_->rung.store(0);
  return true;
}

}  // namespace stele::rdma::ofi
