#include "proxy/forward/descriptor_refresh.h"

namespace stele::proxy {
namespace {

constexpr size_t kMaxNotedWrites = 16;

}  // namespace

void DescriptorRefresh::note_write(Session& session, Upstream& upstream, int db,
                                   const Request& request) {
  if (session.descriptors().size() == 0) return;
  const uint64_t hash = DescriptorCache::hash(db, request.args[1]);
  session.descriptors().prefetch_bucket(hash);
  writes_.push_back({session, upstream, db, hash, request.args[1], request.block});
  if (writes_.size() == kMaxNotedWrites) ask();
}

void DescriptorRefresh::ask() {
  for (const Write& write : writes_) write.session.descriptors().prefetch_descriptor(write.hash);
  for (const Write& write : writes_) {
    const std::optional<Asked> asked = write.session.note_write(write.hash);
    if (!asked) continue;
    const Ref<Exchange> exchange(new Exchange);
    exchange->unanswered = exchange->harmless_tail = 1;
    exchange->on_reply = [&session = write.session, asked = *asked, db = write.db,
                          key = std::string(write.key)](std::string_view reply) {
      session.take_description(asked, db, key, reply);
    };
    write.upstream.add(exchange);
    resp::write_request(write.upstream.requests(), {protocol::kCommand, "DESCRIBE", write.key});
  }
  writes_.clear();
}

}  // namespace stele::proxy
