#include "common/acl/key_pattern.h"

#include <cstring>

#include "common/resp/glob.h"

namespace stele::acl {

KeyPattern::KeyPattern(std::string_view glob, uint8_t rights) : access(rights), glob_(glob) {
  while (!glob.empty()) {
    const std::string_view item = resp::first_glob_item(glob);
    glob.remove_prefix(item.size());
    if (item == "*") {
      after_stars_.emplace_back();
      continue;
    }
    Piece& piece = after_stars_.empty() ? first_ : after_stars_.back();
    piece.bytes += item.back();
    if (item[0] != '?' && item[0] != '[') continue;
    Piece::ByteSet& set = piece.sets.emplace_back(Piece::ByteSet{piece.bytes.size() - 1, {}});
    for (size_t byte = 0; byte < set.members.size(); ++byte) {
      const auto c = static_cast<char>(byte);
      set.members[byte] = resp::glob_match(item, {&c, 1});
    }
  }
}

bool KeyPattern::matches(std::string_view key) const {
  if (key.empty()) return glob_.empty();
  if (key.size() < first_.bytes.size() || !first_.fits(key.data())) return false;
  key.remove_prefix(first_.bytes.size());
  if (after_stars_.empty()) return key.empty();

  const Piece& last = after_stars_.back();
  if (key.size() < last.bytes.size()) return false;
  key.remove_suffix(last.bytes.size());
  if (!last.bytes.empty() && !last.fits(key.data() + key.size())) return false;
  // The earliest place for each of the others leaves the most room for the rest.
  for (const Piece* piece = after_stars_.data(); piece != &last; ++piece) {
    const size_t end = piece->find_in(key);
    if (end == std::string_view::npos) return false;
    key.remove_prefix(end);
  }
  return true;
}

bool KeyPattern::Piece::fits(const char* text) const {
  const auto same = [&](size_t from, size_t to) {
    return from == to || std::memcmp(text + from, bytes.data() + from, to - from) == 0;
  };
  size_t from = 0;
  for (const ByteSet& set : sets) {
    if (!set.members[static_cast<uint8_t>(text[set.at])] || !same(from, set.at)) return false;
    from = set.at + 1;
  }
  return same(from, bytes.size());
}

size_t KeyPattern::Piece::find_in(std::string_view text) const {
  if (sets.empty()) {
    const size_t start = text.find(bytes);
    return start != std::string_view::npos ? start + bytes.size() : start;
  }
  for (size_t end = bytes.size(); end <= text.size(); ++end) {
    if (fits(text.data() + end - bytes.size())) return end;
  }
  return std::string_view::npos;
}

}  // namespace stele::acl
