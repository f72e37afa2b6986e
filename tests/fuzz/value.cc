// Reads any bytes as a value of RDB, with no footer to get right. Whatever that makes must be
// written as bytes that make the same again.
#include <algorithm>
#include <bit>
#include <string>
#include <vector>

#include "server/codec/read_value.h"
#include "server/codec/write_value.h"
#include "server/types/hash.h"
#include "server/types/list.h"
#include "server/types/set.h"
#include "server/types/sorted_set.h"
#include "server/types/stream.h"
#include "tests/fuzz/fuzzing.h"

namespace stele::server {
namespace {

using fuzzing::require;
using Lines = std::vector<std::string>;

constexpr rdb::Limits kLimits = {.string_bytes = 20'000, .value_bytes = 100'000};

std::string text_of(StreamId id) {
  return std::to_string(id.ms) + '-' + std::to_string(id.sequence);
}

void describe(const Stream& stream, Lines& lines) {
  lines = {text_of(stream.last_id), text_of(stream.max_deleted_id),
           std::to_string(stream.entries_added), std::to_string(stream.blocks().size())};
  for (Stream::Cursor entry = stream.first_from({}); entry; entry.next()) {
    require(entry->id() <= stream.last_id && stream.find(entry->id()), "an entry can be found");
    lines.push_back(text_of(entry->id()));
    entry->for_each_text([&](std::string_view text) { lines.emplace_back(text); });
  }
  for (const auto& [name, group] : stream.groups()) {
    lines.insert(lines.end(), {std::string(name), text_of(group.last_delivered_id),
                               std::to_string(group.entries_read)});
    size_t held = 0;
    for (const auto& [consumer_name, consumer] : group.consumers()) {
      lines.insert(lines.end(), {std::string(consumer_name), std::to_string(consumer.seen_at_ms)});
      held += consumer.pending().size();
    }
    require(held == group.pending().size(), "each pending entry has one consumer");
    group.pending().walk({}, [&](const PendingEntry& entry) {
      lines.insert(lines.end(),
                   {text_of(entry.id), std::string(entry.consumer->name()),
                    std::to_string(entry.delivered_at_ms), std::to_string(entry.deliveries)});
      return true;
    });
  }
}

Lines describe(const rdb::Value& value) {
  Lines lines;
  const Object* object = value.object.get();
  switch (value.type) {
    case Type::kString:
      return {std::string(value.text)};
    case Type::kList:
      static_cast<const List*>(object)->walk(List::End::kHead, 0, [&](std::string_view element) {
        lines.emplace_back(element);
        return true;
      });
      break;
    case Type::kSet:
      scan_all(*static_cast<const Set*>(object),
               [&](std::string_view member) { lines.emplace_back(member); });
      break;
    case Type::kHash:
      scan_all(*static_cast<const Hash*>(object), [&](Field field) {
        lines.push_back(std::to_string(field.name.size()) + ' ');
        lines.back().append(field.name).append(field.value);
      });
      break;
    case Type::kSortedSet:
      scan_all(*static_cast<const SortedSet*>(object), [&](Scored member) {
        lines.push_back(std::to_string(std::bit_cast<uint64_t>(member.score)) + ' ');
        lines.back().append(member.name);
      });
      break;
    case Type::kStream:
      describe(*static_cast<const Stream*>(object), lines);
      break;
  }
  require(!lines.empty(), "no collection is empty");
  if (object->encoding() == "hashtable" || object->encoding() == "skiplist") {
    std::sort(lines.begin(), lines.end());
  }
  lines.emplace_back(object->encoding());
  return lines;
}

rdb::Value read_form_and_value(rdb::Decoder& input, std::string& scratch) {
  const rdb::Form form{input.byte()};
  return rdb::read_value(form, input, scratch);
}

void check(std::string_view bytes) {
  std::string scratch;
  rdb::Value value{};
  try {
    rdb::Decoder input(bytes, kLimits);
    value = read_form_and_value(input, scratch);
  } catch (const rdb::DecodeError&) {
    return;
  }

  std::string written;
  rdb::Encoder output(written);
  if (value.type == Type::kString) {
    require(value.text.size() <= kLimits.string_bytes, "a string is within its limit");
    output.byte(static_cast<uint8_t>(rdb::Form::kString));
    output.string(value.text);
  } else {
    require(value.object->memory_bytes() <= kLimits.value_bytes, "a value is within its limit");
    output.byte(static_cast<uint8_t>(rdb::form_of(value.type, *value.object)));
    rdb::write_value(value.type, *value.object, output).finish();
  }

  std::string second_scratch;
  rdb::Decoder input(written, {.string_bytes = kLimits.string_bytes});
  const rdb::Value second = read_form_and_value(input, second_scratch);
  require(input.done(), "all that was written is read");
  require(second.type == value.type && describe(second) == describe(value), "it is the same value");
}

}  // namespace
}  // namespace stele::server

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stele::server::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
