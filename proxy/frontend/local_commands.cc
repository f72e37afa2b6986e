#include "proxy/frontend/local_commands.h"

#include <algorithm>

#include "common/connection/client_list.h"
#include "common/connection/handshake.h"
#include "proxy/forward/merges.h"
#include "proxy/frontend/client.h"
#include "proxy/frontend/info.h"
#include "proxy/worker.h"

namespace stele::proxy {
namespace {

const std::string& own_password(Client& client) {
  return client.worker().config().connections.requirepass;
}

// Makes a local command of a function that always answers at once.
template <void (*kAnswer)(Client&, resp::Args)>
bool at_once(Client& client, const Request& request) {
  kAnswer(client, request.args);
  ++client.worker().stats().calls[request.command->id];
  return true;
}

void local_auth(Client& client, resp::Args args) {
  connection::auth(client.identity(), args, own_password(client), client.replies().local());
}

void local_hello(Client& client, resp::Args args) {
  connection::hello(client.identity(), args, own_password(client), client.replies().local());
}

void local_reset(Client& client, resp::Args /*args*/) {
  connection::reset(client.identity(), own_password(client), client.replies().local());
}

void local_select(Client& client, resp::Args args) {
  connection::select(client.identity(), args, client.replies().local());
}

void local_quit(Client& client, resp::Args /*args*/) {
  client.reply().ok();
  client.close_after_replies();
}

void local_id(Client& client, resp::Args /*args*/) {
  client.reply().integer(static_cast<int64_t>(client.identity().id));
}

void local_setname(Client& client, resp::Args args) {
  connection::client_setname(client.identity(), args, client.replies().local());
}

void local_getname(Client& client, resp::Args /*args*/) {
  connection::client_getname(client.identity(), client.replies().local());
}

void local_setinfo(Client& client, resp::Args args) {
  connection::client_setinfo(client.identity(), args, client.replies().local());
}

void local_client_info(Client& client, resp::Args /*args*/) {
  client.reply().verbatim(connection::describe(client.report(), client.worker().loop().now_ns()));
}

bool local_client_list(Client& client, const Request& request) {
  const auto filter = connection::parse_client_list(request.args, client.reply());
  if (!filter) return true;
  const auto lines = std::make_shared<std::string>();
  client.worker().visit_all(
      client,
      [lines, filter = *filter](Worker& worker) {
        const int64_t now_ns = worker.loop().now_ns();
        for (const auto& [id, other] : worker.clients()) {
          const connection::ClientReport report = other->report();
          if (filter.matches(report)) *lines += connection::describe(report, now_ns);
        }
      },
      [lines](Client& asker) { asker.reply().verbatim(*lines); });
  return true;
}

bool local_client_kill(Client& client, const Request& request) {
  const uint64_t own_id = client.identity().id;
  const auto filter = connection::parse_client_kill(request.args, own_id, client.reply());
  if (!filter) return true;
  const bool kills_itself = filter->matches(client.report());
  const auto killed = std::make_shared<size_t>(0);
  client.worker().visit_all(
      client,
      [killed, own_id, filter = *filter](Worker& worker) {
        for (const auto& [id, other] : worker.clients()) {
          if (!filter.matches(other->report())) continue;
          ++*killed;
          if (id != own_id) other->kill();
        }
      },
      [killed, kills_itself, filter = *filter](Client& asker) {
        connection::reply_to_client_kill(filter, *killed, asker.reply());
        if (kills_itself) asker.close_after_replies();
      });
  return true;
}

bool local_resetstat(Client& client, const Request& request) {
  if (!client.replies().empty()) return false;
  if (!client.forwarder().broadcast(request, merge_agreeing, /*best_effort=*/false)) return false;
  client.worker().visit_all(
      client, [](Worker& worker) { worker.reset_stats(); }, [](Client& /*asker*/) {});
  return true;
}

bool local_info(Client& client, const Request& request) {
  // The proxy's counts are taken first. The request stays in the input meanwhile.
  std::shared_ptr<const ProxyReport>& ready = client.gathered_report();
  if (!ready) {
    if (!client.replies().empty()) return false;
    const auto report = std::make_shared<ProxyReport>();
    client.worker().visit_all(
        client, [report](Worker& worker) { report->add(worker); },
        [report](Client& asker) { asker.gathered_report() = report; });
    return false;
  }
  const resp::Protocol protocol = client.identity().protocol;
  const resp::Args sections = request.args.subspan(1);
  const auto names = [&](std::string_view name) {
    return std::count_if(sections.begin(), sections.end(),
                         [name](std::string_view word) { return resp::is_word(word, name); });
  };
  if (!sections.empty() && names("stele") == std::ssize(sections)) {
    client.reply().verbatim(std::exchange(ready, nullptr)->stele_section());
    return true;
  }
  const bool with_stele =
      sections.empty() ||
      names("stele") + names("default") + names("all") + names("everything") > 0;
  const auto merge = [report = ready, protocol, with_stele](Parts parts, resp::Output& output) {
    merge_info(parts, *report, with_stele, {output, protocol});
  };
  if (!client.forwarder().broadcast(request, merge, /*best_effort=*/true)) return false;
  ready = nullptr;
  return true;
}

constexpr LocalCommand kLocalCommands[] = {
    {"auth", at_once<local_auth>},
    {"hello", at_once<local_hello>},
    {"reset", at_once<local_reset>},
    {"select", at_once<local_select>},
    {"quit", at_once<local_quit>},
    {"client|id", at_once<local_id>},
    {"client|setname", at_once<local_setname>},
    {"client|getname", at_once<local_getname>},
    {"client|setinfo", at_once<local_setinfo>},
    {"client|info", at_once<local_client_info>},
    {"client|list", local_client_list},
    {"client|kill", local_client_kill},
    {"config|resetstat", local_resetstat},
    {"info", local_info},
};

}  // namespace

std::span<const LocalCommand> local_commands() { return kLocalCommands; }

}  // namespace stele::proxy
