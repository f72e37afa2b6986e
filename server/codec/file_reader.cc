#include "server/codec/file_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "common/protocol/databases.h"
#include "common/protocol/snapshot_transfer.h"
#include "server/codec/read_value.h"

namespace stele::server::rdb {
namespace {

constexpr uint64_t kFirstVersionWithChecksum = 5;

// A module's id is the nine letters of its type's name, of six bits each, and ten bits of version.
std::string name_of_module(uint64_t id) {
  constexpr std::string_view kLetters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
  std::string name;
  for (int shift = 58; shift >= 10; shift -= 6) name += kLetters[(id >> shift) & 63];
  return name;
}

// Each of its values is announced, so that those without the module can find the end.
void skip_module_values(Decoder& input, std::string& scratch) {
  enum Kind : uint8_t { kLast, kSigned, kUnsigned, kFloat, kDouble, kString };
  for (uint64_t kind = 0; (kind = input.length()) != kLast;) {
    require(kind <= kString, "a module's data is malformed");
    if (kind <= kUnsigned) input.length();
    if (kind == kFloat || kind == kDouble) input.raw(kind == kFloat ? 4 : 8);
    if (kind == kString) input.string(scratch);
  }
}

}  // namespace

Contents::Range Contents::add_text(std::string_view bytes) {
  text += bytes;
  return {text.size() - bytes.size(), bytes.size()};
}

void FileReader::feed(std::string_view bytes, Contents& contents) {
  held_ += bytes;
  if (held_.size() < wanted_bytes_) return;
  held_.erase(0, parse(held_, contents, /*last=*/false));
  wanted_bytes_ = 2 * held_.size();
  if (held_.capacity() > 4 * (wanted_bytes_ + bytes.size())) held_.shrink_to_fit();
}

void FileReader::finish(Contents& contents) { parse(held_, contents, /*last=*/true); }

size_t FileReader::parse(std::string_view bytes, Contents& contents, bool last) {
  Decoder input(bytes, limits_);
  size_t used = 0;
  try {
    for (; stage_ != Stage::kEnded; used = bytes.size() - input.rest().size()) {
      if (stage_ == Stage::kStart) {
        read_start(input);
      } else if (input.rest().starts_with(static_cast<char>(opcode::kEnd))) {
        read_end(input, bytes.substr(0, used + 1));
      } else {
        read_item(input, contents);
      }
    }
    trailing_bytes_ += bytes.size() - used;
    return bytes.size();
  } catch (const DecodeError& error) {
    if (last || error.kind() != DecodeError::Kind::kTruncated) fail(error, offset_ + used);
  }
  header_.name = {};
  offset_ += used;
  checksum_ = protocol::crc64(bytes.substr(0, used), checksum_);
  return used;
}

void FileReader::read_start(Decoder& input) {
  const std::string_view start = input.raw(9);
  const std::string_view digits = start.substr(start.starts_with("VALKEY") ? 6 : 5);
  if ((!start.starts_with("REDIS") && !start.starts_with("VALKEY")) ||
      std::from_chars(digits.begin(), digits.end(), version_).ptr != digits.end()) {
    throw FileError("it is not an RDB file");
  }
  if (!is_readable(version_)) {
    throw FileError(
        fmt::format("it is of RDB version {}, and Stele reads up to {}, and Valkey's {}", version_,
                    kNewestRedisVersion, kValkeyVersion));
  }
  stage_ = Stage::kBody;
}

void FileReader::read_item(Decoder& input, Contents& contents) {
  switch (const uint8_t first = input.byte()) {
    case opcode::kExpiryMs:
      // All times before 1970 have passed alike, and one of them would mean "never".
      header_.expires_at_ms = std::max<int64_t>(input.little_endian<int64_t>(), 0);
      return;
    case opcode::kExpirySeconds:
      header_.expires_at_ms = int64_t{1000} * std::max(input.little_endian<int32_t>(), 0);
      return;
    case opcode::kIdleSeconds:
      header_.idle_seconds = input.length();
      return;
    case opcode::kFrequency:
      header_.frequency = input.byte();
      return;
    case opcode::kDatabase: {
      const uint64_t db = input.length();
      require_support(db < protocol::kDatabases, "it uses more than 16 databases");
      db_ = static_cast<int>(db);
      return;
    }
    case opcode::kSlotSizes:
      input.length();
      [[fallthrough]];
    case opcode::kDatabaseSizes:
      input.length();
      input.length();
      return;
    case opcode::kProperty: {
      const std::string_view name = input.string(name_scratch_);
      contents.properties.emplace_back(name, input.string(scratch_));
      return;
    }
    case opcode::kFunctionLibrary:
      contents.libraries.emplace_back(input.string(scratch_));
      return;
    case opcode::kModuleState: {
      const uint64_t id = input.length();
      skip_module_values(input, scratch_);
      contents.modules.push_back(name_of_module(id));
      return;
    }
    default:
      require_support(first != opcode::kEarlyFunctionLibrary,
                      "it has functions in the form of Redis 7.0's release candidates");
      require_support(first != 243, version_ == kValkeyVersion
                                        ? "it was saved while slots were being imported"
                                        : "a module has attached data to a key");
      read_key(Form{first}, input, contents);
  }
}

void FileReader::read_key(Form form, Decoder& input, Contents& contents) {
  header_.name = input.string(name_scratch_);
  Value value = read_value(form, input, scratch_);
  const Contents::Range name = contents.add_text(std::exchange(header_.name, {}));
  contents.keys.push_back({db_, name, std::exchange(header_, {}), value.type,
                           contents.add_text(value.text), std::move(value.object)});
}

void FileReader::read_end(Decoder& input, std::string_view unsummed) {
  input.byte();
  // Zero is what Redis writes under `rdbchecksum no`.
  const auto stated = version_ >= kFirstVersionWithChecksum ? input.little_endian<uint64_t>() : 0;
  if (stated != 0 && stated != protocol::crc64(unsummed, checksum_)) {
    throw FileError("it is damaged: its checksum is wrong");
  }
  stage_ = Stage::kEnded;
}

void FileReader::fail(const DecodeError& error, uint64_t offset) const {
  std::string place = fmt::format("at byte {}", offset);
  if (header_.name.data() != nullptr) {
    place += fmt::format(", in key '{}' of database {}", header_.name.substr(0, 128), db_);
  }
  switch (error.kind()) {
    case DecodeError::Kind::kTruncated:
      throw FileError(
          fmt::format("it is truncated or damaged: the end comes too soon ({})", place));
    case DecodeError::Kind::kMalformed:
      throw FileError(fmt::format("it is damaged: {} ({})", error.what(), place));
    case DecodeError::Kind::kUnsupported:
      throw FileError(fmt::format("it holds what Stele cannot: {} ({})", error.what(), place));
    case DecodeError::Kind::kLongString:
      throw FileError(
          fmt::format("a string is longer than {} bytes ({})", limits_.string_bytes, place));
    default:
      throw FileError(fmt::format("a value is larger than maxmemory ({})", place));
  }
}

}  // namespace stele::server::rdb
