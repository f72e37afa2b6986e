// Decides whether a gamble, such as spinning for a reply, has lately been worth it. A win earns one
// credit and a loss costs several. With none left it only probes, and ever more seldom.
#pragma once

#include <algorithm>
#include <cstdint>

namespace stele::bypass {

struct Odds {
  int32_t loss;       // how many wins make up for a loss
  int32_t min_pause;  // chances let pass before a probe
  int32_t max_pause;
};

template <Odds kOdds>
class Credit {
 public:
  // Call it once for each chance.
  bool allows() {
    if (balance_ > 0) return true;
    if (++passed_ < pause_) return false;
    passed_ = 0;
    return true;
  }

  void win() {
    balance_ = std::min(balance_ + 1, kMaxBalance);
    if (balance_ >= kOdds.loss) pause_ = kOdds.min_pause;
  }

  void lose() {
    if (balance_ == 0) pause_ = std::min(2 * pause_, kOdds.max_pause);
    balance_ = std::max(balance_ - kOdds.loss, 0);
  }

 private:
  static constexpr int32_t kMaxBalance = 8 * kOdds.loss;

  int32_t balance_ = kMaxBalance / 2;
  int32_t pause_ = kOdds.min_pause;
  int32_t passed_ = 0;
};

}  // namespace stele::bypass
