#include "server/log/changes.h"

#include <cstring>

#include "server/codec/write_value.h"

namespace stele::server {

Change Change::read(rdb::Decoder& input) {
  const auto kind = static_cast<Kind>(input.byte());
  const int db = input.byte();
  rdb::require(db < protocol::kDatabases, "there is no such database");
  const std::string_view name = input.raw(input.length());
  return {kind, {db, name}, input.raw(input.little_endian<uint64_t>())};
}

void ChangeWriter::put(int db, const Entry& entry) {
  constexpr int kStepsPerProgress = 1024;
  const size_t body = begin(Change::Kind::kPut, {db, entry.key()});
  output_.little_endian(entry.expires_at_ms());
  output_.byte(static_cast<uint8_t>(rdb::form_of(entry)));
  if (entry.type() == Type::kString) {
    const StringValue value = store_.string(entry);
    output_.length(value.size());
    value.for_each_piece(0, SIZE_MAX,
                         [this](std::string_view piece, Shared*) { output_.raw(piece); });
  } else if (entry.object() == nullptr) {
    rdb::write_value(entry, store_.records().arena(), output_);
  } else {
    const rdb::Steps steps = rdb::write_value(entry.type(), *entry.object(), output_);
    for (int count = 1; steps.step(); ++count) {
      if (count % kStepsPerProgress != 0) continue;
      buffer_.compressible.clear();
      on_progress_();
    }
  }
  buffer_.compressible.clear();
  end(body);
}

void ChangeWriter::edit(Key key, resp::Args command) {
  const size_t body = begin(Change::Kind::kEdit, key);
  output_.little_endian(store_.now_ms());
  for (const std::string_view word : command) text(word);
  end(body);
}

void ChangeWriter::set_expiry(Key key, int64_t at_ms) {
  const size_t body = begin(Change::Kind::kExpiry, key);
  output_.little_endian(at_ms);
  end(body);
}

void ChangeWriter::swap(int a, int b) {
  const size_t body = begin(Change::Kind::kSwap, {a});
  output_.byte(static_cast<uint8_t>(b));
  end(body);
}

void ChangeWriter::functions(const LibrarySet& libraries) {
  const size_t body = begin(Change::Kind::kFunctions, {});
  for (const auto& [name, library] : libraries.by_name()) text(library->code());
  end(body);
}

void ChangeWriter::users(const Access& access) {
  const size_t body = begin(Change::Kind::kUsers, {});
  output_.byte(access.as_started() ? 1 : 0);
  for (const acl::UserRef& user : access.users().all()) {
    output_.little_endian(user->serial);
    text(user->describe(acl::Wording::kExact));
  }
  end(body);
}

void ChangeWriter::settings(const ShardSettings& settings) {
  const size_t body = begin(Change::Kind::kSettings, {});
  for (const auto& [name, value] : settings.values()) {
    text(name);
    text(value);
  }
  end(body);
}

size_t ChangeWriter::begin(Change::Kind kind, Key key) {
  output_.byte(static_cast<uint8_t>(kind));
  output_.byte(static_cast<uint8_t>(key.db));
  text(key.name);
  output_.little_endian(uint64_t{0});
  return buffer_.bytes.size();
}

void ChangeWriter::end(size_t body) {
  const uint64_t bytes = buffer_.bytes.size() - body;
  std::memcpy(&buffer_.bytes[body - sizeof bytes], &bytes, sizeof bytes);
}

void ChangeWriter::text(std::string_view bytes) {
  output_.length(bytes.size());
  output_.raw(bytes);
}

}  // namespace stele::server
