#include <algorithm>
#include <string>
#include <vector>

#include "common/resp/text.h"
#include "server/codec/listpack.h"
#include "server/codec/streams.h"

namespace stele::server::rdb {
namespace {

StreamId read_id_numbers(Decoder& input) { return {input.length(), input.length()}; }
StreamId read_id_bytes(Decoder& input) { return {input.big_endian(8), input.big_endian(8)}; }

int64_t read_stream_time(Decoder& input) {
  const auto unix_ms = input.little_endian<int64_t>();
  require(unix_ms >= 0, "a stream has a time before 1970");
  return unix_ms;
}

// Gives the live entries of one node.
class StreamNodeReader {
 public:
  StreamNodeReader(StreamId id, std::string_view listpack, const Decoder& limits)
      : id_(id),
        node_(listpack),
        limits_(limits),
        bytes_left_(limits.bounds_node_expansion() ? kMaxNodeExpansion * listpack.size()
                                                   : UINT64_MAX),
        live_left_(count()),
        deleted_left_(count()) {
    read_elements(count(), names_);
    require(number() == 0, "a stream's node has a bad header");
  }

  // False at the end. The fields are valid until the next call.
  bool next(StreamId& id, std::vector<std::string_view>& fields) {
    while (!node_.done()) {
      const int64_t flags = number();
      const bool shares_names = (flags & kEntrySharesNames) != 0;
      const bool deleted = (flags & kEntryDeleted) != 0;
      id.ms = id_.ms + static_cast<uint64_t>(number());
      id.sequence = id_.sequence + static_cast<uint64_t>(number());
      const uint64_t field_count = shares_names ? names_.size() : count();
      read_elements(shares_names ? field_count : 2 * field_count, texts_);
      require(field_count > 0 && number() == elements_of_entry(field_count, shares_names),
              "a stream's entry misstates its size");
      require((deleted ? deleted_left_ : live_left_)-- > 0, kMiscounted);
      if (deleted) continue;
      gather(shares_names, fields);
      return true;
    }
    require(live_left_ == 0 && deleted_left_ == 0, kMiscounted);
    return false;
  }

 private:
  static constexpr const char* kMiscounted = "a stream's node miscounts its entries";

  int64_t number() {
    Element element = node_.next();
    const auto integer =
        element.integer() ? element.integer() : resp::parse_integer(element.text());
    require(integer.has_value(), "a stream's node lacks a number");
    return *integer;
  }

  uint64_t count() {
    const int64_t value = number();
    require(value >= 0, "a stream's node has a negative count");
    return static_cast<uint64_t>(value);
  }

  void read_elements(uint64_t wanted, std::vector<Element>& elements) {
    elements.clear();
    while (elements.size() < wanted) {
      limits_.admit_value(elements.size() * sizeof(Element));
      elements.push_back(node_.next());
    }
  }

  void gather(bool shares_names, std::vector<std::string_view>& fields) {
    fields.clear();
    for (size_t i = 0; i < texts_.size(); ++i) {
      if (shares_names) fields.push_back(names_[i].text());
      fields.push_back(texts_[i].text());
    }
    uint64_t bytes = 0;
    for (const std::string_view text : fields) {
      limits_.admit_string(text.size());
      bytes += text.size();
    }
    require(bytes <= std::min<uint64_t>(bytes_left_, StreamBlock::kMaxTextBytes),
            "a stream's node expands too far");
    bytes_left_ -= bytes;
  }

