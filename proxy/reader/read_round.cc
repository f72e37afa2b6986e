#include "proxy/reader/read_round.h"

#include <cassert>

#include "common/protocol/safeguards.h"

namespace stele::proxy {

bool ReadRound::attached(const KeyRead& key) const {
  const uint32_t session = shards_[key.shard]->session.lease().session();
  return session == key.descriptor.session ||
         (session != 0 && !protocol::enforced(protocol::Safeguard::kSessionCheck));
}

void ReadRound::begin() {
  assert(!in_flight());
  for (const auto& shard : shards_) {
    shard->reads.clear();
    shard->keys.clear();
  }
}

Progress ReadRound::post() {
  for (const auto& shard : shards_) {
    if (shard->reads.empty()) continue;
    FabricPort& port = *shard->session.port();
    if (port.reader().synchronous()) {
      port.reader().read_now(shard->reads);
    } else {
      ++shards_in_flight_;
      port.start(*shard);
    }
  }
  return in_flight() ? Progress::kPending : Progress::kDone;
}

void ReadRound::on_done(ShardReads& reads) {
  assert(in_flight());
  if (reads.timed_out) {
    for (KeyRead* key : reads.keys) key->refusal = Fallback::kReadTimeout;
  }
  for (const uint32_t read : reads.failed) reads.keys[read]->refusal = Fallback::kReadError;
  if (attached(*reads.keys.front())) reads.session.note_batch(reads);
  if (--shards_in_flight_ == 0) owner_.on_completed();
}

}  // namespace stele::proxy
