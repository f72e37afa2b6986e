#pragma once

#include <string>

namespace stele::rdma {

struct Options {
  // auto, none, local, efa, srd, verbs, shm or tcp.
  std::string fabric = "auto";
  // A NIC's name. If empty, a server exports on every NIC and readers spread over them.
  std::string device;
  // The IP address of this side, for the fabrics that run over IP. Empty or a wildcard: any.
  std::string ip;
  // Which of the process's readers this is; it picks the NIC.
  unsigned reader_index = 0;
};

}  // namespace stele::rdma
