#include "server/scripting/message_pack.h"

// Has the header define its tables, so that there is no library to link.
#define MP_SOURCE 1
#include <msgpuck.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace stele::server {
namespace {

// Deeper tables are packed as nil, which is also what ends a cycle.
constexpr int kMaxPackedDepth = 16;
constexpr int kMaxUnpackedDepth = 1000;
// A number, or what comes before the contents of a string, an array or a map.
constexpr size_t kMaxPackedHeadBytes = 9;
constexpr uint32_t kPackedValuesPerCheckpoint = 4096;

class MessagePacker {
 public:
  // Takes a slot of the stack for its buffer. A luaL_Buffer would need the top to itself.
  explicit MessagePacker(lua_State* lua) : lua_(lua), slot_(lua_gettop(lua) + 1) {
    lua_pushnil(lua);
  }
  MessagePacker(const MessagePacker&) = delete;
  MessagePacker& operator=(const MessagePacker&) = delete;

  std::string_view packed() const { return {begin_, end_}; }

  // Takes the value on top.
  void pack(int depth) {
    // A table that occurs many times is packed each time.
    if (++values_ % kPackedValuesPerCheckpoint == 0) checkpoint(lua_);
    const int type = lua_type(lua_, -1);
    const std::string_view text = type == LUA_TSTRING ? to_text(lua_, -1) : "";
    if (text.size() > UINT32_MAX) luaL_error(lua_, "string too long for MessagePack");
    reserve(kMaxPackedHeadBytes + text.size());
    if (type == LUA_TSTRING) {
      end_ = mp_encode_str(end_, text.data(), static_cast<uint32_t>(text.size()));
    } else if (type == LUA_TNUMBER) {
      end_ = encode_number(lua_tonumber(lua_, -1));
    } else if (type == LUA_TBOOLEAN) {
      end_ = mp_encode_bool(end_, lua_toboolean(lua_, -1) != 0);
    } else if (type == LUA_TTABLE && depth < kMaxPackedDepth) {
      pack_table(depth);
    } else {
      end_ = mp_encode_nil(end_);
    }
    lua_pop(lua_, 1);
  }

 private:
  // In the shortest form that loses nothing.
  char* encode_number(double number) const {
    const int64_t whole = truncate_number(number);
    if (static_cast<double>(whole) == number) {
      return whole < 0 ? mp_encode_int(end_, whole) : mp_encode_uint(end_, whole);
    }
    const auto single = static_cast<float>(number);
    return single == number ? mp_encode_float(end_, single) : mp_encode_double(end_, number);
  }

  // It is an array if its keys are exactly 1 to n.
  void pack_table(int depth) {
    luaL_checkstack(lua_, 4, "for MessagePack");
    uint32_t count = 0;
    double last_index = 0;
    for (lua_pushnil(lua_); lua_next(lua_, -2) != 0; lua_pop(lua_, 1)) {
      const double key = lua_type(lua_, -2) == LUA_TNUMBER ? lua_tonumber(lua_, -2) : 0;
      last_index = key >= 1 && key == std::floor(key) ? std::max(last_index, key) : HUGE_VAL;
      ++count;
    }
    if (last_index == count) {
      end_ = mp_encode_array(end_, count);
      for (uint32_t i = 1; i <= count; ++i) {
        lua_rawgeti(lua_, -1, static_cast<int>(i));
        pack(depth + 1);
      }
      return;
    }
    end_ = mp_encode_map(end_, count);
    for (lua_pushnil(lua_); lua_next(lua_, -2) != 0; --count) {
      lua_pushvalue(lua_, -2);
      pack(depth + 1);
      pack(depth + 1);
    }
    if (count != 0) luaL_error(lua_, "a weak table lost entries while it was being packed");
  }

  void reserve(size_t bytes) {
    if (bytes <= static_cast<size_t>(limit_ - end_)) return;
    const std::string_view old = packed();
    const size_t capacity = std::max(2 * old.size(), old.size() + bytes) + sizeof first_;
    begin_ = static_cast<char*>(lua_newuserdata(lua_, capacity));
    end_ = std::copy(old.begin(), old.end(), begin_);
    limit_ = begin_ + capacity;
    lua_replace(lua_, slot_);
  }

  lua_State* lua_;
  const int slot_;
  char first_[256];
  char* begin_ = first_;
  char* end_ = first_;
  char* limit_ = first_ + sizeof first_;
  uint32_t values_ = 0;
};

class MessageUnpacker {
 public:
  MessageUnpacker(lua_State* lua, std::string_view input) : lua_(lua), rest_(input) {}

  size_t bytes_left() const { return rest_.size(); }

