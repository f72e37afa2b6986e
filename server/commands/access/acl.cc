// ACL.
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "common/acl/authorize.h"
#include "common/acl/password.h"
#include "common/base/log.h"
#include "common/connection/words.h"
#include "server/access/save.h"
#include "server/commands/access/revocation.h"
#include "server/commands/arguments.h"
#include "server/commands/registry.h"
#include "server/config/users.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

using connection::quotable;

const acl::Users& users_of(Call& call) { return call.engine.access().users(); }

void acl_setuser(Call& call) {
  const std::string_view name = call.args[2];
  if (!acl::is_one_token(name))
    return call.reply.error("ERR Usernames can't contain spaces or null characters");
  const acl::NewChannels channels = call.engine.config().acl.new_channels;
  const acl::UserRef old = users_of(call).find(name);
  acl::User user = old != nullptr ? *old : acl::User(name, channels);
  if (const auto error = user.apply(call.args.subspan(3), channels)) {
    const std::string_view rule = quotable(error->rule);
    return call.reply.error(
        error->cause.empty()
            ? fmt::format("ERR Unmatched parenthesis in acl selector starting at '{}'.", rule)
            : fmt::format("ERR Error in ACL SETUSER modifier '{}': {}", rule, error->cause));
  }
  call.engine.access().set(std::move(user));
  call.reply.ok();
  apply_user_changes(call);
}

void acl_deluser(Call& call) {
  const resp::Args names = call.args.subspan(2);
  if (std::ranges::count(names, acl::kDefaultUser) > 0)
    return call.reply.error("ERR The 'default' user cannot be removed");
  int64_t removed = 0;
  for (const std::string_view name : names) removed += call.engine.access().remove(name) ? 1 : 0;
  call.reply.integer(removed);
  apply_user_changes(call);
}

void write_selector_fields(resp::Writer reply, const acl::Selector& selector) {
  reply.bulk("commands");
  reply.bulk(acl::join_rules(selector.command_rules()));
  reply.bulk("keys");
  reply.bulk(acl::join_rules(selector.key_rules(acl::Wording::kRedis)));
  reply.bulk("channels");
  reply.bulk(acl::join_rules(selector.channel_rules()));
}

void acl_getuser(Call& call) {
  const acl::UserRef user = users_of(call).find(call.args[2]);
  if (user == nullptr) return call.reply.null();
  const std::vector<std::string> flags = user->flags();
  call.reply.map(6);
  call.reply.bulk("flags");
  call.reply.set(flags.size());
  for (const std::string& flag : flags) call.reply.bulk(flag);
  call.reply.bulk("passwords");
  call.reply.array(user->password_hashes.size());
  for (const std::string& hash : user->password_hashes) call.reply.bulk(hash);
  write_selector_fields(call.reply, user->rights.front());
  call.reply.bulk("selectors");
  call.reply.array(user->rights.size() - 1);
  for (const acl::Selector& selector : std::span(user->rights).subspan(1)) {
    call.reply.map(3);
    write_selector_fields(call.reply, selector);
  }
}

template <bool in_full>
void acl_list(Call& call) {
  call.reply.array(users_of(call).size());
  for (const acl::UserRef& user : users_of(call).all())
    call.reply.bulk(in_full ? user->describe() : user->name);
}

void acl_whoami(Call& call) {
  const acl::UserRef& user = call.client.identity.user;
  user != nullptr ? call.reply.bulk(user->name) : call.reply.null();
}

bool has_acl_file(Call& call) {
  return !call.engine.config().acl.file.empty() ||
         fail(call,
              "ERR This Redis instance is not configured to use an ACL file. You may want to "
              "specify users via the ACL SETUSER command and then issue a CONFIG REWRITE (assuming "
              "you have a Redis configuration file set) in order to store users in the Redis "
              "configuration.");
}

