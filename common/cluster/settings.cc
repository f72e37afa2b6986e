#include "common/cluster/settings.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/cluster/etcd.h"
#include "common/cluster/state.h"

namespace stele::cluster {
namespace {

constexpr uint16_t kEtcdPort = 2379;

net::Address parse_endpoint(std::string_view text) {
  const size_t scheme_end = text.find("://");
  std::string scheme = "http";
  if (scheme_end != std::string_view::npos) {
    scheme = settings::lower_case(text.substr(0, scheme_end));
    text.remove_prefix(scheme_end + 3);
  }
  if (scheme != "http" && scheme != "https") {
    throw settings::Error("a URL of etcd must start with http:// or https://");
  }
  if (text.find('@') != std::string_view::npos) {
    throw settings::Error("the URL may not hold a user", "set etcd-user and etcd-password");
  }
  if (text.ends_with('/')) text.remove_suffix(1);
  if (text.find('/') != std::string_view::npos) {
    throw settings::Error("the URL may not have a path", "the keys' place is set by etcd-prefix");
  }
  net::Address address = settings::parse_address(text, kEtcdPort);
  address.tls = scheme == "https";
  return address;
}

settings::Value endpoints_value(std::vector<net::Address>& field) {
  const auto set = [&field](std::string_view given) {
    field.clear();
    for (const std::string_view url : settings::split_list(given)) {
      field.push_back(parse_endpoint(url));
    }
  };
  const auto get = [&field] {
    std::string urls;
    for (const net::Address& address : field) {
      urls.append(urls.empty() ? "" : ",").append(address.tls ? "https://" : "http://");
      urls.append(address.text());
    }
    return urls;
  };
  // Someone may have put a password into it.
  return {.form = "URL[,URL]", .set = set, .get = get, .several_words = true, .secret = true};
}

// With its slash, /a/ holds none of the keys of /ab/.
settings::Value prefix_value(std::string& field) {
  const auto set = [&field](std::string_view given) {
    if (given.empty() || given.size() > kMaxTextBytes || printable(given) != given) {
      throw settings::Error("expected 1 to 255 printable characters, such as /stele/");
    }
    field = std::string(given).append(given.ends_with('/') ? "" : "/");
  };
  return {"PREFIX", set, [&field] { return field; }};
}

}  // namespace

settings::Table etcd_table(EtcdSettings& etcd) {
  using settings::kAtStart;
  const auto store = [&etcd](std::string_view given) { etcd.password = given; };
  return {
      {"etcd", endpoints_value(etcd.endpoints), kAtStart, "The members of a cluster's etcd"},
      {"etcd-prefix", prefix_value(etcd.prefix), kAtStart, "Where the cluster's keys lie there"},
      {"etcd-user", settings::text(etcd.user, "NAME"), kAtStart, "The user to log in as there"},
      {"etcd-password", settings::password(store), kAtStart, "Its password"},
      {"etcd-password-file", settings::password_file(store), kAtStart, "A file that holds it"},
      {"etcd-ca-cert-file", settings::text(etcd.ca_cert_file, "FILE"), kAtStart,
       "The authority for https; by default the system's"},
      {"etcd-cert-file", settings::text(etcd.cert_file, "FILE"), kAtStart,
       "The certificate to show to etcd"},
      {"etcd-key-file", settings::text(etcd.key_file, "FILE"), kAtStart, "Its key"},
  };
}

void check_etcd_settings(const EtcdSettings& etcd) {
  if (etcd.user.empty() != etcd.password.empty()) {
    throw settings::Error("etcd-user and etcd-password go together", "set both, or neither");
  }
  const bool any_tls = std::ranges::any_of(etcd.endpoints, &net::Address::tls);
  const bool any_file =
      !etcd.ca_cert_file.empty() || !etcd.cert_file.empty() || !etcd.key_file.empty();
  // Otherwise the cluster's secret would cross in the clear, against the operator's belief.
  if ((any_tls || any_file) && !std::ranges::all_of(etcd.endpoints, &net::Address::tls)) {
    throw settings::Error(any_tls ? "etcd's URLs mix http:// and https://"
                                  : "certificates for etcd are set, but its URLs are http://",
                          "start each with https://");
  }
  const net::TlsContexts trial(tls_settings_of(etcd));
}

}  // namespace stele::cluster
