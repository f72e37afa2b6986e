#include "server/codec/write_value.h"

#include <algorithm>
#include <cassert>
#include <charconv>
#include <cmath>
#include <utility>
#include <vector>

#include "common/resp/text.h"
#include "server/codec/listpack.h"
#include "server/codec/streams.h"
#include "server/records/string_value.h"
#include "server/types/hash.h"
#include "server/types/list.h"
#include "server/types/set.h"
#include "server/types/sorted_set.h"

namespace stele::server::rdb {
namespace {

constexpr size_t kElementsPerStep = 16;

// Says where Redis would begin each node of a list that was filled from the tail.
class NodeCutter {
 public:
  // An element of this size has a node of its own, with no listpack.
  static constexpr size_t kPlainBytes = size_t{1} << 30;

  bool begins_node(std::string_view element) {
    const bool begins = bytes_ + element.size() + kAssumedOverhead > kNodeBytes;
    if (begins) bytes_ = ListpackWriter::kEmptyBytes;
    bytes_ += ListpackWriter::footprint_of(element);
    return begins;
  }

 private:
  static constexpr size_t kNodeBytes = 8192;
  static constexpr size_t kAssumedOverhead = 8;

  size_t bytes_ = kNodeBytes;
};

Steps write_list_nodes(const List& list, Encoder output) {
  std::vector<size_t> node_sizes;
  NodeCutter cutter;
  List::Reader counted(list);
  for (size_t left = list.size(); left > 0; --left) {
    if (cutter.begins_node(counted.next())) node_sizes.push_back(0);
    ++node_sizes.back();
    if (left % kElementsPerStep == 0) co_yield {};
  }

  output.length(node_sizes.size());
  List::Reader elements(list);
  ListpackWriter node;
  for (const size_t size : node_sizes) {
    const std::string_view first = elements.next();
    const bool plain = first.size() >= NodeCutter::kPlainBytes;
    if (!plain) node.add(first);
    for (size_t i = 1; i < size; ++i) node.add(elements.next());
    output.length(plain ? kPlainNode : kPackedNode);
    output.string(plain ? first : node.finish());
    node.clear();
    co_yield {};
  }
}

void write_intset(const Set& set, Encoder output) {
  std::vector<int64_t> integers;
  uint32_t width = sizeof(int16_t);
  scan_all(set, [&](std::string_view member) {
    const int64_t integer = integers.emplace_back(*resp::parse_integer(member));
    if (!std::in_range<int16_t>(integer)) {
      width = std::max(width, std::in_range<int32_t>(integer) ? 4U : 8U);
    }
  });
  assert(std::is_sorted(integers.begin(), integers.end()));
  std::string bytes;
  Encoder intset(bytes);
  intset.little_endian(width);
  intset.little_endian(static_cast<uint32_t>(integers.size()));
  for (const int64_t integer : integers) intset.signed_integer(integer, width);
  output.string(bytes);
}

Steps write_set_members(const Set& set, Encoder output) {
  if (form_of(Type::kSet, set) == Form::kSetIntset) co_return write_intset(set, output);
  output.length(set.size());
  const auto write = [&](std::string_view member) { output.string(member); };
  for (uint64_t cursor = 0; (cursor = set.scan(cursor, write)) != 0;) co_yield {};
}

// These two take a Hash or a HashView.
Form form_of_hash(const auto& hash) {
  return hash.encoding() == "listpack" ? Form::kHashListpack : Form::kHash;
}

Steps write_hash_fields(const auto& hash, Encoder output) {
  if (form_of_hash(hash) == Form::kHashListpack) {
    ListpackWriter listpack;
    scan_all(hash, [&](Field field) {
      listpack.add(field.name);
      listpack.add(field.value);
    });
    co_return output.string(listpack.finish());
  }
  output.length(hash.size());
  const auto write = [&](Field field) {
    output.string(field.name);
    output.string(field.value);
  };
  for (uint64_t cursor = 0; (cursor = hash.scan(cursor, write)) != 0;) co_yield {};
}

void add_packed_score(double score, ListpackWriter& listpack) {
  if (std::abs(score) <= 0x1p62 && score == std::trunc(score)) {
    return listpack.add(static_cast<int64_t>(score));
  }
  char digits[32];
  const char* end =
      std::to_chars(digits, std::end(digits), score, std::chars_format::general, 17).ptr;
  listpack.add(std::string_view(digits, end));
}

Steps write_scored_members(const SortedSet& set, Encoder output) {
  if (set.small()) {
    ListpackWriter listpack;
    set.order().visit({0, set.size()}, false, [&](Scored member) {
      listpack.add(member.name);
      add_packed_score(member.score, listpack);
    });
    co_return output.string(listpack.finish());
  }
  output.length(set.size());
  // From the highest down, so that Redis adds each at the head of its skip list.
  for (size_t written = 0; written < set.size(); written += kElementsPerStep) {
    const Ranks ranks{written, std::min(kElementsPerStep, set.size() - written)};
    set.order().visit(ranks, true, [&](Scored member) {
      output.string(member.name);
      output.little_endian(member.score);
    });
    co_yield {};
  }
}

}  // namespace

Form form_of(const Entry& entry) {
  if (entry.type() == Type::kString) return Form::kString;
  if (entry.type() == Type::kHash) return form_of_hash(HashView(&entry));
  return form_of(entry.type(), *entry.object());
}

void write_value(const Entry& entry, Arena& arena, Encoder output) {
  if (entry.type() == Type::kString) {
    std::string scratch;
    return output.string(StringValue(entry, arena).flat(scratch));
  }
  if (entry.type() == Type::kHash) return write_hash_fields(HashView(&entry), output).finish();
  write_value(entry.type(), *entry.object(), output).finish();
}

Form form_of(Type type, const Object& collection) {
  switch (type) {
    case Type::kHash:
      return form_of_hash(collection);
    case Type::kList:
      return Form::kListOfListpacks;
    case Type::kSet:
      return collection.encoding() == "intset" ? Form::kSetIntset : Form::kSet;
    case Type::kSortedSet:
      return static_cast<const SortedSet&>(collection).small() ? Form::kSortedSetListpack
                                                               : Form::kSortedSet;
    case Type::kStream:
      return Form::kStream2;
    case Type::kString:
      break;
  }
  assert(false);
  return Form::kString;
}

Steps write_value(Type type, const Object& collection, Encoder output) {
  switch (type) {
    case Type::kHash:
      return write_hash_fields(static_cast<const Hash&>(collection), output);
    case Type::kList:
      return write_list_nodes(static_cast<const List&>(collection), output);
    case Type::kSet:
      return write_set_members(static_cast<const Set&>(collection), output);
    case Type::kSortedSet:
      return write_scored_members(static_cast<const SortedSet&>(collection), output);
    default:
      assert(type == Type::kStream);
      return write_stream(static_cast<const Stream&>(collection), output);
  }
}

}  // namespace stele::server::rdb
