#include "server/log/feed.h"

#include "server/scripting/libraries.h"

namespace stele::server {
namespace {

// Room for the longest string. Only a script, or a command that makes or renames a huge collection,
// can pass it.
constexpr size_t kMaxBatchBytes = size_t{1} << 30;
constexpr size_t kMaxReservedBytes = size_t{64} << 10;

}  // namespace

Feed::Subscription::Subscription(Feed& feed, std::optional<protocol::SlotSet> slots,
                                 bool with_catalog)
    : feed_(feed), copy_(feed.store_, feed.on_progress_, slots, with_catalog) {
  feed_.copies_.push_back(&copy_);
  feed_.attach();
  if (!with_catalog) return;
  copy_.writer().functions(feed_.engine_.scripts().libraries().loaded());
  copy_.writer().users(feed_.engine_.access());
  copy_.writer().settings(feed_.engine_.shard_settings());
}

Feed::Subscription::~Subscription() {
  std::erase(feed_.copies_, &copy_);
  feed_.attach();
}

Feed::Feed(Engine& engine, Uncommitted& uncommitted)
    : engine_(engine),
      store_(engine.store()),
      uncommitted_(uncommitted),
      on_progress_([this] { engine_.host().keep_alive(); }),
      functions_version_(engine.scripts().libraries().version()),
      users_version_(engine.access().version()),
      settings_version_(engine.shard_settings().version()) {}

void Feed::set_logging(bool logging) {
  if (std::exchange(logging_, logging) == logging) return;
  drop_batch();
  overflowed_ = false;
  attach();
}

void Feed::drop_batch() {
  buffer_.bytes.clear();
  buffer_.bytes.shrink_to_fit();
}

void Feed::attach() { store_.set_recorder(logging_ || !copies_.empty() ? this : nullptr); }

template <typename Wants, typename Write>
void Feed::record(Wants wants, Write write) {
  const bool keeps = logging_ && !overflowed_;
  if (logging_) uncommitted_.note_change();
  const size_t start = buffer_.bytes.size();
  if (keeps) write();
  for (Copy* copy : copies_) {
    if (!wants(*copy)) continue;
    if (buffer_.bytes.size() == start) write();
    copy->forward(std::string_view(buffer_.bytes).substr(start));
  }
  if (!keeps) return buffer_.bytes.resize(start);
  if (buffer_.bytes.size() <= kMaxBatchBytes) return;
  overflowed_ = true;
  drop_batch();
}

template <typename Write>
void Feed::record_key(Key key, Write write) {
  record([key](const Copy& copy) { return copy.wants(key); }, write);
}

void Feed::catch_up() {
  const Libraries& libraries = engine_.scripts().libraries();
  const auto wants = [](const Copy& copy) { return copy.wants_catalog(); };
  if (std::exchange(functions_version_, libraries.version()) != libraries.version())
    record(wants, [&] { writer_.functions(libraries.loaded()); });
  const Access& access = engine_.access();
  if (std::exchange(users_version_, access.version()) != access.version())
    record(wants, [&] { writer_.users(access); });
  const ShardSettings& settings = engine_.shard_settings();
  if (std::exchange(settings_version_, settings.version()) != settings.version())
    record(wants, [&] { writer_.settings(settings); });
}

Log::Batch Feed::take_batch(LogPosition position) {
  assert(!store_.updating());
  overflowed_ = false;
  const Ref<SharedBytes> taken(new SharedBytes(std::exchange(buffer_.bytes, {})));
  buffer_.bytes.reserve(std::min(taken->bytes.size(), kMaxReservedBytes));
  return {position, taken->bytes, Ref<Shared>(taken.get())};
}

void Feed::put(int db, const Entry& entry) {
  record_key({db, entry.key()}, [&] { writer_.put(db, entry); });
}

void Feed::edit(Key key, resp::Args command) {
  record_key(key, [&] { writer_.edit(key, command); });
}

void Feed::set_expiry(Key key, int64_t at_ms) {
  record_key(key, [&] { writer_.set_expiry(key, at_ms); });
}

void Feed::remove(Key key) {
  record_key(key, [&] { writer_.remove(key); });
}

// A walk can go on over an emptied database.
void Feed::flush(int db) {
  for (Copy* copy : copies_) {
    if (!copy->wants_flushes()) copy->fail("a database was flushed meanwhile");
  }
  record([](const Copy& copy) { return copy.wants_flushes(); }, [&] { writer_.flush(db); });
}

void Feed::swap(int a, int b) {
  for (Copy* copy : copies_) copy->fail("two databases were swapped meanwhile");
  record([](const Copy&) { return false; }, [&] { writer_.swap(a, b); });
}

}  // namespace stele::server
