// Requests written as text, for tests of what keeps and resends them.
#pragma once

#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "proxy/forward/kept_request.h"

namespace stele::proxy {

// Of words with spaces between them.
inline KeptRequest kept(const std::string& text) {
  std::istringstream stream(text);
  const std::vector<std::string> owned(std::istream_iterator<std::string>(stream), {});
  std::vector<std::string_view> words(owned.begin(), owned.end());
  return KeptRequest::frame(words);
}

inline std::string text_of(resp::Args words) {
  std::string text;
  for (const std::string_view word : words) text.append(text.empty() ? "" : " ").append(word);
  return text;
}

inline std::string text_of(const KeptRequest& request) {
  return text_of(ParsedRequest(request)->args);
}

}  // namespace stele::proxy
