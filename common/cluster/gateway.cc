// Bytes are in base64 and integers in quotes. False, zero and empty are left out.
#include "common/cluster/gateway.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <cassert>
#include <nlohmann/json.hpp>

#include "common/base/text.h"
#include "common/cluster/state.h"
#include "common/resp/text.h"

namespace stele::cluster::gateway {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxMessageBytes = 200;
constexpr size_t kMaxTokenBytes = 8192;

// Thrown beside nlohmann's own exceptions, and caught with them.
struct Malformed : std::exception {};

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes((text.size() + 3) / 4 * 3, '\0');
  const int length = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                     reinterpret_cast<const unsigned char*>(text.data()),
                                     static_cast<int>(text.size()));
  // OpenSSL counts the padding.
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  if (length < padding) throw Malformed();
  bytes.resize(static_cast<size_t>(length - padding));
  return bytes;
}

int64_t revision_in(const Json& text) {
  const int64_t revision = resp::parse_integer(text.get_ref<const std::string&>()).value_or(0);
  if (revision <= 0) throw Malformed();
  return revision;
}

Json range_under(const std::string& prefix) {
  assert(prefix.ends_with('/'));
  std::string end = prefix;
  ++end.back();
  return {{"key", to_base64(prefix)}, {"range_end", to_base64(end)}};
}

// Empty unless that field is a text.
std::string text_at(const Json& object, const char* name) {
  const auto found = object.find(name);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

// The status is no guide: it varies with etcd's version, and a watch's is always 200.
Refusal refusal_for(std::string_view message, Refusal::Kind otherwise) {
  const auto says = [&](std::string_view words) { return message.find(words) != message.npos; };
  Refusal refusal{otherwise, printable(message.substr(0, kMaxMessageBytes))};
  if (says("invalid auth token") || says("user name is empty") ||
      says("revision of auth store is old")) {
    refusal.kind = Refusal::Kind::kNeedsLogin;
  } else if (says("authentication is not enabled")) {
    refusal.kind = Refusal::Kind::kLoginIsOff;
  } else if (says("permission denied")) {
    refusal.kind = Refusal::Kind::kDenied;
  } else if (says("authentication failed")) {
    refusal.kind = Refusal::Kind::kOfRequest;
  }
  return refusal;
}

}  // namespace

std::string login_request(std::string_view user, std::string_view password) {
  const Json request = {{"name", user}, {"password", password}};
  return request.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string transaction_request(const std::string& prefix, const Transaction& transaction) {
  Json conditions = Json::array();
  for (const Transaction::Condition& condition : transaction.conditions) {
    conditions.push_back({{"key", to_base64(prefix + condition.key)},
                          {"target", "MOD"},
                          {"result", "EQUAL"},
                          {"mod_revision", std::to_string(condition.revision)}});
  }
  Json steps = Json::array();
  for (const Transaction::Put& put : transaction.puts) {
    steps.emplace_back()["request_put"] = {{"key", to_base64(prefix + put.key)},
                                           {"value", to_base64(put.value)}};
  }
  for (const std::string& key : transaction.removals) {
    steps.emplace_back()["request_delete_range"]["key"] = to_base64(prefix + key);
  }
  steps.emplace_back()["request_range"] = range_under(prefix);
  return Json{{"compare", conditions}, {"success", steps}, {"failure", Json::array({steps.back()})}}
      .dump();
}

std::string watch_request(const std::string& prefix) {
  return Json{{"create_request", range_under(prefix)}}.dump();
}

Refusal parse_refusal(unsigned status, std::string_view body) {
  std::string message = text_at(Json::parse(body, nullptr, /*allow_exceptions=*/false), "message");
  if (message.empty()) {
    message = fmt::format("HTTP status {}: {}", status, body.substr(0, body.find('\n')));
  }
  return refusal_for(message, Refusal::Kind::kOfMember);
}

std::optional<std::string> parse_token(std::string_view body) {
  std::string token = text_at(Json::parse(body, nullptr, /*allow_exceptions=*/false), "token");
  // It goes into a header.
  if (token.empty() || token.size() > kMaxTokenBytes || printable(token) != token) return {};
  return token;
}

std::optional<TransactionReply> parse_transaction_reply(const std::string& prefix,
                                                        std::string_view body) try {
  const Json reply = Json::parse(body);
  const Json& responses = reply.at("responses");
  if (responses.empty()) throw Malformed();
  Outcome outcome{reply.value("succeeded", false) ? Outcome::Kind::kApplied
                                                  : Outcome::Kind::kRefused};
  outcome.listing.revision = revision_in(reply.at("header").at("revision"));
  const Json& range = responses.back().at("response_range");
  if (range.value("more", false)) throw Malformed();
  if (const auto pairs = range.find("kvs"); pairs != range.end()) {
    for (const Json& pair : *pairs) {
      const std::string key = from_base64(pair.at("key").get_ref<const std::string&>());
      if (!key.starts_with(prefix)) throw Malformed();
      outcome.listing.entries[key.substr(prefix.size())] = {from_base64(text_at(pair, "value")),
                                                            revision_in(pair.at("mod_revision"))};
    }
  }
  return TransactionReply{text_at(reply.at("header"), "cluster_id"), std::move(outcome)};
} catch (const std::exception&) {
  return std::nullopt;
}

std::optional<Refusal> parse_watch_end(std::string_view line) {
  const Json message = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto result = message.find("result");
  if (result == message.end()) return Refusal{Refusal::Kind::kOfMember, "it ended the watch"};
  if (!result->contains("canceled")) return std::nullopt;
  return refusal_for(text_at(*result, "cancel_reason"), Refusal::Kind::kOfRequest);
}

}  // namespace stele::cluster::gateway
