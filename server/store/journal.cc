#include "server/store/journal.h"

#include <utility>

namespace stele::server {

Journal::Listener::Listener(Journal& journal) : journal_(journal) {
  assert(!journal_.notifying_);
  journal_.listeners_.push_back(this);
}

Journal::Listener::~Listener() {
  assert(!journal_.notifying_);
  stop_listening();
  std::erase(journal_.listeners_, this);
}

void Journal::Listener::start_listening() {
  if (!std::exchange(listening_, true)) ++journal_.listening_;
}

void Journal::Listener::stop_listening() {
  if (std::exchange(listening_, false)) --journal_.listening_;
}

void Journal::notify(const Effect* effect) {
  notifying_ = true;
  for (Listener* listener : listeners_) {
    if (!listener->listening_) continue;
    effect != nullptr ? listener->on_effect(*effect) : listener->on_commit();
  }
  notifying_ = false;
}

}  // namespace stele::server
