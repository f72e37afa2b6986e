#include "server/scripting/conversion.h"

#include <algorithm>
#include <cstdlib>

#include "common/connection/words.h"

namespace stele::server {
namespace {

constexpr int kMaxResultDepth = 1000;
constexpr uint32_t kValuesPerCheckpoint = 4096;

// Replaces the value on top with {name = value}.
void wrap_in_table(lua_State* lua, const char* name) {
  lua_createtable(lua, 0, 1);
  lua_insert(lua, -2);
  lua_setfield(lua, -2, name);
}

void push_elements(lua_State* lua, const resp::Token& token, resp::ReplyReader& reader,
                   resp::Protocol protocol) {
  const bool is_array = token.type == '*';
  const int count = static_cast<int>(token.number);
  lua_createtable(lua, is_array ? count : 0, is_array ? 0 : count);
  for (int i = 1; i <= count; ++i) {
    is_array ? lua_pushinteger(lua, i) : push_reply(lua, reader, protocol);
    token.type == '~' ? lua_pushboolean(lua, 1) : push_reply(lua, reader, protocol);
    lua_rawset(lua, -3);
  }
  if (!is_array) wrap_in_table(lua, token.type == '~' ? "set" : "map");
}

class ResultWriter {
 public:
  ResultWriter(lua_State* lua, resp::Writer reply) : lua_(lua), reply_(reply) {}

  // These take the value on top.
  void write(int depth) {
    if (depth > kMaxResultDepth || lua_checkstack(lua_, 6) == 0) {
      raise_error(lua_, "ERR reached lua stack limit");
    }
    // A table or string that occurs many times is written each time.
    if (reply_.output().size() > LuaState::of(lua_).memory().max_bytes) {
      raise_error(lua_, "ERR the script's result is larger than script-max-memory");
    }
    if (++values_ % kValuesPerCheckpoint == 0) checkpoint(lua_);
    const int below = lua_gettop(lua_) - 1;
    switch (lua_type(lua_, -1)) {
      case LUA_TSTRING:
        reply_.bulk(to_text(lua_, -1));
        break;
      case LUA_TNUMBER:
        reply_.integer(truncate_number(lua_tonumber(lua_, -1)));
        break;
      case LUA_TBOOLEAN:
        write_boolean(lua_toboolean(lua_, -1) != 0);
        break;
      case LUA_TTABLE:
        write_table(depth);
        break;
      default:
        reply_.null();
    }
    lua_settop(lua_, below);
  }

 private:
  void write_boolean(bool value) {
    if (LuaState::of(lua_).run->protocol == resp::Protocol::kResp3) return reply_.boolean(value);
    value ? reply_.integer(1) : reply_.null();
  }

  // Pushes the field of the table on top if it has this type.
  bool field(const char* name, int type) {
    if (push_raw_field(lua_, name) == type) return true;
    lua_pop(lua_, 1);
    return false;
  }

  void write_table(int depth) {
    if (field("err", LUA_TSTRING)) return write_error();
    if (field("ok", LUA_TSTRING)) return reply_.status(connection::quotable(to_text(lua_, -1)));
    if (field("double", LUA_TNUMBER)) return reply_.real(lua_tonumber(lua_, -1));
    if (field("big_number", LUA_TSTRING)) return write_big_number(to_text(lua_, -1));
    if (field("verbatim_string", LUA_TTABLE) && write_verbatim()) return;
    if (field("map", LUA_TTABLE)) return write_keyed(depth, /*with_values=*/true);
    if (field("set", LUA_TTABLE)) return write_keyed(depth, /*with_values=*/false);
    write_array(depth);
  }

  void write_error() {
    const std::string_view text = connection::quotable(to_text(lua_, -1));
    lua_pop(lua_, 1);
    if (!is_counted_error(lua_)) LuaState::of(lua_).run->host.count_error(text);
    reply_.error(text);
  }

