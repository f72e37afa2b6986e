#include "proxy/frontend/local_commands.h"

#include <algorithm>
#include <cassert>

#include "common/connection/handshake.h"
#include "common/resp/reply_parser.h"
#include "proxy/config/live_settings.h"
#include "proxy/frontend/cluster_commands.h"

namespace stele::proxy {
namespace {

// The first error, if there is one.
const std::string& worst_of(Parts parts) {
  const auto is_error = [](const std::string& part) { return part.starts_with('-'); };
  const auto error = std::find_if(parts.begin(), parts.end(), is_error);
  return error != parts.end() ? *error : parts.front();
}

// Of a CONFIG SET.
std::vector<std::string_view> words_for_servers(resp::Args args) {
  std::vector<std::string_view> words;
  for (size_t i = 0; i < args.size(); ++i) {
    if (i < 2 || !is_for_proxy_alone(args[i - i % 2])) words.push_back(args[i]);
  }
  return words;
}

// A server's reply to CONFIG GET, with the proxy's values put in.
void merge_config(const std::string& reply, const Config& config, resp::Output& output) {
  resp::ReplyReader reader(reply);
  const std::optional<resp::Token> header = reader.next();
  if (!header || header->children() == 0) return output.append(reply);
  output.append(std::string_view(reply).substr(0, reply.size() - reader.rest().size()));
  resp::Writer writer(output, resp::Protocol::kResp2);
  while (const std::optional<std::string_view> name = reader.bulk()) {
    const std::string theirs(reader.bulk().value_or(""));
    writer.bulk(*name);
    writer.bulk(show_setting(config, *name).value_or(theirs));
  }
}

// Of a CLIENT TRACKING.
std::optional<int64_t> redirect_of(resp::Args args) {
  for (size_t i = 3; i + 1 < args.size(); ++i) {
    if (resp::is_word(args[i], "redirect")) return resp::parse_integer(args[i + 1]);
    if (resp::is_word(args[i], "prefix")) ++i;
  }
  return std::nullopt;
}

}  // namespace

LocalCommands::~LocalCommands() {
  if (visit_) visit_->waiter = nullptr;
}

Dispatch LocalCommands::run(const Request& request, std::optional<std::string_view> server_reply) {
  if (visit_ && visit_->waiter != nullptr) return Dispatch::kWait;
  server_reply_ = server_reply;
  if (const std::optional<Dispatch> denied = deny_if_revoked(request)) return *denied;
  if (request.is("auth") || request.is("hello")) return log_in(request);
  if (request.is("client|list")) return client_list(request);
  if (request.is("client|kill")) return client_kill(request);
  if (request.is("config|get")) return config_get(request);
  if (request.is("config|set")) return config_set(request);
  if (request.is("config|resetstat")) return reset_stats(request);
  if (request.is("info")) return info(request);
  return answer_at_once(request);
}

bool LocalCommands::needs_server(const Request& request) const {
  if (request.is("config|set"))
    return words_for_servers(request.args).size() == request.args.size();
  return request.is("info") || request.is("config|get") || request.is("config|resetstat");
}

Dispatch LocalCommands::prepare_redirect(const Request& request) {
  if (visit_ && visit_->waiter != nullptr) return Dispatch::kWait;
  const int64_t now_ns = thread_.now_ns();
  if (const auto visit = std::exchange(visit_, nullptr)) {
    if (visit->receiver_ready || now_ns >= redirect_deadline_ns_) {
      redirect_deadline_ns_ = 0;
      return Dispatch::kTaken;
    }
    waiter_.wake(kMillisecond);
    return Dispatch::kWait;
  }
  const std::optional<int64_t> id = redirect_of(request.args);
  if (!id) return Dispatch::kTaken;
  if (redirect_deadline_ns_ == 0) redirect_deadline_ns_ = now_ns + config_.server_timeout_ns();
  return visit_all({}, [id = static_cast<uint64_t>(*id)](Thread& thread, Visit& visit) {
    visit.receiver_ready &= thread.prepare_receiver(id);
  });
}

// A request that a transaction has queued was last judged then.
std::optional<Dispatch> LocalCommands::deny_if_revoked(const Request& request) {
  if (!view_.in_use() || mid_request()) return std::nullopt;
  const acl::Denial denial = acl::authorize(*identity_.user, *request.command, request.args);
  if (!denial) return std::nullopt;
  if (server_reply_ && server_reply_->starts_with('-')) {
    replies_.local().append(*server_reply_);
    return Dispatch::kTaken;
  }
  Request denied = request;
  denied.deny(denial);
  return forwarder_.deny(denied, /*at_exec=*/true);
}

Dispatch LocalCommands::log_in(const Request& request) {
  if (const std::optional<Dispatch> outcome = passwords_.prepare(request)) return *outcome;
  resp::Output output;
  const auto run = request.is("auth") ? connection::auth : connection::hello;
  const connection::FailedLogin failed = run(identity_, request.args, view_.users(), output);
  answer(request, output);
  // A server that is silent would hold up the client's next try.
  if (failed && view_.current(thread_.now_ns())) forwarder_.report_failed_login(request, *failed);
  return Dispatch::kTaken;
}

Dispatch LocalCommands::answer_at_once(const Request& request) {
  const resp::Args args = request.args;
  resp::Output output;
  resp::Writer writer(output, identity_.protocol);
  if (request.is("select")) {
    connection::select(identity_, args, output);
  } else if (request.is("reset")) {
    connection::reset(identity_, view_.users(), output);
  } else if (request.is("client|id")) {
    writer.integer(static_cast<int64_t>(identity_.id));
  } else if (request.is("client|setname")) {
    connection::client_setname(identity_, args, output);
  } else if (request.is("client|getname")) {
    connection::client_getname(identity_, output);
  } else if (request.is("client|setinfo")) {
    connection::client_setinfo(identity_, args, output);
  } else if (request.is("client|no-evict")) {
    connection::client_no_evict(identity_, args, output);
  } else if (request.command->group == "cluster") {
    answer_cluster_command(config_, identity_, request, writer);
  } else if (request.is("client|info")) {
    writer.verbatim(connection::describe(thread_.client_report(identity_.id), thread_.now_ns()));
  } else {
    assert(request.is("quit"));
    writer.ok();
  }
  answer(request, output);
  return request.is("quit") ? Dispatch::kClose : Dispatch::kTaken;
}

// For a command that no server has counted.
Dispatch LocalCommands::answer(const Request& request, resp::Output& reply) {
  ++stats_.calls[request.command->id];
  const std::string_view start = reply.first_piece();
  if (start.starts_with('-')) errors_.count_failure(*request.command, start.substr(1));
  replies_.local().splice(reply);
  if (forwarder_.monitored()) forwarder_.show(request);
  return Dispatch::kTaken;
}

Dispatch LocalCommands::client_list(const Request& request) {
  resp::Output output;
  resp::Writer writer(output, identity_.protocol);
  if (const auto visit = std::exchange(visit_, nullptr)) {
    writer.verbatim(visit->lines);
    return answer(request, output);
  }
  const auto filter = connection::parse_client_list(request.args, writer);
  if (!filter) return answer(request, output);
  return visit_all(*filter, [](Thread& thread, Visit& visit) {
    const int64_t now_ns = thread.now_ns();
    thread.for_each_client([&](const connection::ClientReport& client) {
      if (visit.filter.matches(client)) visit.lines += connection::describe(client, now_ns);
    });
  });
}

Dispatch LocalCommands::client_kill(const Request& request) {
  resp::Output output;
  const resp::Writer writer(output, identity_.protocol);
  if (const auto visit = std::exchange(visit_, nullptr)) {
    connection::reply_to_client_kill(visit->filter, visit->killed, writer);
    answer(request, output);
    return visit->kills_caller ? Dispatch::kClose : Dispatch::kTaken;
  }
  const auto filter =
      connection::parse_client_kill(request.args, identity_.id, view_.users(), writer);
  if (!filter) return answer(request, output);
  // The client's own earlier commands come before the kill, too.
  if (!replies_.empty()) return Dispatch::kWait;
  return visit_all(*filter, [caller = identity_.id](Thread& thread, Visit& visit) {
    thread.for_each_client([&](const connection::ClientReport& client) {
      if (!visit.filter.matches(client)) return;
      ++visit.killed;
      visit.kills_caller |= client.identity.id == caller;
      if (client.identity.id != caller) thread.kill_client(client.identity.id);
    });
  });
}

Dispatch LocalCommands::config_get(const Request& request) {
  return ask_servers(request, [config = config_](Parts parts, resp::Output& output) {
    merge_config(parts.front(), config, output);
  });
}

// The proxy checks its share, the servers take theirs, and only then does any thread change.
Dispatch LocalCommands::config_set(const Request& request) {
  if (std::exchange(visit_, nullptr)) {
    reply().ok();
    return Dispatch::kTaken;
  }
  std::vector<std::string> pairs(request.args.begin() + 2, request.args.end());
  if (!config_set_reply_) {
    Config changed = config_;
    // A server refuses whatever the proxy does, and knows which fault to name first.
    const bool valid = change_settings(changed, pairs);
    try {
      if (valid && !new_certificates_) new_certificates_ = load_certificates(changed, pairs);
    } catch (const net::TlsError& error) {
      resp::Output output;
      resp::Writer(output, identity_.protocol).error(error.what());
      return answer(request, output);
    }
    const std::vector<std::string_view> words = words_for_servers(request.args);
    if (ask_servers_to_set(request, valid ? words : request.args) == Dispatch::kWait)
      return Dispatch::kWait;
  }
  if (!replies_.empty()) return Dispatch::kWait;
  const std::shared_ptr<std::string> theirs = std::exchange(config_set_reply_, nullptr);
  const auto certificates = std::exchange(new_certificates_, nullptr);
  if (!theirs->starts_with('+')) {
    // If it is empty, the forwarder has replied that a server is unreachable.
    replies_.local().append(*theirs);
    return Dispatch::kTaken;
  }
  if (certificates) config_.connections.certificates->use(certificates);
  return visit_all({}, [pairs = std::move(pairs)](Thread& thread, Visit& /*visit*/) {
    thread.configure(pairs);
  });
}

Dispatch LocalCommands::ask_servers_to_set(const Request& request, resp::Args words) {
  const auto theirs = std::make_shared<std::string>();
  if (words.size() == 2) {
    *theirs = "+OK\r\n";
    ++stats_.calls[request.command->id];
  } else {
    resp::Output output;
    resp::Writer(output, resp::Protocol::kResp2).words(words);
    const std::string bytes = output.take_string();
    const Request rest{.args = words, .command = request.command, .runnable = true, .bytes = bytes};
    // The proxy needs this reply even if the client has turned its own off.
    const bool muted = replies_.muted();
    replies_.set_muted(false);
    const Dispatch sent = ask_servers(
        rest, [theirs](Parts parts, resp::Output& /*output*/) { *theirs = worst_of(parts); });
    replies_.set_muted(muted);
    if (sent == Dispatch::kWait) return sent;
  }
  config_set_reply_ = theirs;
  return Dispatch::kTaken;
}

Dispatch LocalCommands::reset_stats(const Request& request) {
  if (std::exchange(visit_, nullptr)) return Dispatch::kTaken;
  if (!replies_.empty()) return Dispatch::kWait;
  const auto merge = [](Parts parts, resp::Output& output) { output.append(worst_of(parts)); };
  if (ask_servers(request, merge) == Dispatch::kWait) return Dispatch::kWait;
  return visit_all({}, [](Thread& thread, Visit& /*visit*/) { thread.reset_stats(); });
}

Dispatch LocalCommands::info(const Request& request) {
  // The proxy's counts are taken first, once they include the client's earlier commands.
  if (!visit_) {
    if (!replies_.empty()) return Dispatch::kWait;
    return visit_all({}, [](Thread& thread, Visit& visit) { thread.add_to(visit.report); });
  }
  const resp::Args sections = request.args.subspan(1);
  const auto names = [&](std::string_view name) {
    return std::count_if(sections.begin(), sections.end(),
                         [name](std::string_view word) { return resp::is_word(word, name); });
  };
  if (!sections.empty() && names("stele") == std::ssize(sections)) {
    reply().verbatim(std::exchange(visit_, nullptr)->report.stele_section());
    return Dispatch::kTaken;
  }
  const bool with_stele =
      sections.empty() ||
      names("stele") + names("default") + names("all") + names("everything") > 0;
  const Dispatch sent = ask_servers(request, [visit = visit_, protocol = identity_.protocol,
                                              with_stele](Parts parts, resp::Output& output) {
    merge_info(parts, visit->report, with_stele, {output, protocol});
  });
  if (sent == Dispatch::kTaken) visit_ = nullptr;
  return sent;
}

Dispatch LocalCommands::ask_servers(const Request& request,
                                    std::function<void(Parts, resp::Output&)> merge) {
  if (!server_reply_) return forwarder_.broadcast(request, merger_of_text(std::move(merge)));
  const std::string part(*server_reply_);
  merge({&part, 1}, replies_.local());
  return Dispatch::kTaken;
}

Dispatch LocalCommands::visit_all(connection::ClientFilter filter,
                                  std::function<void(Thread&, Visit&)> each) {
  assert(!visit_);
  visit_ = std::make_shared<Visit>();
  visit_->waiter = &waiter_;
  visit_->filter = std::move(filter);
  thread_.visit_all(
      [visit = visit_, each = std::move(each)](Thread& thread) { each(thread, *visit); },
      [visit = visit_] {
        if (Waiter* waiter = std::exchange(visit->waiter, nullptr)) waiter->wake(0);
      });
  return Dispatch::kWait;
}

}  // namespace stele::proxy
