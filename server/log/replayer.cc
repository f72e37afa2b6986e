#include "server/log/replayer.h"

#include <fmt/core.h>

#include <stdexcept>

#include "common/acl/file.h"
#include "server/codec/read_value.h"
#include "server/commands/access/revocation.h"
#include "server/config/settings.h"
#include "server/scripting/libraries.h"

namespace stele::server {
namespace {

constexpr int kChangesAhead = 6;
constexpr uint32_t kElementsPerSignOfLife = 1024;
constexpr size_t kLongChangeBytes = 4096;
// Each library took under half a second to load where it came from.
constexpr int64_t kLibraryLoadNs = 10 * kSecond;

class ReplayedLibraryHost final : public ScriptHost {
 public:
  explicit ReplayedLibraryHost(Host& host)
      : host_(host), deadline_ns_(host.now_ns() + kLibraryLoadNs) {}

  void pause_if_due() override { host_.keep_alive(); }
  bool must_stop() const override { return host_.now_ns() > deadline_ns_; }

 private:
  // Code that is being loaded has no redis.call, and no result.
  std::string_view call(resp::Args /*request*/, resp::Protocol /*protocol*/) override { return {}; }
  bool may_send(const commands::Command& /*command*/, resp::Args /*request*/) const override {
    return false;
  }
  void count_error(std::string_view /*text*/) override {}

  Host& host_;
  int64_t deadline_ns_;
};

}  // namespace

Replayer::Replayer(Engine& engine)
    : engine_(engine), store_(engine.store()), on_growth_([this] {
        if (++elements_ % kElementsPerSignOfLife == 0) engine_.host().keep_alive();
      }) {
  client_.identity.authenticated = true;
}

std::string Replayer::apply(std::string_view changes) {
  assert(!engine_.in_script());
  std::string error;
  engine_.set_replaying(true);
  try {
    const Update update(store_, engine_.unix_ms());
    rdb::Decoder input(changes, {});
    rdb::Decoder ahead = input;
    const auto look_ahead = [&] {
      if (!ahead.done()) store_.prefetch(Change::read(ahead).key);
    };
    for (int i = 0; i < kChangesAhead; ++i) look_ahead();
    while (!input.done()) {
      look_ahead();
      const Change change = Change::read(input);
      apply(change, update);
      change.body.size() < kLongChangeBytes ? on_growth_() : engine_.host().keep_alive();
    }
  } catch (const std::exception& failure) {
    error = failure.what();
  }
  engine_.set_replaying(false);
  // So that freeing keeps pace.
  if (store_.disposer().has_work()) store_.disposer().step(changes.size() / 8);
  return error;
}

void Replayer::apply(const Change& change, const Update& update) {
  using Kind = Change::Kind;
  rdb::Decoder body(
      change.body,
      {.string_bytes = UINT64_MAX, .on_growth = &on_growth_, .bounds_node_expansion = false});
  const Key key = change.key;
  switch (change.kind) {
    case Kind::kPut:
      return put(key, body);
    case Kind::kEdit:
      update.set_time(body.little_endian<int64_t>());
      edit(key, body);
      return update.set_time(engine_.unix_ms());
    case Kind::kExpiry:
      rdb::require(store_.holds(key), "a key that is to expire is missing");
      return store_.set_expiry(key, body.little_endian<int64_t>());
    case Kind::kRemove:
      store_.erase(key);
      return;
    case Kind::kFlush:
      engine_.revoke_descriptors(DatabaseSet().set(key.db));
      return store_.flush(key.db);
    case Kind::kSwap: {
      const int other = body.byte();
      engine_.revoke_descriptors(DatabaseSet().set(key.db).set(other));
      return store_.swap(key.db, other);
    }
    case Kind::kFunctions:
      return load_functions(body);
    case Kind::kUsers:
      return copy_users(body);
    case Kind::kSettings:
      return copy_settings(body);
  }
  throw std::runtime_error("a change is of an unknown kind");
}

void Replayer::put(Key key, rdb::Decoder& body) {
  const auto expires_at_ms = body.little_endian<int64_t>();
  const auto form = static_cast<rdb::Form>(body.byte());
  std::string scratch;
  rdb::Value value = rdb::read_value(form, body, scratch);
  value.object ? store_.set(key, value.type, std::move(value.object), expires_at_ms)
               : store_.set(key, value.text, expires_at_ms);
}

void Replayer::edit(Key key, rdb::Decoder& body) {
  words_.clear();
  do {
    words_.push_back(body.raw(body.length()));
  } while (!body.done());
  const auto [command, runnable] = commands::resolve(words_, client_.identity.last_command);
  rdb::require(runnable && command->keys.any() && !command->routing.has(commands::kRunsScript),
               "an edit is no command that this server knows");
  client_.identity.last_command = command;
  client_.identity.db = key.db;
  if (engine_.replay(client_, *command, words_)) return client_.output().clear();
  const std::string reply = client_.output().take_string();
  throw std::runtime_error(fmt::format("{} failed: {}", resp::to_upper(command->name),
                                       reply.substr(1, reply.find('\r') - 1)));
}

void Replayer::load_functions(rdb::Decoder& body) {
  Libraries& libraries = engine_.scripts().libraries();
  libraries.flush();
  while (!body.done()) {
    ReplayedLibraryHost host(engine_.host());
    std::string name;
    const std::string error =
        libraries.load(host, body.raw(body.length()), /*replace=*/false, name);
    if (!error.empty()) throw std::runtime_error("a library does not load: " + error);
  }
}

void Replayer::copy_users(rdb::Decoder& body) {
  const bool as_started = body.byte() != 0;
  std::vector<acl::User> users;
  while (!body.done()) {
    const auto serial = body.little_endian<int64_t>();
    acl::ParsedUsers parsed =
        acl::parse_users(body.raw(body.length()), "", acl::NewChannels::kNone);
    if (parsed.users.empty()) throw std::runtime_error("a user is not valid here" + parsed.errors);
    users.emplace_back(std::move(parsed.users.front())).serial = serial;
  }
  engine_.access().copy(std::move(users), as_started);
  close_revoked_clients(engine_, client_);
}

// A later release may have settings that this one has not.
void Replayer::copy_settings(rdb::Decoder& body) {
  const settings::Table table = settings_of(engine_.config());
  while (!body.done()) {
    const settings::Setting* setting = settings::find(table, body.raw(body.length()));
    const std::string_view value = body.raw(body.length());
    if (setting == nullptr || setting->change != settings::kLive) continue;
    setting->value.set(value);
    engine_.shard_settings().note(*setting);
  }
}

}  // namespace stele::server
