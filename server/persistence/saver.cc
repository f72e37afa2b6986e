#include "server/persistence/saver.h"

#include "common/base/log.h"
#include "server/commands/arguments.h"
#include "server/config/data_settings.h"
#include "server/engine/requests.h"

namespace stele::server {
namespace {

constexpr int64_t kRetryAfterFailureNs = 5 * kSecond;
constexpr int64_t kMaxScriptWaitSeconds = 10;
constexpr std::string_view kAlreadySaving = "ERR Background save already in progress";
constexpr std::string_view kCannotStop = "ERR Errors trying to SHUTDOWN. Check logs.";

void replconf_command(Call& call) {
  resp::Output reply;
  call.client.snapshot_wish.take(call.args, {reply, call.reply.protocol()});
  call.reply.relay(reply);
}

void refuse_replica(Call& call) {
  call.reply.error(
      "ERR no replica can follow Stele; take its data with redis-cli --rdb, of 6.2 or later");
}

}  // namespace

Saver::Saver(net::Loop& loop, Engine& engine, BackgroundThread& thread, std::function<void()> stop)
    : loop_(loop),
      engine_(engine),
      thread_(thread),
      stop_(std::move(stop)),
      next_timer_(loop.timer([this] { begin_next(); })),
      saved_ns_(loop.now_ns()),
      saved_unix_seconds_(loop.unix_us() / 1'000'000) {
  Registry& registry = engine.registry();
  registry.bind("save", [this](Call& call) { save_command(call); });
  registry.bind("bgsave", [this](Call& call) { bgsave_command(call); });
  registry.bind("lastsave", [this](Call& call) { call.reply.integer(saved_unix_seconds_); });
  registry.bind("sync", [this](Call& call) { sync_command(call); });
  registry.bind("shutdown", [this](Call& call) { shutdown_command(call); });
  registry.add("replconf", replconf_command);
  registry.add("psync", refuse_replica);
}

std::optional<InputFile> Saver::open_snapshot() {
  if (!config().enabled()) return std::nullopt;
  std::optional<InputFile> file;
  try {
    const std::filesystem::path path = snapshot_path(config());
    file = InputFile::open(path);
    owns_file_ = true;
    if (!engine_.config().slots.all()) claim_ = std::make_shared<FileClaim>(path);
    check_replaceable(path);
    has_place_ = true;
  } catch (const std::exception& error) {
    last_error_ = error.what();
    log::warning("{}snapshots will fail: {}", file ? "" : "starting with no data, and ",
                 last_error_);
  }
  return file;
}

// As in Redis, so that a crash does not bring the keys back.
void Saver::on_flushed_all() {
  const auto is_same = [](const Request& waiting) {
    return waiting.purpose == Purpose::kForeground && waiting.client == nullptr;
  };
  if (saves_unasked() &&
      std::none_of(requests_.begin() + (save_ ? 1 : 0), requests_.end(), is_same)) {
    add({Purpose::kForeground});
  }
}

void Saver::stop_gracefully() {
  if (!saves_unasked()) return stop_now();
  if (!has(Purpose::kStop)) add({.purpose = Purpose::kStop, .force = !has_place_});
}

void Saver::tick(int64_t now_ns) {
  if (save_) return save_->tick(now_ns);
  if (requests_.empty() && save_is_due(now_ns)) add({Purpose::kBackground});
  if (has(Purpose::kStop) && engine_.in_script()) {
    if (!engine_.gate().has_written()) engine_.gate().kill();
    if (now_ns > stop_deadline_ns_)
      return end(fmt::format("a script has gone on writing for {} s", kMaxScriptWaitSeconds));
  }
  begin_next();
}

std::string Saver::info() const {
  const bool running = has(Purpose::kBackground) || has(Purpose::kTransfer);
  return fmt::format(
      "rdb_changes_since_last_save:{}\r\nrdb_bgsave_in_progress:{:d}\r\nrdb_last_save_time:{}\r\n"
      "rdb_last_bgsave_status:{}\r\nrdb_last_bgsave_time_sec:{}\r\n"
      "rdb_current_bgsave_time_sec:{}\r\nrdb_saves:{}\r\n"
      "aof_enabled:0\r\naof_rewrite_in_progress:0\r\naof_rewrite_scheduled:0\r\n"
      "aof_last_bgrewrite_status:ok\r\naof_last_write_status:ok\r\n",
      engine_.store().stats().changes - saved_changes_, running, saved_unix_seconds_,
      last_error_.empty() ? "ok" : "err", last_duration_seconds_,
      running && save_ ? (loop_.now_ns() - begun_ns_) / kSecond : -1, saves_);
}

bool Saver::admits(Client& client, const commands::Command& command, resp::Args args) {
  if (!stopped_ && requests_.front().purpose != Purpose::kStop) {
    return !save_ || save_->admits(client, command, args);
  }
  const auto is_nosave = [](std::string_view word) { return resp::is_word(word, "nosave"); };
  if (command.name == "shutdown" ? std::ranges::any_of(args, is_nosave)
                                 : !may_write(client, command, args, engine_.scripts())) {
    return true;
  }
  if (std::ranges::find(held_, &client) == held_.end()) held_.push_back(&client);
  return false;
}

void Saver::forget(Client& client) {
  std::erase(held_, &client);
  if (save_) save_->forget(client);
  const auto request = std::ranges::find(requests_, &client, &Request::client);
  if (request == requests_.end()) return;
  request->client = nullptr;
  if (request->purpose != Purpose::kTransfer) return;
  request == requests_.begin() ? end("the client has gone") : void(requests_.erase(request));
}

void Saver::save_command(Call& call) {
  if (!check_enabled(call)) return;
  if (has(Purpose::kBackground)) return call.reply.error(kAlreadySaving);
  add({Purpose::kForeground, &call.client, call.client.muted()});
}

void Saver::bgsave_command(Call& call) {
  if (call.args.size() > (is_option(call, 1, "schedule") ? 2 : 1))
    return call.reply.error(errors::kSyntax);
  if (!check_enabled(call)) return;
  if (has(Purpose::kBackground)) return call.reply.error(kAlreadySaving);
  add({Purpose::kBackground});
  // The rest of a transaction must be in the snapshot too.
  if (!call.nested) begin_next();
  call.reply.status(call.nested ? "Background saving scheduled" : "Background saving started");
}

void Saver::sync_command(Call& call) {
  if (!call.client.snapshot_wish.snapshot_only || call.client.multiplexed)
    return refuse_replica(call);
  add({Purpose::kTransfer, &call.client});
}

void Saver::shutdown_command(Call& call) {
  const resp::Args words = call.args.subspan(1);
  const auto count = [words](std::string_view option) {
    return std::ranges::count_if(
        words, [option](std::string_view word) { return resp::is_word(word, option); });
  };
  const auto save = count("save");
  const auto no_save = count("nosave");
  const auto force = count("force");
  const auto abort = count("abort");
  const auto others = save + no_save + force + count("now");
  if (abort + others != std::ssize(words) || (abort > 0 && others > 0) ||
      (save > 0 && no_save > 0)) {
    return call.reply.error(errors::kSyntax);
  }
  if (abort > 0) return call.reply.error("ERR No shutdown in progress.");
  if (engine_.in_script() && no_save == 0) return call.reply.error(engine_.gate().busy_error());
  if (save > 0 && force == 0 && !config().enabled()) {
    log::warning("refused SHUTDOWN SAVE: snapshots are off, so the data would be lost");
    return call.reply.error(kCannotStop);
  }
  log::info("{} has sent SHUTDOWN", call.client.identity.address);
  if (save > 0 ? config().enabled() && !engine_.loading() : no_save == 0 && saves_unasked()) {
    return add({Purpose::kStop, &call.client, call.client.muted(),
                force > 0 || (save == 0 && !has_place_)});
  }
  call.client.close(Client::Close::kAfterReplies);
  stop_now();
}

bool Saver::saves_unasked() const {
  return !config().save_points.empty() && !engine_.loading() && !data_missing_;
}

bool Saver::has(Purpose purpose) const {
  return std::ranges::find(requests_, purpose, &Request::purpose) != requests_.end();
}

bool Saver::check_enabled(Call& call) const {
  return config().enabled() ||
         fail(call, "ERR snapshots are off; start the server with dir, dbfilename or save");
}

bool Saver::save_is_due(int64_t now_ns) const {
  if (!saves_unasked() || (!last_error_.empty() && now_ns - begun_ns_ < kRetryAfterFailureNs))
    return false;
  const uint64_t changes = engine_.store().stats().changes - saved_changes_;
  return std::ranges::any_of(config().save_points, [&](const SavePoint& point) {
    return changes >= point.changes && (now_ns - saved_ns_) / kSecond >= point.seconds;
  });
}

void Saver::add(Request request) {
  if (request.client != nullptr) request.client->awaits_snapshot = true;
  if (request.purpose == Purpose::kStop) {
    // A snapshot that is under way lacks the latest writes. It starts over if the server stays.
    if (save_ && requests_.front().purpose == Purpose::kTransfer) end("the server is stopping");
    save_.reset();
    stop_deadline_ns_ = loop_.now_ns() + kMaxScriptWaitSeconds * kSecond;
    requests_.push_front(request);
  } else {
    requests_.push_back(request);
  }
  engine_.set_write_gate(this);
  next_timer_->start(0);
}

// A tick tries again after a script or a load.
void Saver::begin_next() {
  if (save_ || requests_.empty() || stopped_ || engine_.in_script()) return;
  if (engine_.loading()) return end("a full sync has replaced the data");
  const Request& request = requests_.front();
  Save::Plan plan{.ended = [this](const std::string& error) { end(error); }};
  if (request.purpose == Purpose::kTransfer) {
    plan.destination = [this, client = request.client](auto& owner) {
      return to_client(loop_, *client, owner);
    };
    plan.for_own_file = false;
    plan.part = request.client->snapshot_wish.part;
  } else {
    plan.destination = [this](auto& owner) {
      return to_file(loop_, thread_, file_options(), owner);
    };
  }
  begun_ns_ = loop_.now_ns();
  begun_changes_ = engine_.store().stats().changes;
  save_ = std::make_unique<Save>(loop_, engine_, std::move(plan));
}

FileOptions Saver::file_options() const {
  const std::filesystem::path path = snapshot_path(config());
  const auto check = [path, owned = owns_file_, claim = claim_] {
    if (!owned && std::filesystem::exists(path)) {
      throw std::runtime_error(path.string() + " was not loaded at the start, so it is left alone");
    }
    if (claim && claim->shared()) {
      throw std::runtime_error("another shard uses " + path.string() +
                               "; give each its own dbfilename");
    }
  };
  return {path, config().compression, check};
}

void Saver::end(const std::string& error) {
  const Request request = requests_.front();
  requests_.pop_front();
  save_.reset();
  if (request.purpose != Purpose::kTransfer) {
    record(error);
  } else if (!error.empty()) {
    log::warning("gave up sending a snapshot: {}", error);
  }
  if (request.purpose == Purpose::kStop) {
    if (error.empty() || request.force) return stop_now();
    log::error("not stopping, because the data would be lost; SHUTDOWN NOSAVE stops anyway");
    for (Client* client : std::exchange(held_, {})) client->wake();
  }
  answer(request, error);
  requests_.empty() ? engine_.set_write_gate(nullptr) : next_timer_->start(0);
}

void Saver::record(const std::string& error) {
  const int64_t now_ns = loop_.now_ns();
  last_duration_seconds_ = (now_ns - begun_ns_) / kSecond;
  if (!error.empty()) log::error("the snapshot was not saved: {}", error);
  last_error_ = error;
  if (!error.empty()) return;
  log::info("saved {} in {} ms", snapshot_path(config()).string(),
            (now_ns - begun_ns_) / kMillisecond);
  owns_file_ = has_place_ = true;
  saved_ns_ = now_ns;
  saved_unix_seconds_ = loop_.unix_us() / 1'000'000;
  saved_changes_ = begun_changes_;
  ++saves_;
}

void Saver::answer(const Request& request, const std::string& error) {
  if (request.client == nullptr) return;
  Client& client = *request.client;
  client.awaits_snapshot = false;
  if (request.purpose == Purpose::kTransfer) {
    return client.close(error.empty() ? Client::Close::kAfterReplies : Client::Close::kNow);
  }
  if (!request.muted) {
    Reply reply(client.output(), client.identity.protocol, engine_.stats());
    if (error.empty()) {
      reply.ok();
    } else {
      reply.error(request.purpose == Purpose::kStop ? std::string(kCannotStop) : "ERR " + error);
    }
  }
  client.wake();
}

void Saver::stop_now() {
  stopped_ = true;
  engine_.set_write_gate(this);
  stop_();
}

}  // namespace stele::server