  StreamId id_;
  ListpackReader node_;
  const Decoder& limits_;
  uint64_t bytes_left_;
  uint64_t live_left_;
  uint64_t deleted_left_;
  std::vector<Element> names_;
  std::vector<Element> texts_;  // of the current entry
};

void read_stream_nodes(Decoder& input, Stream& stream) {
  std::string scratch;
  std::vector<std::string_view> fields;
  for (uint64_t left = input.length(); left > 0; --left) {
    Decoder key = Decoder::within(input.string(scratch));
    StreamId id = read_id_bytes(key);
    require(key.done(), "a stream's node has a bad id");
    StreamNodeReader node(id, input.container(scratch), input);
    // Those first limits make the node's first entry begin a block.
    for (StreamBlockLimits limits{.entries = 1}; node.next(id, fields); limits = {}) {
      require(id > stream.last_id, "a stream's entries are out of order");
      stream.append(id, fields, limits);
      input.admit_value(stream.memory_bytes());
    }
  }
}

void read_stream_counters(Form form, Decoder& input, Stream& stream) {
  require(input.length() == stream.size(), "a stream misstates its length");
  const StreamId last_id = read_id_numbers(input);
  require(last_id >= stream.last_id, "a stream has an entry past its last id");
  stream.last_id = last_id;
  if (form == Form::kStream1) return;
  read_id_numbers(input);  // the first entry's, which the stream knows
  stream.max_deleted_id = read_id_numbers(input);
  stream.entries_added = input.length();
  require(stream.entries_added >= stream.size(), "a stream has more entries than were added");
}

// In the order of their ids, and with no consumers yet.
std::vector<PendingEntry> read_pending_entries(Decoder& input) {
  std::vector<PendingEntry> pending;
  for (uint64_t left = input.length(); left > 0; --left) {
    pending.push_back({read_id_bytes(input), nullptr, read_stream_time(input), input.length()});
  }
  std::ranges::sort(pending, {}, &PendingEntry::id);
  return pending;
}

void read_stream_group(Form form, Decoder& input, const Stream& stream, StreamGroup& group) {
  group.last_delivered_id = read_id_numbers(input);
  group.entries_read = form == Form::kStream1
                           ? stream.entries_up_to(group.last_delivered_id)
                           : std::max(static_cast<int64_t>(input.length()), StreamGroup::kUnknown);
  std::vector<PendingEntry> pending = read_pending_entries(input);

  std::string scratch;
  for (uint64_t consumers = input.length(); consumers > 0; --consumers) {
    const std::string_view name = input.string(scratch);
    require(group.find_consumer(name) == nullptr, "a consumer is there twice");
    StreamConsumer& consumer = group.consumer(name);
    consumer.seen_at_ms = read_stream_time(input);
    if (form >= Form::kStream3) input.raw(sizeof(int64_t));  // when it last got an entry
    for (uint64_t held = input.length(); held > 0; --held) {
      const StreamId id = read_id_bytes(input);
      const auto entry = std::ranges::lower_bound(pending, id, {}, &PendingEntry::id);
      require(entry != pending.end() && entry->id == id && entry->consumer == nullptr,
              "a consumer holds an entry that is not pending for it");
      entry->consumer = &consumer;
    }
    input.admit_value(stream.memory_bytes());
  }
  require_support(form < Form::kStream5 || input.length() == 0,
                  "a group has entries that XNACK released; claim or acknowledge them first");
  // Of an id that is there twice, the second cannot have been claimed.
  for (const PendingEntry& entry : pending) {
    require(entry.consumer != nullptr, "a pending entry has no consumer");
    group.set_pending(entry);
  }
}

// What XADD's IDMP option remembers. Stele has no such option, so nothing could ask for it.
void skip_idempotent_producers(Decoder& input) {
  std::string scratch;
  input.length();  // for how long
  input.length();  // and how many entries each
  for (uint64_t producers = input.length(); producers > 0; --producers) {
    input.string(scratch);
    for (uint64_t entries = input.length(); entries > 0; --entries) {
      input.string(scratch);
      read_id_numbers(input);
    }
  }
  input.length();  // counts of additions
  input.length();  // and of duplicates
}

}  // namespace

std::unique_ptr<Stream> read_stream(Form form, Decoder& input) {
  auto stream = std::make_unique<Stream>();
  read_stream_nodes(input, *stream);
  read_stream_counters(form, input, *stream);
  std::string scratch;
  for (uint64_t left = input.length(); left > 0; --left) {
    StreamGroup* group = stream->add_group(input.string(scratch));
    require(group != nullptr, "a group is there twice");
    read_stream_group(form, input, *stream, *group);
    input.admit_value(stream->memory_bytes());
  }
  if (form >= Form::kStream4) skip_idempotent_producers(input);
  return stream;
}

}  // namespace stele::server::rdb
