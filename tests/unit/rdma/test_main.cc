// The tests run with the fake EFA device preloaded, and with its reordering on. To run them on real
// devices, name the fabrics: STELE_TEST_FABRICS=verbs rdma_test.
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>

#include "rdma/fabrics.h"
#include "tests/unit/rdma/processes.h"

namespace {

void append_to_variable(const char* name, const std::string& entry) {
  const char* old = std::getenv(name);
  setenv(name, (old != nullptr ? old + (":" + entry) : entry).c_str(), 1);
}

// Returns only if the library has not been built, and the tests that need it then skip.
void restart_with_fake_device(char** argv) {
  std::array<char, 4096> program{};
  if (readlink("/proc/self/exe", program.data(), program.size() - 1) < 0) return;
  const std::string path = program.data();
  const std::string library = path.substr(0, path.rfind('/')) + "/../lib/libstele-fake-efa.so";
  if (access(library.c_str(), R_OK) != 0) return;
  append_to_variable("LD_PRELOAD", library);
  append_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
  setenv("STELE_TEST_FABRICS", "local,shm,tcp,efa,srd", 1);
  setenv("STELE_FAKE_EFA_SEED", "1", 0);
  setenv("STELE_FAKE_EFA_DELAY_US", "200", 0);
  execv(program.data(), argv);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 4 && std::string_view(argv[1]) == "--child") {
    return stele::rdma::harness::run_child(argv[2], argv[3]);
  }
  if (std::getenv("STELE_TEST_FABRICS") == nullptr) restart_with_fake_device(argv);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