  void write_big_number(std::string_view digits) {
    resp::Output& output = reply_.output();
    reply_.resp3() ? output.append("(") : reply_.begin_bulk(digits.size());
    std::replace_copy_if(
        digits.begin(), digits.end(), output.reserve(digits.size()),
        [](char c) { return c == '\r' || c == '\n'; }, ' ');
    output.commit(digits.size());
    reply_.end_bulk();
  }

  // If the table on top is not well formed, it is dropped.
  bool write_verbatim() {
    if (field("format", LUA_TSTRING)) {
      char format[] = "   ";
      connection::quotable(to_text(lua_, -1)).copy(format, 3);
      lua_pop(lua_, 1);
      if (field("string", LUA_TSTRING)) {
        reply_.verbatim(to_text(lua_, -1), format);
        return true;
      }
    }
    lua_pop(lua_, 1);
    return false;
  }

  void write_keyed(int depth, bool with_values) {
    pin_contents();
    size_t count = 0;
    for (lua_pushnil(lua_); lua_next(lua_, -2) != 0; lua_pop(lua_, 1)) ++count;
    with_values ? reply_.map(count) : reply_.set(count);
    for (lua_pushnil(lua_); lua_next(lua_, -2) != 0;) {
      lua_pushvalue(lua_, -2);
      write(depth + 1);
      with_values ? write(depth + 1) : lua_pop(lua_, 1);
    }
  }

  void write_array(int depth) {
    pin_contents();
    int count = 0;
    for (bool more = true; more; lua_pop(lua_, 1)) {
      lua_rawgeti(lua_, -1, count + 1);
      more = !lua_isnil(lua_, -1);
      if (more) ++count;
    }
    reply_.array(count);
    for (int i = 1; i <= count; ++i) {
      lua_rawgeti(lua_, -1, i);
      write(depth + 1);
    }
  }

  // A weak table could lose elements to the collector after they were counted.
  void pin_contents() {
    if (luaL_getmetafield(lua_, -1, "__mode") == 0) return;
    lua_pop(lua_, 1);
    lua_newtable(lua_);
    for (lua_pushnil(lua_); lua_next(lua_, -3) != 0; lua_rawset(lua_, -4)) {
      lua_pushvalue(lua_, -2);
      lua_insert(lua_, -2);
    }
  }

  lua_State* lua_;
  resp::Writer reply_;
  uint32_t values_ = 0;
};

}  // namespace

void push_reply(lua_State* lua, resp::ReplyReader& reader, resp::Protocol protocol) {
  luaL_checkstack(lua, 4, "for a command's reply");
  const resp::Token token = reader.next().value_or(resp::Token{'_'});
  switch (token.type) {
    case ':':
      return lua_pushnumber(lua, static_cast<double>(token.number));
    case '$':
      return push_text(lua, token.text);
    case '-':
      return push_error(lua, token.text, /*counted=*/true);
    case '#':
      return lua_pushboolean(lua, token.text == "t" ? 1 : 0);
    case '+':
      push_text(lua, token.text);
      return wrap_in_table(lua, "ok");
    case ',':
      // The line's CR ends the number.
      lua_pushnumber(lua, std::strtod(token.text.data(), nullptr));
      return wrap_in_table(lua, "double");
    case '=':
      push_text(lua, token.text.substr(4));
      wrap_in_table(lua, "string");
      push_text(lua, token.text.substr(0, 3));
      lua_setfield(lua, -2, "format");
      return wrap_in_table(lua, "verbatim_string");
    case '*':
    case '%':
    case '~':
      return push_elements(lua, token, reader, protocol);
    default:
      return protocol == resp::Protocol::kResp3 ? lua_pushnil(lua) : lua_pushboolean(lua, 0);
  }
}

void write_result(lua_State* lua, resp::Writer reply) { ResultWriter(lua, reply).write(1); }

}  // namespace stele::server
