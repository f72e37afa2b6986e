// Reference counting for memory that a queued reply points into. Counts are not atomic: an object
// and all its references stay on one thread.
#pragma once

#include <cassert>
#include <cstdint>
#include <utility>

namespace stele {

class Shared {
 public:
  void retain() { ++references_; }
  void release() {
    assert(references_ > 0);
    if (--references_ == 0) on_unreferenced();
  }
  uint32_t references() const { return references_; }
  // True if the memory stays as it is even after the last reference has gone, so that a socket can
  // be given its pages.
  virtual bool never_reused() const { return false; }

 protected:
  ~Shared() = default;
  virtual void on_unreferenced() = 0;

 private:
  uint32_t references_ = 0;
};

template <typename T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* target) : target_(target) {
    if (target_ != nullptr) target_->retain();
  }
  Ref(const Ref& other) : Ref(other.target_) {}
  Ref(Ref&& other) noexcept : target_(std::exchange(other.target_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  ~Ref() {
    if (target_ != nullptr) target_->release();
  }

  T* get() const { return target_; }
  T* operator->() const { return target_; }
  T& operator*() const { return *target_; }
  explicit operator bool() const { return target_ != nullptr; }

 private:
  T* target_ = nullptr;
};

}  // namespace stele
