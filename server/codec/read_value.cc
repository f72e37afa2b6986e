#include "server/codec/read_value.h"

#include <cmath>
#include <cstdlib>
#include <limits>

#include "server/codec/containers.h"
#include "server/codec/listpack.h"
#include "server/codec/streams.h"
#include "server/types/hash.h"
#include "server/types/list.h"
#include "server/types/set.h"
#include "server/types/sorted_set.h"

namespace stele::server::rdb {
namespace {

constexpr const char* kFieldTtlReason = "a field of the hash has a time to live";

double parse_stored_score(std::string_view text) {
  constexpr size_t kMaxScoreBytes = 255;
  require(!text.empty() && text.size() <= kMaxScoreBytes, "a score is not a number");
  const std::string terminated(text);
  char* end = nullptr;
  const double score = std::strtod(terminated.c_str(), &end);
  require(end == terminated.c_str() + terminated.size(), "a score is not a number");
  return score;
}

// A byte of length and then digits, but the three highest lengths are scores themselves.
double read_text_score(Decoder& input) {
  switch (const uint8_t bytes = input.byte()) {
    case 253:
      return std::numeric_limits<double>::quiet_NaN();
    case 254:
      return std::numeric_limits<double>::infinity();
    case 255:
      return -std::numeric_limits<double>::infinity();
    default:
      return parse_stored_score(input.raw(bytes));
  }
}

// Builds one collection, checking each addition against the value's rules and the limits.
template <typename T>
class Builder {
 public:
  explicit Builder(Decoder& input) : input_(input) {}

  // From a count, and so many elements, members or fields.
  Builder& add_listed(Form form) {
    std::string value_scratch;
    for (uint64_t left = input_.length(); left > 0; --left) {
      const std::string_view text = input_.string(scratch_);
      if constexpr (T::kType == Type::kHash) {
        add(text, input_.string(value_scratch));
      } else if constexpr (T::kType == Type::kSortedSet) {
        add(text,
            form == Form::kSortedSet ? input_.little_endian<double>() : read_text_score(input_));
      } else {
        add(text);
      }
    }
    return *this;
  }

  // From one container.
  template <typename Reader>
  Builder& add_packed() {
    for (Reader reader(input_.container(scratch_)); !reader.done();) {
      Element first = reader.next();
      if constexpr (T::kType == Type::kHash) {
        add(admitted(first.text()), admitted(reader.next().text()));
      } else if constexpr (T::kType == Type::kSortedSet) {
        Element score = reader.next();
        add(admitted(first.text()), score.integer() ? static_cast<double>(*score.integer())
                                                    : parse_stored_score(score.text()));
      } else {
        add(admitted(first.text()));
      }
    }
    return *this;
  }

  // From a listpack in which each field is followed by when it expires, or by zero.
  Builder& add_packed_with_ttls() {
    input_.raw(sizeof(int64_t));  // the soonest
    for (ListpackReader reader(input_.container(scratch_)); !reader.done();) {
      Element name = reader.next();
      add(admitted(name.text()), admitted(reader.next().text()));
      require_support(reader.next().integer() == 0, kFieldTtlReason);
    }
    return *this;
  }

  // From a count, and so many nodes of a list. Some may be empty.
  Builder& add_nodes(Form form) {
    for (uint64_t left = input_.length(); left > 0; --left) {
      if (form == Form::kListOfZiplists) {
        add_packed<ZiplistReader>();
      } else if (const uint64_t kind = input_.length(); kind == kPackedNode) {
        add_packed<ListpackReader>();
      } else {
        require(kind == kPlainNode, "a list has an unknown kind of node");
        const std::string_view element = input_.string(scratch_);
        require(!element.empty(), "a list has an empty plain node");
        add(element);
      }
    }
    return *this;
  }

  Value finish() {
    require(!value_->empty(), "a collection is empty");
    if constexpr (T::kType == Type::kSortedSet) value_->become_small_if_it_fits();
    return {T::kType, std::move(value_)};
  }

 private:
  std::string_view admitted(std::string_view text) const {
    input_.admit_string(text.size());
    return text;
  }

  template <typename... Parts>
  void add(Parts... parts) {
    require(insert(*value_, parts...), "a member or field is there twice");
    input_.admit_value(value_->memory_bytes());
  }

  // Each says whether the collection grew.
  static bool insert(List& list, std::string_view element) {
    list.push(List::End::kTail, element);
    return true;
  }
  static bool insert(Set& set, std::string_view member) { return set.insert(member); }
  static bool insert(Hash& hash, std::string_view name, std::string_view value) {
    return hash.set(name, value);
  }
  static bool insert(SortedSet& set, std::string_view name, double score) {
    require(!std::isnan(score), "a score is not a number");
    const size_t size = set.size();
    set.set({name, score});
    return set.size() > size;
  }

  // A sorted set begins large, or it would lose the sign of a zero among its first members.
  static std::unique_ptr<T> make_empty() {
    if constexpr (T::kType == Type::kSortedSet) return std::make_unique<T>(/*small=*/false);
    return std::make_unique<T>();
  }

  Decoder& input_;
  std::string scratch_;
  std::unique_ptr<T> value_ = make_empty();
};

}  // namespace

Value read_value(Form form, Decoder& input, std::string& scratch) {
  switch (form) {
    case Form::kString:
      return {Type::kString, nullptr, input.string(scratch)};

    case Form::kList:
      return Builder<List>(input).add_listed(form).finish();
    case Form::kListZiplist:
      return Builder<List>(input).add_packed<ZiplistReader>().finish();
    case Form::kListOfZiplists:
    case Form::kListOfListpacks:
      return Builder<List>(input).add_nodes(form).finish();

    case Form::kSet:
      return Builder<Set>(input).add_listed(form).finish();
    case Form::kSetIntset:
      return Builder<Set>(input).add_packed<IntsetReader>().finish();
    case Form::kSetListpack:
      return Builder<Set>(input).add_packed<ListpackReader>().finish();

    case Form::kHash:
      return Builder<Hash>(input).add_listed(form).finish();
    case Form::kHashZipmap:
      return Builder<Hash>(input).add_packed<ZipmapReader>().finish();
    case Form::kHashZiplist:
      return Builder<Hash>(input).add_packed<ZiplistReader>().finish();
    case Form::kHashListpack:
      return Builder<Hash>(input).add_packed<ListpackReader>().finish();
    case Form::kHashListpackWithTtls:
      return Builder<Hash>(input).add_packed_with_ttls().finish();

    case Form::kSortedSet:
    case Form::kSortedSetWithTextScores:
      return Builder<SortedSet>(input).add_listed(form).finish();
    case Form::kSortedSetZiplist:
      return Builder<SortedSet>(input).add_packed<ZiplistReader>().finish();
    case Form::kSortedSetListpack:
      return Builder<SortedSet>(input).add_packed<ListpackReader>().finish();

    case Form::kStream1:
    case Form::kStream2:
    case Form::kStream3:
    case Form::kStream4:
    case Form::kStream5:
      return {Type::kStream, read_stream(form, input)};
  }
  const auto number = static_cast<uint8_t>(form);
  require_support(number != 6 && number != 7, "the value is of a module's type");
  // Valkey has the first of these, and Redis all three.
  require_support(number < 22 || number > 24, kFieldTtlReason);
  require_support(number != 28, "the value is an array");
  throw DecodeError(DecodeError::Kind::kMalformed, "unknown form of value");
}

}  // namespace stele::server::rdb
