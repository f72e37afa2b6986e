#include "server/scripting/struct_library.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <climits>

namespace stele::server {
namespace {

constexpr int kMaxStructIntegerBytes = 32;

// One option of a format. Those that only change the settings are kSetting.
struct StructField {
  enum Kind { kSigned, kUnsigned, kReal, kChars, kZeroEnded, kPadding, kSetting };
  Kind kind;
  size_t bytes = 0;  // zero for a string whose length the format does not give
};

class StructFormat {
 public:
  // The format is the first argument, up to its first NUL.
  explicit StructFormat(lua_State* lua) : lua_(lua), next_(luaL_checkstring(lua, 1)) {}

  bool done() const { return *next_ == '\0'; }

  StructField next() {
    option_ = *next_++;
    const auto integer = option_ >= 'a' ? StructField::kSigned : StructField::kUnsigned;
    switch (option_) {
      case 'b':
      case 'B':
        return {integer, 1};
      case 'h':
      case 'H':
        return {integer, 2};
      case 'i':
      case 'I':
        return {integer, integer_bytes()};
      case 'l':
      case 'L':
      case 'T':
        return {integer, 8};
      case 'f':
        return {StructField::kReal, sizeof(float)};
      case 'd':
        return {StructField::kReal, sizeof(double)};
      case 'c':
        return {StructField::kChars, static_cast<size_t>(number(1))};
      case 's':
        return {StructField::kZeroEnded};
      case 'x':
        return {StructField::kPadding, 1};
      default:
        return {StructField::kSetting};
    }
  }

  // These two are for a kSetting that next() has just given.
  bool is_alphanumeric() const { return std::isalnum(static_cast<unsigned char>(option_)) != 0; }
  void apply_setting() {
    if (option_ == '<' || option_ == '>') {
      big_endian_ = option_ == '>';
    } else if (option_ == '!') {
      const int alignment = number(alignof(double));
      alignment_ = static_cast<size_t>(alignment);
      if (!std::has_single_bit(alignment_)) {
        luaL_error(lua_, "alignment %d is not a power of 2", alignment);
      }
    } else if (option_ != ' ') {
      luaL_argerror(lua_, 1, lua_pushfstring(lua_, "invalid format option '%c'", option_));
    }
  }

  size_t padding_before(StructField field, size_t offset) const {
    if (field.bytes == 0 || field.kind == StructField::kChars) return 0;
    const size_t unit = std::min(field.bytes, alignment_);
    return (unit - (offset & (unit - 1))) & (unit - 1);
  }

  // Where a number's byte lies, counting from its least significant.
  size_t place_of(size_t byte, StructField field) const {
    return big_endian_ ? field.bytes - 1 - byte : byte;
  }

 private:
  bool at_digit() const { return *next_ >= '0' && *next_ <= '9'; }

  int number(int otherwise) {
    int64_t value = at_digit() ? 0 : otherwise;
    while (at_digit()) {
      value = value * 10 + (*next_++ - '0');
      if (value > INT_MAX) luaL_error(lua_, "integral size overflow");
    }
    return static_cast<int>(value);
  }

  size_t integer_bytes() {
    const int bytes = number(4);
    if (bytes > kMaxStructIntegerBytes) {
      luaL_error(lua_, "integral size %d is larger than limit of %d", bytes,
                 kMaxStructIntegerBytes);
    }
    return static_cast<size_t>(bytes);
  }