void acl_load(Call& call) {
  if (!has_acl_file(call)) return;
  try {
    call.engine.access().replace_all(configured_users(call.engine.config()));
  } catch (const std::runtime_error& error) {
    return call.reply.error(fmt::format("ERR {}", error.what()));
  }
  call.reply.ok();
  apply_user_changes(call);
}

void acl_save(Call& call) {
  if (!has_acl_file(call)) return;
  const std::string& path = call.engine.config().acl.file;
  try {
    save_users(users_of(call), path);
  } catch (const std::runtime_error& error) {
    log::warning("cannot save the users to {}: {}", path, error.what());
    return call.reply.error(
        "ERR There was an error trying to save the ACLs. Please check the server logs for more "
        "information");
  }
  call.reply.ok();
}

void acl_cat(Call& call) {
  constexpr size_t kMaxQuotedNameBytes = 128;
  if (call.args.size() > 3) return fail_subcommand(call);
  if (call.args.size() == 2) return call.reply.words(commands::kCategoryNames);
  const acl::Category* category = acl::find_category(call.args[2]);
  if (category == nullptr) {
    return call.reply.error(fmt::format("ERR Unknown category '{}'",
                                        quotable(call.args[2].substr(0, kMaxQuotedNameBytes))));
  }
  call.reply.array(category->members.count());
  for (size_t id = 0; id < acl::catalog().size(); ++id) {
    if (category->members[id]) call.reply.bulk(acl::catalog()[id].name);
  }
}

void acl_genpass(Call& call) {
  if (call.args.size() > 3) return fail_subcommand(call);
  int64_t bits = 256;
  if (call.args.size() == 3 && !read_integer(call, 2, bits)) return;
  if (bits <= 0 || bits > 4096) {
    return call.reply.error(
        "ERR ACL GENPASS argument must be the number of bits for the output password, a positive "
        "number up to 4096");
  }
  call.reply.bulk(acl::random_password((bits + 3) / 4));
}

void acl_log(Call& call) {
  if (call.args.size() > 3) return fail_subcommand(call);
  if (is_option(call, 2, "reset")) {
    call.engine.admission().denials().clear();
    return call.reply.ok();
  }
  int64_t count = 10;
  if (call.args.size() == 3 && !read_integer(call, 2, count)) return;
  call.engine.admission().denials().write(call.reply, std::max<int64_t>(count, 0),
                                          call.engine.now_ns());
}

void acl_dryrun(Call& call) {
  const acl::UserRef user = users_of(call).find(call.args[2]);
  if (user == nullptr)
    return call.reply.error(fmt::format("ERR User '{}' not found", quotable(call.args[2])));
  const resp::Args request = call.args.subspan(3);
  const auto [command, runnable] = commands::resolve(request);
  if (command == nullptr)
    return call.reply.error(fmt::format("ERR Command '{}' not found", quotable(request[0])));
  if (!runnable) return call.reply.error(commands::resolution_error(request));
  const acl::Denial denial = acl::authorize(*user, *command, request);
  if (!denial) return call.reply.ok();
  call.reply.bulk(fmt::format("This user has no permissions to {} the '{}' {}",
                              denial.reason == acl::Reason::kCommand ? "run" : "access",
                              quotable(denial.object(*command, request)),
                              acl::name_of(denial.reason)));
}

}  // namespace

void add_acl_commands(Registry& registry) {
  registry.add("acl|cat", acl_cat);
  registry.add("acl|deluser", acl_deluser);
  registry.add("acl|dryrun", acl_dryrun);
  registry.add("acl|genpass", acl_genpass);
  registry.add("acl|getuser", acl_getuser);
  registry.add("acl|list", acl_list<true>);
  registry.add("acl|load", acl_load);
  registry.add("acl|log", acl_log);
  registry.add("acl|save", acl_save);
  registry.add("acl|setuser", acl_setuser);
  registry.add("acl|users", acl_list<false>);
  registry.add("acl|whoami", acl_whoami);
}

}  // namespace stele::server
