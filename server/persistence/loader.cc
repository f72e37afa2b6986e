#include "server/persistence/loader.h"

#include "common/base/log.h"
#include "server/commands/scripts/functions.h"
#include "server/persistence/inner_client.h"
#include "server/persistence/save.h"
#include "server/scripting/libraries.h"

namespace stele::server {
namespace {

constexpr size_t kFilePieceBytes = size_t{128} << 10;
constexpr size_t kMaxPieces = 16;
constexpr size_t kKeysAhead = 8;
constexpr size_t kFreedBlocksPerStep = 8192;

// A value may have outgrown maxmemory by one write, which the bound must allow.
rdb::Limits load_limits(const Config& config) {
  const uint64_t maxmemory = config.memory.maxmemory;
  const bool unbounded = maxmemory == 0 || maxmemory > UINT64_MAX / 2;
  return {.string_bytes = protocol::kMaxValueBytes,
          .value_bytes = unbounded ? UINT64_MAX : maxmemory + 2 * protocol::kMaxValueBytes,
          .bounds_node_expansion = false};
}

}  // namespace

std::string LoadReport::summary() const {
  std::string text = fmt::format("loaded {} keys", loaded_keys);
  if (foreign_keys > 0) text += fmt::format(", skipped {} of other shards' slots", foreign_keys);
  if (expired_keys > 0) text += fmt::format(", skipped {} that had expired", expired_keys);
  if (evicted_keys > 0) text += fmt::format(", evicted {} to stay within maxmemory", evicted_keys);
  return text;
}

std::string LoadReport::info(bool loading) const {
  std::string text = fmt::format(
      "loading:{:d}\r\nasync_loading:0\r\nrdb_last_load_keys_expired:{}\r\n"
      "rdb_last_load_keys_loaded:{}\r\nrdb_last_load_keys_skipped:{}\r\n",
      loading, expired_keys, loaded_keys, foreign_keys);
  if (!loading) return text;
  const double share =
      total_bytes == 0 ? 0 : static_cast<double>(loaded_bytes) / static_cast<double>(total_bytes);
  return text + fmt::format(
                    "loading_start_time:{}\r\nloading_total_bytes:{}\r\n"
                    "loading_loaded_bytes:{}\r\nloading_loaded_perc:{:.2f}\r\n",
                    started_unix_ms / 1000, total_bytes, loaded_bytes, 100 * share);
}

Loader::Loader(const Context& context, InputFile file, Ended ended)
    : Loader(
          context, std::move(file), [this] { parse({}); }, std::move(ended)) {
  while (has_room()) parse({});
}

Loader::Loader(const Context& context, std::function<void()> on_room, Ended ended)
    : Loader(context, std::nullopt, std::move(on_room), std::move(ended)) {}

Loader::Loader(const Context& context, std::optional<InputFile> file, std::function<void()> on_room,
               Ended ended)
    : engine_(context.engine),
      store_(engine_.store()),
      report_(context.report = {.started_unix_ms = context.loop.unix_us() / 1000,
                                .total_bytes = file ? file->size() : 0}),
      evictor_(store_, engine_.config().memory),
      on_room_(std::move(on_room)),
      ended_(std::move(ended)),
      step_timer_(context.loop.timer([this] { step(); })),
      parser_(context.loop, context.thread,
              std::make_unique<Parser>(
                  Parser{rdb::FileReader(load_limits(engine_.config())), std::move(file)}),
              [this](const std::string& why) { abort(why); }) {
  assert(!engine_.loading());
  engine_.set_loading(true);
  step_timer_->start(0);
}

bool Loader::has_room() const { return pieces_ < kMaxPieces && error_.empty(); }

void Loader::feed(std::string_view bytes) {
  if (!bytes.empty()) parse(std::string(bytes));
}

void Loader::finish() { parse({}); }

void Loader::abort(const std::string& error) {
  if (error_.empty()) error_ = error;
  step_timer_->start(0);
}

void Loader::parse(std::string bytes) {
  ++pieces_;
  const auto piece = std::make_shared<Piece>();
  parser_.run(
      [piece, given = std::move(bytes)](Parser& parser) {
        const std::string_view next =
            parser.file ? parser.file->read(kFilePieceBytes) : std::string_view(given);
        piece->file_bytes = next.size();
        piece->last = next.empty();
        piece->last ? parser.reader.finish(piece->contents)
                    : parser.reader.feed(next, piece->contents);
        piece->trailing_bytes = parser.reader.trailing_bytes();
      },
      [this, piece] {
        parsed_.push_back(piece);
        step_timer_->start(0);
      });
}

// A script, or the loading of a library, may be running further up the stack.
void Loader::step() {
  if (stepping_) return;
  if (engine_.in_script()) return step_timer_->start(kMillisecond);
  engine_.begin_batch();
  if (!emptied_) {
    emptied_ = empty_store();
  } else if (store_.disposer().has_work()) {
    store_.disposer().step(kFreedBlocksPerStep);
  } else if (!error_.empty() || complete_) {
    return end();
  } else if (parsed_.empty()) {
    return;
  } else {
    stepping_ = true;
    store(*parsed_.front());
    stepping_ = false;
    parsed_.pop_front();
    --pieces_;
    if (has_room() && !complete_) on_room_();
  }
  step_timer_->start(0);
}

// False while proxies can still read some of it.
bool Loader::empty_store() {
  const DatabaseSet all = DatabaseSet().set();
  store_.exposure().revoke_some(all);
  if (store_.exposure().described(all)) return false;
  const Update update(store_, engine_.unix_ms());
  for (int db = 0; db < protocol::kDatabases; ++db) store_.flush(db);
  engine_.scripts().libraries().flush();
  return true;
}

void Loader::store(Piece& piece) {
  rdb::Contents& contents = piece.contents;
  for (const auto& [name, value] : contents.properties) {
    const int64_t number = resp::parse_integer(value).value_or(0);
    if (name == "repl-stream-db") report_.stream_db = protocol::to_database(number).value_or(0);
    if (name == kMaxmemoryProperty)
      held_before_ = number > 0 && std::cmp_less_equal(number, engine_.config().memory.maxmemory);
  }
  for (const std::string& module : contents.modules)
    log::warning("passed over the data that the module {} keeps outside any key", module);
  {
    const Update update(store_, engine_.unix_ms());
    for (const std::string& code : contents.libraries) {
      InnerClient caller;
      const std::string error = load_library(engine_, caller, code);
      if (!error.empty()) return abort("one of its functions does not load: " + error);
    }
    for (size_t i = 0; i < contents.keys.size(); ++i) {
      const rdb::Contents::Key& later =
          contents.keys[std::min(i + kKeysAhead, contents.keys.size() - 1)];
      store_.prefetch({later.db, contents.view(later.name)});
      store(contents, contents.keys[i]);
    }
  }
  make_room();
  report_.loaded_bytes += piece.file_bytes;
  complete_ = piece.last;
  if (complete_ && piece.trailing_bytes > 0)
    log::warning("ignored {} bytes after the end of the snapshot", piece.trailing_bytes);
}

void Loader::store(const rdb::Contents& contents, rdb::Contents::Key& key) {
  const Key place{key.db, contents.view(key.name)};
  const int64_t expires_at_ms = key.header.expires_at_ms;
  if (!engine_.owns(place.name)) {
    ++report_.foreign_keys;
    return;
  }
  // A primary says when its keys go.
  if (expires_at_ms != kNoExpiry && expires_at_ms < store_.now_ms() && !store_.follows_primary()) {
    ++report_.expired_keys;
    return;
  }
  const size_t keys_before = store_.database(key.db).index.size();
  if (key.collection) {
    store_.set(place, key.type, std::move(key.collection), expires_at_ms);
  } else {
    store_.set(place, contents.view(key.string), expires_at_ms);
  }
  if (store_.database(key.db).index.size() == keys_before) {
    return abort(
        fmt::format("it is damaged: the key '{}' is there twice", place.name.substr(0, 128)));
  }
  if (key.header.idle_seconds || key.header.frequency)
    store_.set_usage(place, {key.header.idle_seconds, key.header.frequency});
  ++report_.loaded_keys;
}

// A full server is over maxmemory by its last write, and must still be able to restart.
void Loader::make_room() {
  const uint64_t evicted_before = store_.stats().evicted;
  while (evictor_.has_work() && !store_.follows_primary()) evictor_.step(engine_.unix_ms());
  report_.evicted_keys += store_.stats().evicted - evicted_before;
  const uint64_t maxmemory = engine_.config().memory.maxmemory;
  if (maxmemory == 0 || store_.used_bytes() <= maxmemory || held_before_) return;
  abort(
      fmt::format("it holds more than maxmemory ({} bytes), which was reached after {} keys and {} "
                  "bytes of it, and {}",
                  maxmemory, report_.loaded_keys, report_.loaded_bytes,
                  store_.follows_primary() ? "a replica evicts nothing"
                                           : "maxmemory-policy lets no more be evicted"));
}

void Loader::end() {
  // Nothing has been shown to a proxy, so this takes one call.
  if (!error_.empty()) empty_store();
  engine_.set_loading(false);
  engine_.host().after_commands();
  std::exchange(ended_, nullptr)(std::string(error_));
}

}  // namespace stele::server