  lua_State* lua_;
  const char* next_;
  char option_ = '\0';
  bool big_endian_ = std::endian::native == std::endian::big;
  size_t alignment_ = 1;
};

// As truncate_number(), for a cast that is unsigned unless the number is negative.
uint64_t truncate_to_bits(double number) {
  if (number >= 0x1p63) return number < 0x1p64 ? static_cast<uint64_t>(number) : 0;
  return static_cast<uint64_t>(truncate_number(number));
}

uint64_t bits_of_number(StructField field, double number) {
  if (field.kind != StructField::kReal) return truncate_to_bits(number);
  return field.bytes == sizeof(float) ? std::bit_cast<uint32_t>(static_cast<float>(number))
                                      : std::bit_cast<uint64_t>(number);
}

double number_of_bits(StructField field, uint64_t bits) {
  if (field.kind == StructField::kUnsigned) return static_cast<double>(bits);
  if (field.kind == StructField::kReal) {
    return field.bytes == sizeof(float) ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                                        : std::bit_cast<double>(bits);
  }
  // Above 8 bytes the sign's place wraps around, as it does in Redis.
  const uint64_t sign_and_above = UINT64_MAX << ((field.bytes * 8 - 1) % 64);
  if ((bits & sign_and_above) != 0) bits |= sign_and_above;
  return static_cast<double>(static_cast<int64_t>(bits));
}

// Returns how many bytes it added.
size_t pack_struct_value(lua_State* lua, const StructFormat& format, StructField field,
                         int argument, luaL_Buffer& packed) {
  if (field.kind == StructField::kChars || field.kind == StructField::kZeroEnded) {
    size_t size = 0;
    const char* text = luaL_checklstring(lua, argument, &size);
    // Redis blames the next argument.
    luaL_argcheck(lua, size >= field.bytes, argument + 1, "string too short");
    if (field.bytes != 0) size = field.bytes;
    // Lua ends every string with a NUL.
    if (field.kind == StructField::kZeroEnded) ++size;
    luaL_addlstring(&packed, text, size);
    return size;
  }
  char bytes[kMaxStructIntegerBytes];
  uint64_t bits = bits_of_number(field, luaL_checknumber(lua, argument));
  for (size_t i = 0; i < field.bytes; ++i, bits >>= 8) {
    bytes[format.place_of(i, field)] = static_cast<char>(bits);
  }
  luaL_addlstring(&packed, bytes, field.bytes);
  return field.bytes;
}

int struct_pack(lua_State* lua) {
  StructFormat format(lua);
  // Or a piece of the buffer could be taken for a missing argument.
  lua_pushnil(lua);
  luaL_Buffer packed;
  luaL_buffinit(lua, &packed);
  size_t offset = 0;
  for (int argument = 2; !format.done();) {
    const StructField field = format.next();
    const bool is_padding = field.kind == StructField::kPadding;
    const size_t zeros = is_padding ? 1 : format.padding_before(field, offset);
    for (size_t i = 0; i < zeros; ++i) luaL_addchar(&packed, '\0');
    offset += zeros;
    if (field.kind == StructField::kSetting) {
      format.apply_setting();
    } else if (!is_padding) {
      offset += pack_struct_value(lua, format, field, argument++, packed);
    }
  }
  luaL_pushresult(&packed);
  return 1;
}

void require_struct_data(lua_State* lua, std::string_view data, size_t offset, size_t bytes) {
  luaL_argcheck(lua, offset <= data.size() && bytes <= data.size() - offset, 2,
                "data string too short");
}

// Pushes the value at the front of `data`, which is long enough, and returns the bytes it took.
size_t unpack_struct_value(lua_State* lua, const StructFormat& format, StructField field,
                           std::string_view data) {
  if (field.kind == StructField::kChars) {
    push_text(lua, data.substr(0, field.bytes));
    return field.bytes;
  }
  if (field.kind == StructField::kZeroEnded) {
    const size_t end = data.find('\0');
    if (end == std::string_view::npos) luaL_error(lua, "unfinished string in data");
    push_text(lua, data.substr(0, end));
    return end + 1;
  }
  uint64_t bits = 0;
  for (size_t i = 0; i < std::min(field.bytes, sizeof bits); ++i) {
    bits |= uint64_t{static_cast<uint8_t>(data[format.place_of(i, field)])} << (8 * i);
  }
  lua_pushnumber(lua, number_of_bits(field, bits));
  return field.bytes;
}

int struct_unpack(lua_State* lua) {
  StructFormat format(lua);
  luaL_checkstring(lua, 2);
  const std::string_view data = to_text(lua, 2);
  const auto position = static_cast<size_t>(truncate_number(luaL_optnumber(lua, 3, 1)));
  luaL_argcheck(lua, position != 0, 3, "offset must be 1 or greater");
  size_t offset = position - 1;
  const int arguments = lua_gettop(lua);
  while (!format.done()) {
    StructField field = format.next();
    offset += format.padding_before(field, offset);
    require_struct_data(lua, data, offset, field.bytes);
    luaL_checkstack(lua, 2, "too many results");
    if (field.kind == StructField::kChars && field.bytes == 0) {
      // The value before it is its length, and not a result.
      if (lua_gettop(lua) == arguments || lua_isnumber(lua, -1) == 0) {
        return luaL_error(lua, "format 'c0' needs a previous size");
      }
      field.bytes = truncate_to_bits(lua_tonumber(lua, -1));
      lua_pop(lua, 1);
      require_struct_data(lua, data, offset, field.bytes);
    }
    if (field.kind == StructField::kSetting) {
      format.apply_setting();
    } else if (field.kind == StructField::kPadding) {
      ++offset;
    } else {
      offset += unpack_struct_value(lua, format, field, data.substr(offset));
    }
  }
  lua_pushinteger(lua, static_cast<lua_Integer>(offset + 1));
  return lua_gettop(lua) - arguments;
}

int struct_size(lua_State* lua) {
  size_t size = 0;
  for (StructFormat format(lua); !format.done();) {
    const StructField field = format.next();
    luaL_argcheck(lua, field.kind != StructField::kZeroEnded, 1, "option 's' has no fixed size");
    luaL_argcheck(lua, field.kind != StructField::kChars || field.bytes != 0, 1,
                  "option 'c0' has no fixed size");
    // Only here, Redis passes over letters and digits that it does not know.
    if (field.kind == StructField::kSetting && !format.is_alphanumeric()) format.apply_setting();
    size += format.padding_before(field, size) + field.bytes;
  }
  lua_pushinteger(lua, static_cast<lua_Integer>(size));
  return 1;
}

}  // namespace

void push_struct_library(lua_State* lua) {
  constexpr luaL_Reg kFunctions[] = {
      {"pack", struct_pack}, {"unpack", struct_unpack}, {"size", struct_size}, {nullptr, nullptr}};
  lua_newtable(lua);
  luaL_register(lua, nullptr, kFunctions);
}

}  // namespace stele::server
