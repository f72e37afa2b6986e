#include "server/export/followers.h"

#include <algorithm>

#include "common/protocol/messages.h"

namespace stele::server {
namespace {

constexpr size_t kFollowerSlots = 4096;

}  // namespace

void Followers::follow(Link& link, Key key) {
  if (key.name.size() > protocol::kMaxFollowedKeyBytes) return;
  slots_.resize(kFollowerSlots);
  Slot& slot = slot_for(key);
  const bool displaces = !slot.holds(key);
  drop_followers(slot, [&](const Follower& other) { return displaces || other.link == &link; });
  if (slot.followers.size() == kMaxFollowersOfKey) return;
  if (slot.followers.empty()) ++followed_keys_;
  slot.db = key.db;
  slot.name = key.name;
  slot.followers.push_back({&link, kPushesPerRequest});
  start_listening();
}

void Followers::forget(const Link& link) {
  for (Slot& slot : slots_) {
    drop_followers(slot, [&](const Follower& follower) { return follower.link == &link; });
  }
}

void Followers::on_effect(const Effect& effect) {
  if (effect.kind != Effect::Kind::kWritten) return;
  Slot& slot = slot_for(effect.key);
  if (slot.followers.empty() || slot.changed || !slot.holds(effect.key)) return;
  slot.changed = true;
  changed_.push_back(&slot);
}

void Followers::on_commit() {
  committed_ = changed_.size();
  if (empty()) stop_listening();
}

void Followers::push_changes(int64_t unix_ms) {
  const Update update(store_, unix_ms);
  for (; committed_ > 0; --committed_) {
    Slot& slot = *changed_.back();
    changed_.pop_back();
    const Key key{slot.db, slot.name};
    const Entry* entry = store_.find(key, Lookup::kPeek);
    slot.changed = false;
    // A string that is being edited stays on the heap, and must not be moved out for this.
    if (entry == nullptr || entry->type() != Type::kString ||
        !store_.records().describable(*entry)) {
      continue;
    }
    if (slot.followers.empty() || !store_.publish(key.db, entry, grant_)) continue;
    for (Follower& follower : slot.followers) {
      follower.link->push(key, grant_);
      --follower.pushes_left;
      ++pushes_;
    }
    drop_followers(slot, [](const Follower& follower) { return follower.pushes_left == 0; });
  }
}

Followers::Slot& Followers::slot_for(Key key) {
  return slots_[(hash_bytes(key.name) + key.db) % kFollowerSlots];
}

template <typename Test>
void Followers::drop_followers(Slot& slot, Test test) {
  if (std::erase_if(slot.followers, test) > 0 && slot.followers.empty()) --followed_keys_;
}

}  // namespace stele::server
