#include "tests/sim/scribbler.h"

#include <fmt/core.h>

#include "tests/sim/values.h"

namespace stele::sim {
namespace {

constexpr std::string_view kElement = "element-";
constexpr size_t kKeysAtOnce = 100;

// {0} is a key's prefix, {1} a small number, and {2} an element that is new.
constexpr std::string_view kScribbles[] = {
    "RPUSH {0}list {2}",
    "LPUSH {0}list {2}",
    "LPOP {0}list",
    "BLPOP {0}list 0.0{1}1",
    "BLPOP {0}list {0}other 0.{1}1",
    "BRPOP {0}other 0.0{1}1",
    "EVAL \"redis.call('LMOVE', KEYS[1], KEYS[2], 'LEFT', 'RIGHT')\" 2 {0}list {0}other",
    "SADD {0}set {1} 1{1} 2{1}",
    "SPOP {0}set",
    "SUNIONSTORE {0}union {0}set {0}union",
    "ZINCRBY {0}sorted 0.1 m{1}",
    "ZPOPMIN {0}sorted",
    "HINCRBYFLOAT {0}hash f{1} 0.1",
    "HDEL {0}hash f{1}",
    "XADD {0}stream MAXLEN 5 * f {1}",
    "XGROUP CREATE {0}stream group 0 MKSTREAM",
    "XREADGROUP GROUP group reader{1} COUNT 1 STREAMS {0}stream >",
    "XAUTOCLAIM {0}stream group reader{1} 5 0 COUNT 1",
    "SETBIT {0}bits 1{1} 1",
    "SETRANGE {0}bits {1} x",
    "INCR {0}counter",
    "PEXPIRE {0}counter 1{1}",
    "PEXPIRE {0}hash 2{1}",
    "COPY {0}sorted {0}copy REPLACE",
    "RENAME {0}copy {0}sorted",
};

}  // namespace

void Scribbler::on_reply(std::string reply) {
  if (!std::exchange(waiting_, false))
    return world_.fail("a reply that nobody asked for: " + reply);
  const size_t element = reply.find(kElement);
  if (element != std::string::npos && !lists_.popped.insert(reply.substr(element)).second)
    world_.fail("this came out of a list twice: " + reply.substr(element));
  act_in(world_.dice().delay(plan_.think_ns / 2));
}

void Scribbler::act() {
  if (ending_) return;
  waiting_ = true;
  send(any_command() + "\r\n");
}

std::string Scribbler::any_command() {
  Dice& dice = world_.dice();
  const std::string prefix = hash_tag(dice.below(plan_.groups()));
  if (dice.one_in(8)) return many_keys(prefix);
  const std::string_view scribble = kScribbles[dice.below(std::size(kScribbles))];
  return fmt::format(fmt::runtime(scribble), prefix, dice.below(4),
                     std::string(kElement) + std::to_string(++lists_.pushed));
}

std::string Scribbler::many_keys(const std::string& prefix) {
  Dice& dice = world_.dice();
  const bool sets = !dice.one_in(4);
  const size_t first = dice.below(4) * kKeysAtOnce;
  std::string command = sets ? "MSET" : "DEL";
  for (size_t i = first; i < first + kKeysAtOnce; ++i)
    command += fmt::format(" {}{}{}", prefix, i, sets ? " v" : "");
  return command;
}

}  // namespace stele::sim
