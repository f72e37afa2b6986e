#include "common/connection/client_list.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/time.h"
#include "common/connection/words.h"

namespace stele::connection {
namespace {

constexpr std::string_view kFilterSyntaxError = "ERR syntax error";

std::string as_field(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char c) { return !is_visible(c); }, '?');
  return text;
}

std::string flags_of(const ClientReport& report) {
  std::string flags;
  const TrackingMode& tracking = report.modes.tracking;
  if (report.modes.monitoring) flags += 'O';
  if (report.identity.is_primary) flags += 'M';
  if (report.modes.subscribed()) flags += 'P';
  if (report.modes.queued >= 0) flags += 'x';
  if (report.blocked) flags += 'b';
  if (tracking.on) flags += 't';
  if (tracking.broken_redirect) flags += 'R';
  if (tracking.broadcast) flags += 'B';
  if (report.identity.address.ends_with(":0")) flags += 'U';
  if (report.identity.no_evict) flags += 'e';
  return flags.empty() ? "N" : flags;
}

// This and set_kill_option() give the error, or an empty string.
std::string set_type(ClientFilter& filter, std::string_view name) {
  if (resp::is_word(name, "normal")) {
    filter.type = ClientFilter::Type::kNormal;
  } else if (resp::is_word(name, "pubsub")) {
    filter.type = ClientFilter::Type::kPubSub;
  } else if (resp::is_word(name, "master")) {
    filter.type = ClientFilter::Type::kPrimary;
  } else if (resp::is_word(name, "replica") || resp::is_word(name, "slave")) {
    filter.type = ClientFilter::Type::kNobody;
  } else {
    return fmt::format("ERR Unknown client type '{}'", quotable(name));
  }
  return {};
}

std::string set_kill_option(ClientFilter& filter, std::string_view option, std::string_view value,
                            uint64_t own_id, const acl::Users& users) {
  if (resp::is_word(option, "type")) return set_type(filter, value);
  if (resp::is_word(option, "id")) {
    const int64_t id = resp::parse_integer(value).value_or(0);
    if (id <= 0) return "ERR client-id should be greater than 0";
    filter.ids = {static_cast<uint64_t>(id)};
  } else if (resp::is_word(option, "addr")) {
    filter.address = value;
  } else if (resp::is_word(option, "laddr")) {
    filter.local_address = value;
  } else if (resp::is_word(option, "user")) {
    if (!users.find(value)) return fmt::format("ERR No such user '{}'", quotable(value));
    filter.user = value;
  } else if (resp::is_word(option, "skipme") && resp::is_word(value, "yes")) {
    filter.spared_id = own_id;
  } else if (resp::is_word(option, "skipme") && resp::is_word(value, "no")) {
    filter.spared_id.reset();
  } else {
    return std::string(kFilterSyntaxError);
  }
  return {};
}

std::nullopt_t refuse_filter(resp::Writer reply, std::string_view error) {
  reply.error(error);
  return std::nullopt;
}

}  // namespace

std::string describe(const ClientReport& report, int64_t now_ns) {
  const Identity& who = report.identity;
  const auto seconds_since = [now_ns](int64_t then_ns) {
    return std::max<int64_t>(now_ns - then_ns, 0) / kSecond;
  };
  // Client libraries insist on the fields that are constant here. Some refuse a field that they do
  // not know, so `bypass` is there only for clients that chose it.
  return fmt::format(
      "id={} addr={} laddr={} fd=-1 name={} age={} idle={} flags={} db={} sub={} psub={} ssub={} "
      "multi={} qbuf={} qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll=0 omem={} "
      "tot-mem={} events={} cmd={} user={} redir={} resp={} lib-name={} lib-ver={}{}\n",
      who.id, as_field(who.address), as_field(who.local_address), as_field(who.name),
      seconds_since(who.created_ns), seconds_since(who.active_ns), flags_of(report), who.db,
      report.modes.channels, report.modes.patterns, report.modes.shard_channels,
      report.modes.queued, report.input_bytes, report.output_bytes,
      report.input_bytes + report.output_bytes, report.output_bytes > 0 ? "rw" : "r",
      who.last_command != nullptr ? who.last_command->name : "NULL",
      who.user != nullptr ? std::string_view(who.user->name) : "(superuser)",
      report.modes.tracking.on ? report.modes.tracking.redirect : -1,
      static_cast<int>(who.protocol), as_field(who.library_name), as_field(who.library_version),
      report.bypassed ? " bypass=1" : "");
}

bool ClientFilter::matches(const ClientReport& report) const {
  const Identity& who = report.identity;
  Type own_type = report.modes.subscribed() ? Type::kPubSub : Type::kNormal;
  if (who.is_primary) own_type = Type::kPrimary;
  return (type == Type::kAny || type == own_type) &&
         (ids.empty() || std::binary_search(ids.begin(), ids.end(), who.id)) &&
         (!address || *address == who.address) &&
         (!local_address || *local_address == who.local_address) &&
         (!user || (who.user != nullptr && *user == who.user->name)) && spared_id != who.id;
}

std::optional<ClientFilter> parse_client_list(resp::Args args, resp::Writer reply) {
  ClientFilter filter;
  if (args.size() == 4 && resp::is_word(args[2], "type")) {
    const std::string error = set_type(filter, args[3]);
    if (!error.empty()) return refuse_filter(reply, error);
  } else if (args.size() > 3 && resp::is_word(args[2], "id")) {
    for (const std::string_view word : args.subspan(3)) {
      const auto id = resp::parse_integer(word);
      if (!id) return refuse_filter(reply, "ERR Invalid client ID");
      filter.ids.push_back(static_cast<uint64_t>(*id));
    }
    std::sort(filter.ids.begin(), filter.ids.end());
  } else if (args.size() != 2) {
    return refuse_filter(reply, kFilterSyntaxError);
  }
  return filter;
}

std::optional<ClientFilter> parse_client_kill(resp::Args args, uint64_t own_id,
                                              const acl::Users& users, resp::Writer reply) {
  ClientFilter filter;
  if (args.size() == 3) {
    filter.address = args[2];
    filter.by_address_alone = true;
    return filter;
  }
  filter.spared_id = own_id;
  for (size_t i = 2; i < args.size(); i += 2) {
    if (i + 1 == args.size()) return refuse_filter(reply, kFilterSyntaxError);
    const std::string error = set_kill_option(filter, args[i], args[i + 1], own_id, users);
    if (!error.empty()) return refuse_filter(reply, error);
  }
  return filter;
}

void reply_to_client_kill(const ClientFilter& filter, size_t killed, resp::Writer reply) {
  if (!filter.by_address_alone) return reply.integer(static_cast<int64_t>(killed));
  killed > 0 ? reply.ok() : reply.error("ERR No such client");
}

}  // namespace stele::connection
