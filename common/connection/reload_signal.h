// SIGHUP, which has a program read its certificates again.
#pragma once

#include <functional>
#include <memory>

#include "common/base/fd.h"
#include "common/net/loop.h"
#include "common/net/tls.h"

namespace stele::connection {

class ReloadSignal {
 public:
  // Make it before any thread starts, so that all of them leave the signal to it.
  ReloadSignal();

  // This and `tls` must outlive the result.
  std::unique_ptr<net::Operation> watch(net::Loop& loop, net::Tls& tls) const;
  std::unique_ptr<net::Operation> watch(net::Loop& loop, std::function<void()> reload) const;

 private:
  Fd signals_;
};

}  // namespace stele::connection
