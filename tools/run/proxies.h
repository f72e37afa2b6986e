#pragma once

#include <string>
#include <vector>

namespace stele::run {

// The addresses at which the bypass is offered in this network namespace, sorted. It goes by the
// sockets' names and connects to none; the library asks for proof. Throws std::runtime_error.
std::vector<std::string> list_proxies();

}  // namespace stele::run
