#include "server/access/save.h"

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "common/acl/file.h"
#include "common/base/files.h"
#include "server/config/users.h"

namespace stele::server {
namespace {

// The format has no quoting, so an empty name or a selector's pattern with a quote does not fit it.
void require_same_users(const acl::Users& users, const std::string& path) {
  const auto same = [](const acl::UserRef& ours, const acl::User& read) {
    return ours->name == read.name && ours->rights.size() == read.rights.size() &&
           ours->describe(acl::Wording::kExact) == read.describe(acl::Wording::kExact);
  };
  if (!std::ranges::equal(users.all(), read_acl_file(path, acl::NewChannels::kNone), same))
    throw std::runtime_error("a name or a pattern would not be read back as it is");
}

}  // namespace

void save_users(const acl::Users& users, const std::string& path) {
  ReplacementFile file(std::filesystem::weakly_canonical(std::filesystem::absolute(path)), 0600);
  file.write(acl::format_users(users));
  require_same_users(users, file.temporary());
  file.commit();
}

}  // namespace stele::server
