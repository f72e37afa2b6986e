#include "common/resp/glob.h"

#include "common/resp/text.h"

namespace stele::resp {
namespace {

// Ranges compare as signed bytes, which is how Redis behaves on x86.
int glob_byte(char c, bool ignore_case) {
  return static_cast<signed char>(ignore_case ? to_lower(c) : c);
}

// Takes a class, whose "[" has gone already, off the front of `pattern`. The pattern's end closes
// an unfinished one.
bool take_glob_class(std::string_view& pattern, char c, bool ignore_case) {
  const bool negated = pattern.starts_with('^');
  if (negated) pattern.remove_prefix(1);
  const int byte = glob_byte(c, ignore_case);
  bool listed = false;
  while (!pattern.empty() && pattern[0] != ']') {
    if (pattern[0] == '\\' && pattern.size() >= 2) {
      listed |= pattern[1] == c;
      pattern.remove_prefix(2);
    } else if (pattern.size() >= 3 && pattern[1] == '-') {
      const bool rising = glob_byte(pattern[0], false) <= glob_byte(pattern[2], false);
      listed |= byte >= glob_byte(pattern[rising ? 0 : 2], ignore_case) &&
                byte <= glob_byte(pattern[rising ? 2 : 0], ignore_case);
      pattern.remove_prefix(3);
    } else {
      listed |= glob_byte(pattern[0], ignore_case) == byte;
      pattern.remove_prefix(1);
    }
  }
  if (!pattern.empty()) pattern.remove_prefix(1);
  return listed != negated;
}

// Takes whatever stands for one byte off the front of `pattern`, and says whether `c` fits it.
bool take_glob_item(std::string_view& pattern, char c, bool ignore_case) {
  char item = pattern[0];
  pattern.remove_prefix(1);
  if (item == '?') return true;
  if (item == '[') return take_glob_class(pattern, c, ignore_case);
  if (item == '\\' && !pattern.empty()) {
    item = pattern[0];
    pattern.remove_prefix(1);
  }
  return glob_byte(item, ignore_case) == glob_byte(c, ignore_case);
}

}  // namespace

std::string_view first_glob_item(std::string_view pattern) {
  std::string_view rest = pattern;
  take_glob_item(rest, '\0', /*ignore_case=*/false);
  return pattern.substr(0, pattern.size() - rest.size());
}

bool glob_match(std::string_view pattern, std::string_view text, bool ignore_case) {
  if (text.empty()) return pattern.empty();
  // Only the latest star ever needs to take more: whatever an earlier one could, it can.
  bool starred = false;
  std::string_view pattern_after_star;
  std::string_view text_after_star;
  while (!text.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      if (pattern.empty()) return true;
      starred = true;
      pattern_after_star = pattern;
      text_after_star = text;
    } else if (!pattern.empty() && take_glob_item(pattern, text[0], ignore_case)) {
      text.remove_prefix(1);
    } else if (starred) {
      text_after_star.remove_prefix(1);
      pattern = pattern_after_star;
      text = text_after_star;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == std::string_view::npos;
}

}  // namespace stele::resp
