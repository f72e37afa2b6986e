#include "proxy/access/password_check.h"

#include <algorithm>
#include <utility>

#include "common/acl/password.h"
#include "common/connection/handshake.h"

namespace stele::proxy {
namespace {

constexpr std::string_view kAccepted = ":1\r\n";
constexpr std::string_view kRejected = ":0\r\n";

// A server that was lost meanwhile has no say. Its return makes the view forget the answer.
std::string joint_answer(Parts parts) {
  for (const std::string_view answer : {kRejected, kAccepted}) {
    if (std::ranges::count(parts, answer) > 0) return std::string(answer);
  }
  return parts.front();
}

}  // namespace

std::optional<Dispatch> PasswordCheck::prepare(const Request& request) {
  if (under_way() && !replies_.empty()) return Dispatch::kWait;
  const std::shared_ptr<std::string> answer = std::exchange(answer_, nullptr);
  if (answer && *answer != kAccepted && *answer != kRejected) {
    replies_.local().append(*answer);
    return Dispatch::kTaken;
  }
  if (!view_.in_use()) return std::nullopt;
  for (const auto& [name, password] : connection::credentials_in(*request.command, request.args)) {
    const acl::UserRef user = view_.users().find(name);
    if (user == nullptr) break;
    std::string hash = acl::hash_password(password);
    if (!view_.must_verify(*user, hash)) continue;
    // An answer is void if the user has changed since it was asked for.
    if (!answer || asked_serial_ != user->serial || asked_hash_ != hash)
      return ask(request, *user, hash);
    if (*answer == kRejected) break;
    view_.accept_hash(*user, std::move(hash));
  }
  return std::nullopt;
}

std::optional<Dispatch> PasswordCheck::ask(const Request& request, const acl::User& user,
                                           std::string_view hash) {
  const auto answer = std::make_shared<std::string>();
  const auto merge = [answer](Parts parts, resp::Output& /*output*/) {
    *answer = joint_answer(parts);
  };
  if (const auto outcome = forwarder_.verify(request, user.name, hash, merger_of_text(merge)))
    return outcome;
  answer_ = answer;
  asked_hash_ = hash;
  asked_serial_ = user.serial;
  return Dispatch::kWait;
}

}  // namespace stele::proxy
