// Reading a command's arguments and keys. A function here that fails has written the error reply,
// so its caller only returns.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "server/engine/call.h"

namespace stele::server {

namespace errors {

inline constexpr std::string_view kSyntax = "ERR syntax error";
inline constexpr std::string_view kWrongType =
    "WRONGTYPE Operation against a key holding the wrong kind of value";
inline constexpr std::string_view kNotInteger = "ERR value is not an integer or out of range";
inline constexpr std::string_view kNotPositive = "ERR value is out of range, must be positive";
inline constexpr std::string_view kNotFloat = "ERR value is not a valid float";
inline constexpr std::string_view kNoSuchKey = "ERR no such key";
inline constexpr std::string_view kOverflow = "ERR increment or decrement would overflow";
inline constexpr std::string_view kNotFinite = "ERR increment would produce NaN or Infinity";
inline constexpr std::string_view kNoKeys = "ERR numkeys should be greater than 0";
inline constexpr std::string_view kNegativeLimit = "ERR LIMIT can't be negative";

}  // namespace errors

// Writes the error and returns false.
bool fail(Call& call, std::string_view error);
void fail_arity(Call& call);
// For a subcommand whose arguments pass the table's arity but make no sense.
void fail_subcommand(Call& call);
bool fail_expire_time(Call& call);

// For where Redis treats a text as a C string: stream ids, names in errors, and SORT's patterns.
inline std::string_view up_to_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

// Whether there is an argument at `position`, and it is `lower_case` with `operands` more behind.
inline bool is_option(const Call& call, size_t position, std::string_view lower_case,
                      size_t operands = 0) {
  return position + operands < call.args.size() && resp::is_word(call.args[position], lower_case);
}

bool read_integer(Call& call, size_t position, int64_t& value);
// `error` is the reply both to a malformed number and to one below `min`.
bool read_at_least(Call& call, size_t position, int64_t min, std::string_view error,
                   int64_t& value);
bool read_between(Call& call, size_t position, int64_t min, int64_t max, int64_t& value);
// A blocking command's, given in seconds.
bool read_timeout_ms(Call& call, size_t position, int64_t& timeout_ms);

// What LMPOP, ZMPOP and their blocking forms take: numkeys, keys, a side, and perhaps a COUNT.
struct MultiPop {
  resp::Args keys;
  bool first_side = false;
  int64_t count = 1;
};
bool read_multi_pop(Call& call, size_t position, std::string_view first_side,
                    std::string_view second_side, MultiPop& pop);

// The setting proto-max-bulk-len.
uint64_t max_string_bytes(const Call& call);

// `entry` is null if the key is missing.
inline bool find_typed(Call& call, Key key, Lookup lookup, Type type, const Entry*& entry) {
  entry = call.store.find(key, lookup);
  return entry == nullptr || entry->type() == type || fail(call, errors::kWrongType);
}

inline bool find_string(Call& call, size_t position, Lookup lookup, const Entry*& entry) {
  return find_typed(call, call.key(position), lookup, Type::kString, entry);
}

// Gives a pointer to the T, or for a hash an optional view, which is null if the key is of another
// type. A missing key gives an empty T, which no key ever holds.
template <typename T>
auto find_collection(Call& call, Key key, Lookup lookup) {
  const Entry* entry = nullptr;
  const bool fits = find_typed(call, key, lookup, T::kType, entry);
  if constexpr (T::kType == Type::kHash) {
    return fits ? std::optional(typename T::View(entry)) : std::nullopt;
  } else {
    static const T kEmpty{};
    if (!fits) return static_cast<const T*>(nullptr);
    return entry != nullptr ? &entry->as<T>() : &kEmpty;
  }
}

template <typename T>
auto find_to_read(Call& call, size_t position = 1) {
  return find_collection<T>(call, call.key(position), Lookup::kRead);
}

template <typename T>
auto find_to_write(Call& call, size_t position = 1) {
  return find_collection<T>(call, call.key(position), Lookup::kWrite);
}

// For the commands that pop from the first of several keys that exists. If none does, the client
// is blocked or, without a `timeout_ms`, answered with a null array; then there is no key.
std::optional<Key> find_key_to_pop(Call& call, resp::Args keys, Type type,
                                   std::optional<int64_t> timeout_ms);

}  // namespace stele::server
