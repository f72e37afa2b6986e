#include "bench/tools/workload.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numbers>
#include <stdexcept>
#include <utility>

namespace stele::bench {
namespace {

// Log-normal sizes are cut off at this multiple of their median.
constexpr uint64_t kLargestToMedian = 64;
// Multiplying by a prime above the key count permutes the keys, so that hot keys are not the
// neighbours that an in-order fill would make them.
constexpr uint64_t kScatteringPrime = 2'654'435'761;
// The places at which a JSON value can start.
constexpr uint64_t kJsonStarts = 1 << 20;

template <typename Number>
Number parse_number(std::string_view name, std::string_view text) {
  Number number{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end || text[0] == '-') {
    throw std::runtime_error("bad value for " + std::string(name) + ": " + std::string(text));
  }
  return number;
}

void write_header(char type, uint64_t length, Output& output) {
  std::array<char, 24> header = {type};
  char* end = std::to_chars(&header[1], &header[21], length).ptr;
  *end++ = '\r';
  *end++ = '\n';
  output.copy({header.data(), end});
}

}  // namespace

void Settings::set(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  const std::string_view name = assignment.substr(0, equals);
  const std::string_view text = equals == assignment.npos ? "" : assignment.substr(equals + 1);
  const auto whole = [&](std::string_view own_name, auto& member) {
    if (name == own_name) member = parse_number<uint64_t>(name, text);
    return name == own_name;
  };
  const auto real = [&](std::string_view own_name, double& member) {
    if (name == own_name) member = parse_number<double>(name, text);
    return name == own_name;
  };
  if (name == "host") {
    host = text;
  } else if (name == "prefix") {
    prefix = text;
  } else if (name == "command") {
    command = text;
  } else if (name == "port") {
    ports.push_back(parse_number<uint16_t>(name, text));
  } else if (!(whole("clients", clients) || whole("pipeline", pipeline) || real("rate", rate) ||
               whole("requests", requests) || real("seconds", seconds) ||
               whole("key_bytes", key_bytes) || whole("keys", keys) ||
               whole("sequential", sequential) || real("zipf", zipf) || real("reads", reads) ||
               whole("fill_misses", fill_misses) || whole("value_bytes", value_bytes) ||
               real("sigma", sigma) || whole("ttl_seconds", ttl_seconds) ||
               whole("fields", fields) || whole("extend_hits", extend_hits) ||
               whole("json", json) || whole("until_interrupted", until_interrupted) ||
               whole("wait", wait) || whole("seed", seed))) {
    throw std::runtime_error("unknown setting: " + std::string(name));
  }
}

void write_bulk(std::string_view bytes, Output& output) {
  write_header('$', bytes.size(), output);
  output.borrow(bytes);
  output.copy("\r\n");
}

Workload::Workload(const Settings& settings) : settings_(settings), random_state_(settings.seed) {
  if (settings.ports.empty()) throw std::runtime_error("no port was given");
  if (settings.clients == 0 || settings.pipeline == 0 || settings.keys == 0) {
    throw std::runtime_error("clients, pipeline and keys must be at least 1");
  }
  if (settings.keys >= kScatteringPrime ||
      settings.prefix.size() + std::to_string(settings.keys - 1).size() > settings.key_bytes) {
    throw std::runtime_error("there are too many keys for key_bytes");
  }
  if (settings.extend_hits && settings.ttl_seconds == 0) {
    throw std::runtime_error("extend_hits needs ttl_seconds");
  }
  key_ = std::string("$").append(std::to_string(settings.key_bytes)) + "\r\n" + settings.prefix;
  key_.append(settings.key_bytes - settings.prefix.size(), '0').append("\r\n");

  for (uint64_t i = 0; i < settings.fields; ++i)
    field_names_.push_back("field:" + std::to_string(i));
  for (std::string_view rest = settings.command; !rest.empty();) {
    const std::string_view text = rest.substr(0, rest.find(' '));
    command_.push_back(parse_word(text));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
  }
  if (settings.zipf > 0) {
    cumulative_weights_.resize(settings.keys);
    double sum = 0;
    double rank = 0;
    for (double& weight : cumulative_weights_) weight = sum += std::pow(++rank, -settings.zipf);
  }
  if (settings.reads < 1 || settings.fill_misses || !command_.empty()) {
    values_.resize(settings.value_bytes * (settings.sigma > 0 ? kLargestToMedian : 1));
    // Letters, because servers store a value that looks like a number in another form.
    for (char& byte : values_) byte = static_cast<char>('a' + (random() & 15));
    if (settings.json) {
      const size_t longest = std::exchange(values_, "").size();
      while (values_.size() < kJsonStarts + longest) values_ += json_record();
    }
  }
}

uint64_t Workload::next_key() {
  if (settings_.sequential) return position_++ % settings_.keys;
  if (cumulative_weights_.empty()) return random() % settings_.keys;
  const auto found = std::lower_bound(cumulative_weights_.begin(), cumulative_weights_.end(),
                                      uniform() * cumulative_weights_.back());
  const auto rank = static_cast<uint64_t>(found - cumulative_weights_.begin());
  return rank * kScatteringPrime % settings_.keys;
}

void Workload::write_get(uint64_t key, Output& output) {
  begin_command(settings_.fields > 0 ? "HMGET" : "GET", key, fields_read(), output);
  for (uint64_t i = 0; i < settings_.fields; i += 2) write_bulk(field_names_[i], output);
}

void Workload::write_expire(uint64_t key, Output& output) {
  begin_command("EXPIRE", key, 1, output);
  write_bulk(std::to_string(settings_.ttl_seconds), output);
}

uint64_t Workload::write_set(uint64_t key, Output& output) {
  const uint64_t ttl = settings_.ttl_seconds;
  const std::string_view value = next_value();
  if (settings_.fields > 0) {
    begin_command("HSET", key, 2 * settings_.fields, output);
    for (const std::string& name : field_names_) {
      write_bulk(name, output);
      write_bulk(value, output);
    }
    return settings_.key_bytes + settings_.fields * value.size();
  }
  begin_command("SET", key, ttl > 0 ? 3 : 1, output);
  write_bulk(value, output);
  if (ttl > 0) {
    output.copy("$2\r\nEX\r\n");
    write_bulk(std::to_string(ttl - random() % (ttl / 2 + 1)), output);
  }
  return settings_.key_bytes + value.size();
}

void Workload::write_command(uint64_t key, Output& output) {
  write_header('*', command_.size(), output);
  for (const Word& word : command_) {
    if (word.kind == Word::Kind::kText) {
      write_bulk(word.text, output);
    } else if (word.kind == Word::Kind::kKey) {
      write_key(key, output);
    } else if (word.kind == Word::Kind::kValue) {
      write_bulk(next_value(), output);
    } else {
      const double number = word.low + uniform() * (word.high - word.low);
      // Short enough to be copied.
      write_bulk(word.kind == Word::Kind::kWhole ? std::to_string(std::llround(number))
                                                 : std::to_string(number),
                 output);
    }
  }
}

Workload::Word Workload::parse_word(std::string_view text) {
  if (!text.starts_with('<')) return {.text = text};
  if (text == "<key>") return {.kind = Word::Kind::kKey};
  if (text == "<value>") return {.kind = Word::Kind::kValue};
  const size_t dots = text.find("..");
  if (dots == text.npos || !text.ends_with('>')) {
    throw std::runtime_error("bad word in command: " + std::string(text));
  }
  const std::string_view low = text.substr(1, dots - 1);
  return {.kind = low.find('.') == low.npos ? Word::Kind::kWhole : Word::Kind::kReal,
          .low = parse_number<double>("command", low),
          .high = parse_number<double>("command", text.substr(dots + 2, text.size() - dots - 3))};
}

// SplitMix64.
uint64_t Workload::random() {
  uint64_t bits = random_state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

double Workload::uniform() { return static_cast<double>(random() >> 11) * 0x1p-53; }

std::string Workload::json_record() {
  constexpr std::array kStates = {"active", "pending", "closed"};
  std::string record = R"({"id":)" + std::to_string(random() % 100'000'000) + R"(,"token":")";
  for (int i = 0; i < 16; ++i) record += static_cast<char>('a' + random() % 26);
  return record + R"(","state":")" + kStates[random() % kStates.size()] + R"("},)";
}

std::string_view Workload::next_value() {
  const std::string_view rest =
      std::string_view(values_).substr(settings_.json ? random() % kJsonStarts : 0);
  if (settings_.sigma == 0) return rest.substr(0, settings_.value_bytes);
  // Box-Muller.
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  const double normal = radius * std::cos(2 * std::numbers::pi * uniform());
  const double bytes =
      static_cast<double>(settings_.value_bytes) * std::exp(settings_.sigma * normal);
  const auto longest = static_cast<double>(settings_.value_bytes * kLargestToMedian);
  return rest.substr(0, static_cast<size_t>(std::min(std::ceil(bytes), longest)));
}

void Workload::begin_command(std::string_view name, uint64_t key, uint64_t further_words,
                             Output& output) {
  write_header('*', 2 + further_words, output);
  write_bulk(name, output);
  write_key(key, output);
}

void Workload::write_key(uint64_t key, Output& output) {
  const size_t end = key_.size() - 2;
  const size_t digits = settings_.key_bytes - settings_.prefix.size();
  for (size_t i = 1; i <= digits; ++i, key /= 10) key_[end - i] = static_cast<char>('0' + key % 10);
  output.copy(key_);
}

}  // namespace stele::bench
