// Commands about connections: the handshake, PING and CLIENT.
#include <map>
#include <utility>

#include "common/connection/client_list.h"
#include "common/connection/handshake.h"
#include "server/commands/arguments.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

// Runs code that the proxy shares, which writes to a plain Output.
template <typename Answer>
void run_shared_handler(Call& call, Answer answer) {
  resp::Output output;
  answer(output);
  call.reply.relay(output);
}

template <auto answer>
void identity_command(Call& call) {
  run_shared_handler(call,
                     [&](resp::Output& out) { answer(call.client.identity, call.args, out); });
}

template <auto answer>
void login_command(Call& call) {
  connection::FailedLogin failed;
  run_shared_handler(call, [&](resp::Output& out) {
    failed = answer(call.client.identity, call.args, call.engine.access().users(), out);
  });
  if (!failed) return;
  call.engine.log_denial(
      {acl::Reason::kLogin, call.nested ? acl::Context::kExec : acl::Context::kTopLevel,
       call.args[0], *failed, connection::describe(call.client.report(), call.engine.now_ns())});
}

void ping_command(Call& call) {
  if (call.args.size() > 2) {
    return call.reply.error("ERR wrong number of arguments for 'ping' command");
  }
  if (call.client.subscribed() && !call.reply.resp3()) {
    return call.reply.words({"pong", call.args.size() == 2 ? call.args[1] : ""});
  }
  call.args.size() == 2 ? call.reply.bulk(call.args[1]) : call.reply.status("PONG");
}

void quit_command(Call& call) {
  call.reply.ok();
  call.engine.reset_modes(call.client);
  call.client.close(Client::Close::kAfterReplies);
}

void reset_command(Call& call) {
  Client& client = call.client;
  call.engine.reset_modes(client);
  // As in Redis, a SKIP still applies to this reply, and OFF does not.
  const bool skipped = client.reply_mode == Client::ReplyMode::kSkip;
  client.reply_mode = Client::ReplyMode::kOn;
  connection::reset(client.identity, call.engine.access().users(),
                    skipped ? call.reply.output() : client.output());
}

void client_info(Call& call) {
  call.reply.verbatim(connection::describe(call.client.report(), call.engine.now_ns()));
}

void client_list(Call& call) {
  std::optional<connection::ClientFilter> filter;
  run_shared_handler(call, [&](resp::Output& out) {
    filter = connection::parse_client_list(call.args, {out, call.reply.protocol()});
  });
  if (!filter) return;
  std::multimap<uint64_t, std::string> lines;
  for (Client* client : call.engine.clients()) {
    const connection::ClientReport report = client->report();
    if (client->killed || !filter->matches(report)) continue;
    lines.emplace(client->identity.id, connection::describe(report, call.engine.now_ns()));
  }
  std::string text;
  for (const auto& [id, line] : lines) text += line;
  call.reply.verbatim(text);
}

void client_kill(Call& call) {
  std::optional<connection::ClientFilter> filter;
  run_shared_handler(call, [&](resp::Output& out) {
    filter =
        connection::parse_client_kill(call.args, call.client.identity.id,
                                      call.engine.access().users(), {out, call.reply.protocol()});
  });
  if (!filter) return;
  const bool by_name = !filter->ids.empty() || filter->address;
  // Ids are not unique here, so SKIPME goes by the connection.
  const bool spare_self = std::exchange(filter->spared_id, std::nullopt).has_value();
  std::vector<Client*> victims;
  for (Client* client : call.engine.clients()) {
    if (client->killed || (client->multiplexed && !by_name)) continue;
    if (filter->user && client->proxy_user && !client->holds_state()) continue;
    if (client == &call.client && spare_self) continue;
    if (filter->matches(client->report())) victims.push_back(client);
  }
  run_shared_handler(call, [&](resp::Output& out) {
    connection::reply_to_client_kill(*filter, victims.size(), {out, call.reply.protocol()});
  });
  for (Client* victim : victims) call.engine.kill(*victim, call.client);
}

void client_reply(Call& call) {
  Client::ReplyMode& mode = call.client.reply_mode;
  if (resp::is_word(call.args[2], "on")) {
    mode = Client::ReplyMode::kOn;
    call.client.writer().ok();
  } else if (resp::is_word(call.args[2], "off")) {
    mode = Client::ReplyMode::kOff;
  } else if (resp::is_word(call.args[2], "skip")) {
    if (mode != Client::ReplyMode::kOff) mode = Client::ReplyMode::kSkipNext;
  } else {
    call.reply.error(errors::kSyntax);
  }
}

void client_unblock(Call& call) {
  if (call.args.size() > 4) return fail_subcommand(call);
  const std::string_view reason = call.args.size() == 4 ? call.args[3] : "timeout";
  const bool with_error = resp::is_word(reason, "error");
  if (!with_error && !resp::is_word(reason, "timeout")) {
    return call.reply.error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
  }
  const auto id = resp::parse_integer(call.args[2]);
  if (!id) return call.reply.error(errors::kNotInteger);
  for (Client* client : call.engine.clients()) {
    if (!client->blocked || client->identity.id != static_cast<uint64_t>(*id)) continue;
    client->awaits_commit = true;
    call.engine.interrupt(*client,
                          with_error ? "UNBLOCKED client unblocked via CLIENT UNBLOCK" : "");
    return call.reply.integer(1);
  }
  call.reply.integer(0);
}

}  // namespace

void add_connection_commands(Registry& registry) {
  registry.add("auth", login_command<connection::auth>);
  registry.add("hello", login_command<connection::hello>);
  registry.add("select", identity_command<connection::select>);
  registry.add("ping", ping_command);
  registry.add("echo", [](Call& call) { call.reply.bulk(call.args[1]); });
  registry.add("quit", quit_command);
  registry.add("reset", reset_command);

  registry.add("client|id", [](Call& call) {
    call.reply.integer(static_cast<int64_t>(call.client.identity.id));
  });
  registry.add("client|getname", [](Call& call) {
    connection::client_getname(call.client.identity, call.reply.output());
  });
  registry.add("client|setname", identity_command<connection::client_setname>);
  registry.add("client|setinfo", identity_command<connection::client_setinfo>);
  registry.add("client|info", client_info);
  registry.add("client|list", client_list);
  registry.add("client|kill", client_kill);
  registry.add("client|reply", client_reply);
  registry.add("client|unblock", client_unblock);
  registry.add("client|no-evict", identity_command<connection::client_no_evict>);
}

}  // namespace stele::server
