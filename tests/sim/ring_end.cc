#include "tests/sim/ring_end.h"

namespace stele::sim {

bool NewsQueue::deliver(Dice& dice) {
  const size_t count = std::min(waiting.size(), dice.pick<size_t>({2, 64, 64}));
  for (size_t i = 0; i < count; ++i) {
    const PairNews news = std::move(waiting.front());
    waiting.pop_front();
    RingEnd& end = *news.end;
    if (!end.is_open()) continue;
    switch (news.kind) {
      case PairNews::Kind::kConnected:
        end.connected = true;
        end.handler->on_connected();
        // A descriptor that has been readable all along is so for its new watcher.
        if (end.queue.get() != this && !end.queue->waiting.empty())
          host.make_readable(end.queue->fd);
        break;
      case PairNews::Kind::kArrival:
        end.handler->on_arrival(news.signal);
        break;
      case PairNews::Kind::kWritten:
        --end.writes_under_way;
        end.handler->on_written(news.signal);
        break;
      case PairNews::Kind::kFailure:
        end.handler->on_failure("it was made to fail");
    }
  }
  return count > 0;
}

}  // namespace stele::sim
