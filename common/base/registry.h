// Objects that have asked to be called, in the order of their asking. Each leaves in constant time,
// by destroying its Entry. The registry must outlive its entries.
#pragma once

#include <cassert>
#include <list>

namespace stele {

template <typename T>
class Registry {
 public:
  class Entry {
   public:
    Entry(Registry& registry, T& member)
        : members_(registry.members_), place_(members_.insert(members_.end(), &member)) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { members_.erase(place_); }

   private:
    std::list<T*>& members_;
    typename std::list<T*>::iterator place_;
  };

  Registry() = default;
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;
  ~Registry() { assert(members_.empty()); }

  size_t size() const { return members_.size(); }
  // No member may leave during a walk.
  auto begin() const { return members_.begin(); }
  auto end() const { return members_.end(); }

 private:
  std::list<T*> members_;
};

}  // namespace stele
