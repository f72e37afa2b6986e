#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stele::resp {

// Splits a line as redis-cli and inline requests do: at white space, with "double quotes" that take
// \n, \r, \t, \b, \a and \xHH, and 'single quotes' that take \'. The words are views of `storage`.
// False if a quote is left open, or is followed by something other than white space.
bool split_inline_words(std::string_view line, std::string& storage,
                        std::vector<std::string_view>& words);

}  // namespace stele::resp
