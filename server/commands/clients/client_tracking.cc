// CLIENT TRACKING, CACHING, GETREDIR and TRACKINGINFO.
#include <fmt/core.h>

#include "common/connection/words.h"
#include "server/commands/arguments.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

using connection::quotable;
using connection::TrackingMode;

struct TrackingOptions {
  TrackingMode mode{.on = true};
  std::vector<std::string_view> prefixes;
};

bool read_tracking_options(Call& call, TrackingOptions& options) {
  TrackingMode& mode = options.mode;
  for (size_t i = 3; i < call.args.size(); ++i) {
    if (is_option(call, i, "redirect", 1)) {
      if (mode.redirect != 0)
        return fail(call, "ERR A client can only redirect to a single other client");
      if (!read_integer(call, ++i, mode.redirect)) return false;
      if (!call.engine.tracking().reaches(mode.redirect)) {
        return fail(call, "ERR The client ID you want redirect to does not exist");
      }
    } else if (is_option(call, i, "prefix", 1)) {
      options.prefixes.push_back(call.args[++i]);
    } else if (is_option(call, i, "bcast")) {
      mode.broadcast = true;
    } else if (is_option(call, i, "optin")) {
      mode.opt_in = true;
    } else if (is_option(call, i, "optout")) {
      mode.opt_out = true;
    } else if (is_option(call, i, "noloop")) {
      mode.no_loop = true;
    } else {
      return fail(call, errors::kSyntax);
    }
  }
  return true;
}

// This and the next give the error, or an empty string.
std::string tracking_mode_error(const TrackingOptions& options, const TrackingMode& before) {
  const TrackingMode& mode = options.mode;
  const auto cannot_switch = [](std::string_view what) {
    return fmt::format(
        "ERR You can't switch {} before disabling tracking for this client, and then "
        "re-enabling it with a different mode.",
        what);
  };
  if (!mode.broadcast && !options.prefixes.empty())
    return "ERR PREFIX option requires BCAST mode to be enabled";
  if (before.on && before.broadcast != mode.broadcast) return cannot_switch("BCAST mode on/off");
  if (mode.broadcast && (mode.opt_in || mode.opt_out))
    return "ERR OPTIN and OPTOUT are not compatible with BCAST";
  if (mode.opt_in && mode.opt_out) return "ERR You can't specify both OPTIN mode and OPTOUT mode";
  if ((mode.opt_in && before.opt_out) || (mode.opt_out && before.opt_in))
    return cannot_switch("OPTIN/OPTOUT mode");
  return {};
}

std::string prefix_overlap_error(resp::Args given, const Tracking::Prefixes& existing) {
  for (size_t i = 0; i < given.size(); ++i) {
    const std::string_view prefix = given[i];
    const auto overlaps = [prefix](std::string_view other) {
      return prefix.starts_with(other) || other.starts_with(prefix);
    };
    const auto error = [prefix](std::string_view kind, std::string_view other) {
      return fmt::format(
          "ERR Prefix '{}' overlaps with {} prefix '{}'. Prefixes for a single client must not "
          "overlap.",
          quotable(prefix), kind, quotable(other));
    };
    for (const std::string& other : existing) {
      if (overlaps(other)) return error("an existing", other);
    }
    for (const std::string_view other : given.subspan(i + 1)) {
      if (overlaps(other)) return error("another provided", other);
    }
  }
  return {};
}

void client_tracking(Call& call) {
  TrackingOptions options;
  if (!read_tracking_options(call, options)) return;
  Tracking& tracking = call.engine.tracking();
  if (is_option(call, 2, "off")) {
    tracking.stop(call.client);
    return call.reply.ok();
  }
  if (!is_option(call, 2, "on")) return call.reply.error(errors::kSyntax);
  std::string error = tracking_mode_error(options, call.client.tracking);
  if (error.empty())
    error = prefix_overlap_error(options.prefixes, tracking.prefixes_of(call.client));
  if (!error.empty()) return call.reply.error(error);
  if (options.mode.broadcast && options.prefixes.empty()) options.prefixes.emplace_back("");
  options.mode.caching = call.client.tracking.caching;
  tracking.start(call.client, options.mode, options.prefixes);
  call.reply.ok();
}

void client_caching(Call& call) {
  TrackingMode& mode = call.client.tracking;
  if (!mode.on) {
    return call.reply.error(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or "
        "OPTOUT mode enabled");
  }
  const bool yes = is_option(call, 2, "yes");
  if (!yes && !is_option(call, 2, "no")) return call.reply.error(errors::kSyntax);
  if (!(yes ? mode.opt_in : mode.opt_out)) {
    return call.reply.error(
        fmt::format("ERR CLIENT CACHING {} is only valid when tracking is enabled in {} mode.",
                    yes ? "YES" : "NO", yes ? "OPTIN" : "OPTOUT"));
  }
  mode.caching = true;
  call.reply.ok();
}

void client_getredir(Call& call) {
  call.reply.integer(call.client.tracking.on ? call.client.tracking.redirect : -1);
}

void client_trackinginfo(Call& call) {
  const TrackingMode& mode = call.client.tracking;
  std::vector<std::string_view> flags = {mode.on ? "on" : "off"};
  if (mode.broadcast) flags.emplace_back("bcast");
  if (mode.opt_in) flags.emplace_back("optin");
  if (mode.opt_in && mode.caching) flags.emplace_back("caching-yes");
  if (mode.opt_out) flags.emplace_back("optout");
  if (mode.opt_out && mode.caching) flags.emplace_back("caching-no");
  if (mode.no_loop) flags.emplace_back("noloop");
  if (mode.broken_redirect) flags.emplace_back("broken_redirect");

  call.reply.map(3);
  call.reply.bulk("flags");
  call.reply.set(flags.size());
  for (const std::string_view flag : flags) call.reply.bulk(flag);
  call.reply.bulk("redirect");
  client_getredir(call);
  call.reply.bulk("prefixes");
  const Tracking::Prefixes& prefixes = call.engine.tracking().prefixes_of(call.client);
  call.reply.array(prefixes.size());
  for (const std::string& prefix : prefixes) call.reply.bulk(prefix);
}

}  // namespace

void add_client_tracking_commands(Registry& registry) {
  registry.add("client|tracking", client_tracking);
  registry.add("client|caching", client_caching);
  registry.add("client|getredir", client_getredir);
  registry.add("client|trackinginfo", client_trackinginfo);
}

}  // namespace stele::server
