#include "proxy/frontend/local_commands.h"

#include <algorithm>
#include <cassert>

#include "common/connection/handshake.h"

namespace stele::proxy {

LocalCommands::~LocalCommands() {
  if (visit_) visit_->waiter = nullptr;
}

Dispatch LocalCommands::run(const Request& request) {
  if (visit_ && visit_->waiter != nullptr) return Dispatch::kWait;
  if (request.is("client|list")) return client_list(request);
  if (request.is("client|kill")) return client_kill(request);
  if (request.is("config|resetstat")) return reset_stats(request);
  if (request.is("info")) return info(request);
  ++stats_.calls[request.command->id];
  return answer_at_once(request);
}

Dispatch LocalCommands::answer_at_once(const Request& request) {
  const resp::Args args = request.args;
  if (request.is("select")) {
    connection::select(identity_, args, replies_.local());
  } else if (request.is("auth")) {
    connection::auth(identity_, args, password_, replies_.local());
  } else if (request.is("hello")) {
    connection::hello(identity_, args, password_, replies_.local());
  } else if (request.is("reset")) {
    connection::reset(identity_, password_, replies_.local());
  } else if (request.is("client|id")) {
    reply().integer(static_cast<int64_t>(identity_.id));
  } else if (request.is("client|setname")) {
    connection::client_setname(identity_, args, replies_.local());
  } else if (request.is("client|getname")) {
    connection::client_getname(identity_, replies_.local());
  } else if (request.is("client|setinfo")) {
    connection::client_setinfo(identity_, args, replies_.local());
  } else if (request.is("client|info")) {
    reply().verbatim(connection::describe(thread_.client_report(identity_.id), thread_.now_ns()));
  } else {
    assert(request.is("quit"));
    reply().ok();
    return Dispatch::kClose;
  }
  return Dispatch::kTaken;
}

Dispatch LocalCommands::client_list(const Request& request) {
  if (const auto visit = std::exchange(visit_, nullptr)) {
    reply().verbatim(visit->lines);
    return Dispatch::kTaken;
  }
  const auto filter = connection::parse_client_list(request.args, reply());
  if (!filter) return Dispatch::kTaken;
  return visit_all(*filter, [](Thread& thread, Visit& visit) {
    const int64_t now_ns = thread.now_ns();
    thread.for_each_client([&](const connection::ClientReport& client) {
      if (visit.filter.matches(client)) visit.lines += connection::describe(client, now_ns);
    });
  });
}

Dispatch LocalCommands::client_kill(const Request& request) {
  if (const auto visit = std::exchange(visit_, nullptr)) {
    connection::reply_to_client_kill(visit->filter, visit->killed, reply());
    return visit->kills_caller ? Dispatch::kClose : Dispatch::kTaken;
  }
  const auto filter = connection::parse_client_kill(request.args, identity_.id, reply());
  if (!filter) return Dispatch::kTaken;
  return visit_all(*filter, [caller = identity_.id](Thread& thread, Visit& visit) {
    thread.for_each_client([&](const connection::ClientReport& client) {
      if (!visit.filter.matches(client)) return;
      ++visit.killed;
      visit.kills_caller |= client.identity.id == caller;
      if (client.identity.id != caller) thread.kill_client(client.identity.id);
    });
  });
}

Dispatch LocalCommands::reset_stats(const Request& request) {
  if (std::exchange(visit_, nullptr)) return Dispatch::kTaken;
  if (!replies_.empty()) return Dispatch::kWait;
  const Dispatch sent = forwarder_.broadcast(request, merger_for(request.command->routing.merge));
  if (sent == Dispatch::kWait) return sent;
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
  const Dispatch sent =
      forwarder_.broadcast(request, [visit = visit_, protocol = identity_.protocol, with_stele](
                                        Parts parts, resp::Output& output) {
        merge_info(parts, visit->report, with_stele, {output, protocol});
      });
  if (sent == Dispatch::kTaken) visit_ = nullptr;
  return sent;
}

Dispatch LocalCommands::visit_all(connection::ClientFilter filter,
                                  std::function<void(Thread&, Visit&)> each) {
  assert(!visit_);
  visit_ = std::make_shared<Visit>(Visit{.waiter = &waiter_, .filter = std::move(filter)});
  thread_.visit_all(
      [visit = visit_, each = std::move(each)](Thread& thread) { each(thread, *visit); },
      [visit = visit_] {
        if (Waiter* waiter = std::exchange(visit->waiter, nullptr)) waiter->wake(0);
      });
  return Dispatch::kWait;
}

}  // namespace stele::proxy
