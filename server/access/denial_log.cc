#include "server/access/denial_log.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "common/base/time.h"

namespace stele::server {
namespace {

// How far back a repeat is looked for, as in Redis.
constexpr ptrdiff_t kGroupedEntries = 10;
constexpr int64_t kGroupedNs = 60 * kSecond;
// A refused key may be as long as any value.
constexpr size_t kMaxLoggedTextBytes = size_t{16} << 10;

std::string_view context_name(acl::Context context) {
  if (context == acl::Context::kTopLevel) return "toplevel";
  return context == acl::Context::kScript ? "lua" : "multi";
}

std::string logged_text(std::string_view text) {
  return std::string(text.substr(0, kMaxLoggedTextBytes));
}

}  // namespace

void DenialLog::add(const Denied& denied, int64_t now_ns, size_t max_entries) {
  Item item{1,
            denied.reason,
            context_name(denied.context),
            logged_text(denied.object),
            logged_text(denied.user),
            logged_text(denied.client.substr(0, denied.client.find('\n'))),
            now_ns};
  const auto end = entries_.begin() + std::min(kGroupedEntries, std::ssize(entries_));
  const auto same = std::find_if(entries_.begin(), end, [&](const Item& old) {
    return now_ns - old.at_ns <= kGroupedNs &&
           std::tie(old.reason, old.context, old.object, old.user) ==
               std::tie(item.reason, item.context, item.object, item.user);
  });
  if (same != end) {
    item.count += same->count;
    entries_.erase(same);
  }
  entries_.push_front(std::move(item));
  while (entries_.size() > max_entries) entries_.pop_back();
}

void DenialLog::write(resp::Writer reply, size_t max_entries, int64_t now_ns) const {
  const size_t count = std::min(max_entries, entries_.size());
  const auto field = [&reply](std::string_view name, std::string_view value) {
    reply.bulk(name);
    reply.bulk(value);
  };
  reply.array(count);
  for (size_t i = 0; i < count; ++i) {
    const Item& item = entries_[i];
    const int64_t age_ms = (now_ns - item.at_ns) / kMillisecond;
    reply.map(7);
    reply.bulk("count");
    reply.integer(item.count);
    field("reason", acl::name_of(item.reason));
    field("context", item.context);
    field("object", item.object);
    field("username", item.user);
    reply.bulk("age-seconds");
    reply.real(static_cast<double>(age_ms) / 1000);
    field("client-info", item.client);
  }
}

}  // namespace stele::server