  // Pushes the next value.
  void unpack(int depth) {
    if (depth > kMaxUnpackedDepth) luaL_error(lua_, "MessagePack input is nested too deeply");
    if (++values_ % kPackedValuesPerCheckpoint == 0) checkpoint(lua_);
    luaL_checkstack(lua_, 1,
                    "too many return values at once; use unpack_one or unpack_limit instead.");
    switch (rest_.empty() ? MP_NIL : mp_typeof(rest_.front())) {
      case MP_NIL:
        take(1);
        return lua_pushnil(lua_);
      case MP_BOOL:
        return lua_pushboolean(lua_, read<mp_decode_bool>() ? 1 : 0);
      case MP_UINT:
        // Redis reads it as signed.
        return lua_pushinteger(lua_, static_cast<int64_t>(read<mp_decode_uint>()));
      case MP_INT:
        return lua_pushinteger(lua_, read<mp_decode_int>());
      case MP_FLOAT:
        return lua_pushnumber(lua_, read<mp_decode_float>());
      case MP_DOUBLE:
        return lua_pushnumber(lua_, read<mp_decode_double>());
      case MP_STR:
        return push_text(lua_, take(read<mp_decode_strl>()));
      case MP_ARRAY:
        return unpack_table(read<mp_decode_array>(), /*with_keys=*/false, depth);
      case MP_MAP:
        return unpack_table(read<mp_decode_map>(), /*with_keys=*/true, depth);
      default:
        luaL_error(lua_, "Bad data format in input.");
    }
  }

 private:
  // The table grows with what is really there, so a false count takes no memory. That also decides
  // the length of an array with nils as it does in Redis.
  void unpack_table(uint32_t count, bool with_keys, int depth) {
    lua_newtable(lua_);
    luaL_checkstack(lua_, 1, "for MessagePack");
    for (uint32_t i = 0; i < count; ++i) {
      with_keys ? unpack(depth + 1) : lua_pushnumber(lua_, i + 1.0);
      unpack(depth + 1);
      lua_rawset(lua_, -3);
    }
  }

  std::string_view take(size_t bytes) {
    if (bytes > rest_.size()) luaL_error(lua_, "Missing bytes in input.");
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  // MsgPuck's decoders check no bounds, so they are given a copy that is always long enough.
  template <auto kDecode>
  std::invoke_result_t<decltype(kDecode), const char**> read() {
    char head[kMaxPackedHeadBytes] = {};
    rest_.copy(head, sizeof head);
    const char* end = head;
    const auto value = kDecode(&end);
    take(end - head);
    return value;
  }

  lua_State* lua_;
  std::string_view rest_;
  uint32_t values_ = 0;
};

int cmsgpack_pack(lua_State* lua) {
  const int count = lua_gettop(lua);
  luaL_argcheck(lua, count > 0, 0, "MessagePack pack needs input.");
  luaL_argcheck(lua, lua_checkstack(lua, count) != 0, 0,
                "Too many arguments for MessagePack pack.");
  MessagePacker packer(lua);
  for (int i = 1; i <= count; ++i) {
    lua_pushvalue(lua, i);
    packer.pack(0);
  }
  push_text(lua, packer.packed());
  return 1;
}

// With no limit and no offset it gives every value. Otherwise the offset of the next value, or -1
// at the end, comes before them.
int unpack_messages(lua_State* lua, int64_t limit, int64_t offset) {
  luaL_checkstring(lua, 1);
  lua_settop(lua, 1);
  const std::string_view input = to_text(lua, 1);
  if (offset < 0 || limit < 0) {
    // Redis gives the input's length for the limit.
    return luaL_error(lua, "Invalid request to unpack with offset of %d and limit of %d.",
                      static_cast<int>(offset), static_cast<int>(input.size()));
  }
  if (offset > std::ssize(input)) {
    return luaL_error(lua, "Start offset %d greater than input length %d.",
                      static_cast<int>(offset), static_cast<int>(input.size()));
  }
  const bool whole = limit == 0 && offset == 0;
  MessageUnpacker unpacker(lua, input.substr(offset));
  int count = 0;
  for (; unpacker.bytes_left() > 0 && (whole || count < limit); ++count) unpacker.unpack(1);
  if (whole) return count;
  const size_t left = unpacker.bytes_left();
  luaL_checkstack(lua, 1, "for MessagePack");
  lua_pushinteger(lua, left == 0 ? -1 : static_cast<lua_Integer>(input.size() - left));
  lua_insert(lua, 2);
  return count + 1;
}

int cmsgpack_unpack(lua_State* lua) { return unpack_messages(lua, 0, 0); }

int cmsgpack_unpack_one(lua_State* lua) {
  return unpack_messages(lua, 1, truncate_number(luaL_optnumber(lua, 2, 0)));
}

int cmsgpack_unpack_limit(lua_State* lua) {
  const int64_t limit = truncate_number(luaL_checknumber(lua, 2));
  return unpack_messages(lua, limit, truncate_number(luaL_optnumber(lua, 3, 0)));
}

}  // namespace

void push_message_pack_library(lua_State* lua) {
  constexpr luaL_Reg kFunctions[] = {{"pack", cmsgpack_pack},
                                     {"unpack", cmsgpack_unpack},
                                     {"unpack_one", cmsgpack_unpack_one},
                                     {"unpack_limit", cmsgpack_unpack_limit},
                                     {nullptr, nullptr}};
  lua_newtable(lua);
  luaL_register(lua, nullptr, kFunctions);
  lua_pushliteral(lua, "cmsgpack");
  lua_setfield(lua, -2, "_NAME");
  // The version whose behaviour this has.
  lua_pushliteral(lua, "lua-cmsgpack 0.4.0");
  lua_setfield(lua, -2, "_VERSION");
}

}  // namespace stele::server
