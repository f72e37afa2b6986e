// Address handles, shared among their users and counted. A device has about a thousand, and
// libfabric gives the same one to everyone who inserts an address without counting them.
#pragma once

#include <map>
#include <memory>

namespace stele::rdma {

// A Handle releases itself in its destructor, when the last user lets go.
template <typename Address, typename Handle>
class HandleTable {
 public:
  // `create` returns a std::shared_ptr<Handle>, and is called only if nobody holds one.
  template <typename Create>
  std::shared_ptr<Handle> acquire(const Address& address, Create create) {
    std::erase_if(handles_, [](const auto& entry) { return entry.second.expired(); });
    if (const auto held = handles_.find(address); held != handles_.end()) {
      return held->second.lock();
    }
    std::shared_ptr<Handle> handle = create();
    handles_.emplace(address, handle);
    return handle;
  }

 private:
  std::map<Address, std::weak_ptr<Handle>> handles_;
};

}  // namespace stele::rdma
