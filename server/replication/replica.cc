#include "server/replication/replica.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "server/commands/arguments.h"

namespace stele::server {
namespace {

constexpr int64_t kRedialPrimaryNs = kSecond;

}  // namespace

Replica::Replica(const Loader::Context& context, Saver& saver)
    : context_(context),
      engine_(context.engine),
      saver_(saver),
      dial_timer_(context.loop.timer([this] { dial(); })) {
  for (const char* name : {"replicaof", "slaveof"}) {
    engine_.registry().bind(name, [this](Call& call) { replicaof_command(call); });
  }
  engine_.registry().bind("role", [this](Call& call) { role_command(call); });
}

void Replica::start() {
  assert(!engine_.loading());
  if (!primary()) return;
  log::info("following {}", primary()->text());
  link_.reset();
  error_.clear();
  stopped_ = false;
  engine_.store().follow_primary(true);
  dial_timer_->start(0);
}

std::string Replica::info() const {
  if (!primary()) return "role:master\r\nconnected_slaves:0\r\nmaster_repl_offset:0\r\n";
  const int64_t now_ns = context_.loop.now_ns();
  std::string text = fmt::format(
      "role:slave\r\nmaster_host:{}\r\nmaster_port:{}\r\nmaster_link_status:{}\r\n"
      "master_last_io_seconds_ago:{}\r\nmaster_sync_in_progress:{:d}\r\nslave_repl_offset:{}\r\n",
      printable(primary()->host), primary()->port, in_sync() ? "up" : "down",
      in_sync() ? (now_ns - link_->heard_ns()) / kSecond : -1, in_full_sync(),
      state_.position.offset);
  if (!in_sync()) {
    text += fmt::format("master_link_down_since_seconds:{}\r\n",
                        down_since_ns_ ? (now_ns - *down_since_ns_) / kSecond : -1);
  }
  if (!error_.empty()) text += fmt::format("master_link_error:{}\r\n", printable(error_));
  return text + fmt::format(
                    "master_sync_stopped:{:d}\r\nslave_priority:0\r\n"
                    "slave_read_only:1\r\nconnected_slaves:0\r\n"
                    "master_replid:{:0>40}\r\nmaster_repl_offset:{}\r\n",
                    stopped_, state_.position.history, state_.position.offset);
}

void Replica::on_full_sync() {
  log::info("a full sync from {} replaces the data", primary()->text());
  saver_.set_data_missing(true);
}

void Replica::on_in_sync(bool full) {
  error_.clear();
  saver_.set_data_missing(false);
  log::info("in sync with {} from offset {}: {}", primary()->text(), state_.position.offset,
            full ? context_.report.summary() : "resumed where it was");
}

void Replica::on_ended(PrimaryLink::End end, const std::string& why) {
  if (link_->was_in_sync()) down_since_ns_ = context_.loop.now_ns();
  stopped_ = end == PrimaryLink::End::kUnfit;
  if (stopped_) {
    log::error(
        "the sync with {} has STOPPED, and the data here is out of date: {}. REPLICAOF starts it "
        "afresh",
        primary()->text(), why);
  } else {
    if (why != error_) log::warning("no link to {}, and trying again: {}", primary()->text(), why);
    dial_timer_->start(kRedialPrimaryNs);
  }
  error_ = why;
  link_.reset();
}

void Replica::replicaof_command(Call& call) {
  if (is_option(call, 1, "no") && is_option(call, 2, "one")) {
    if (primary()) cut_over();
    return call.reply.ok();
  }
  const int64_t port = resp::parse_integer(call.args[2]).value_or(-1);
  if (!std::in_range<uint16_t>(port)) return call.reply.error("ERR Invalid master port");
  const net::Address wanted{std::string(call.args[1]), static_cast<uint16_t>(port)};
  if (primary() && primary()->text() == wanted.text() && !stopped_) {
    return call.reply.status("OK Already connected to specified master");
  }
  // What they wait to take is now the primary's to give.
  for (Client* client : engine_.clients()) {
    if (!client->blocked || primary()) continue;
    client->awaits_commit = true;
    engine_.interrupt(*client,
                      "UNBLOCKED force unblock from blocking operation, instance state changed "
                      "(master -> replica?)");
    client->close(Client::Close::kAfterReplies);
  }
  primary() = wanted;
  start();
  call.reply.ok();
}

void Replica::role_command(Call& call) const {
  call.reply.array(primary() ? 5 : 3);
  call.reply.bulk(primary() ? "slave" : "master");
  if (!primary()) {
    call.reply.integer(0);
    return call.reply.array(0);
  }
  call.reply.bulk(primary()->host);
  call.reply.integer(primary()->port);
  const char* idle = link_ ? "connecting" : "connect";
  call.reply.bulk(in_sync() ? "connected" : in_full_sync() ? "sync" : idle);
  call.reply.integer(in_sync() ? state_.position.offset : -1);
}

bool Replica::in_full_sync() const {
  using Stage = PrimaryLink::Stage;
  return link_ && link_->stage() >= Stage::kAwaitingSnapshot && link_->stage() <= Stage::kLoading;
}

void Replica::cut_over() {
  const std::string done = fmt::format("no longer following {}, at offset {}", primary()->text(),
                                       state_.position.offset);
  in_sync() ? log::info("{}", done) : log::warning("{}; it was NOT in sync", done);
  primary().reset();
  link_.reset();
  dial_timer_->cancel();
  state_ = {};
  down_since_ns_.reset();
  saver_.set_data_missing(false);
  engine_.store().follow_primary(false);
}

void Replica::dial() {
  link_ = std::make_unique<PrimaryLink>(context_, *primary(), state_, static_cast<Owner&>(*this));
}

}  // namespace stele::server
