#include <algorithm>
#include <string>
#include <vector>

#include "server/codec/listpack.h"
#include "server/codec/streams.h"

namespace stele::server::rdb {
namespace {

void write_id_numbers(StreamId id, Encoder output) {
  output.length(id.ms);
  output.length(id.sequence);
}

void write_id_bytes(StreamId id, Encoder output) {
  output.big_endian(id.ms, sizeof id.ms);
  output.big_endian(id.sequence, sizeof id.sequence);
}

// Calls `on_name` and `on_value` in turn.
void visit_entry_fields(const StreamBlock::Item& entry, auto&& on_name, auto&& on_value) {
  bool is_name = false;
  entry.for_each_text([&](std::string_view text) {
    is_name = !is_name;
    is_name ? on_name(text) : on_value(text);
  });
}

void ignore_entry_text(std::string_view /*text*/) {}

void visit_live_entries(const StreamBlock& block, auto&& visit) {
  for (size_t position = block.front(); position < block.end();) {
    const StreamBlock::Item entry = block.at(position);
    if (!entry.deleted()) visit(entry);
    position = entry.next_position();
  }
}

// The entry whose names the node is to share. That is the first, unless one has names far longer
// than itself. Those are the block's, and repeating them could make the node any size.
StreamBlock::Item model_entry(const StreamBlock& block) {
  StreamBlock::Item model = block.at(block.front());
  visit_live_entries(block, [&](const StreamBlock::Item& entry) {
    size_t bytes = 0;
    visit_entry_fields(
        entry, [&](std::string_view name) { bytes += name.size(); }, ignore_entry_text);
    if (bytes > 2 * (entry.next_position() - entry.position())) model = entry;
  });
  return model;
}

// Writes the live entries of blocks as nodes.
class StreamNodeWriter {
 public:
  void write(const StreamBlock& block, Encoder output) {
    begin(block);
    visit_live_entries(block, [&](const StreamBlock::Item& entry) { add(entry); });
    std::string id;
    write_id_bytes(id_, Encoder(id));
    output.string(id);
    output.string(node_.finish());
  }

 private:
  void begin(const StreamBlock& block) {
    id_ = block.at(block.front()).id();
    names_.clear();
    visit_entry_fields(
        model_entry(block), [&](std::string_view name) { names_.emplace_back(name); },
        ignore_entry_text);
    node_.clear();
    node_.add(static_cast<int64_t>(block.size()));
    node_.add(int64_t{0});
    node_.add(std::ssize(names_));
    for (const std::string& name : names_) node_.add(name);
    node_.add(int64_t{0});
  }

  bool shares_names(const StreamBlock::Item& entry) const {
    if (entry.field_count() != names_.size()) return false;
    bool same = true;
    auto shared = names_.begin();
    visit_entry_fields(
        entry, [&](std::string_view name) { same &= name == *shared++; }, ignore_entry_text);
    return same;
  }

  void add(const StreamBlock::Item& entry) {
    const bool shares = shares_names(entry);
    node_.add(shares ? kEntrySharesNames : int64_t{0});
    node_.add(static_cast<int64_t>(entry.id().ms - id_.ms));
    node_.add(static_cast<int64_t>(entry.id().sequence - id_.sequence));
    const auto add_text = [&](std::string_view text) { node_.add(text); };
    if (shares) {
      visit_entry_fields(entry, ignore_entry_text, add_text);
    } else {
      node_.add(static_cast<int64_t>(entry.field_count()));
      entry.for_each_text(add_text);
    }
    node_.add(elements_of_entry(entry.field_count(), shares));
  }

  ListpackWriter node_;
  StreamId id_;
  std::vector<std::string> names_;
};

void write_stream_group(const StreamGroup& group, Encoder output) {
  write_id_numbers(group.last_delivered_id, output);
  output.length(static_cast<uint64_t>(group.entries_read));
  output.length(group.pending().size());
  group.pending().walk({}, [&](const PendingEntry& entry) {
    write_id_bytes(entry.id, output);
    output.little_endian(entry.delivered_at_ms);
    output.length(entry.deliveries);
    return true;
  });
  output.length(group.consumers().size());
  for (const auto& [name, consumer] : group.consumers()) {
    output.string(name);
    output.little_endian(consumer.seen_at_ms);
    output.length(consumer.pending().size());
    consumer.pending().walk({}, [&](const StreamConsumer::Held& held) {
      write_id_bytes(held.id, output);
      return true;
    });
  }
}

}  // namespace

void write_stream(const Stream& stream, Encoder output) {
  const auto has_entries = [](const auto& filed) { return filed.second.size() > 0; };
  output.length(std::count_if(stream.blocks().begin(), stream.blocks().end(), has_entries));
  StreamNodeWriter nodes;
  for (const auto& filed : stream.blocks()) {
    if (has_entries(filed)) nodes.write(filed.second, output);
  }
  output.length(stream.size());
  write_id_numbers(stream.last_id, output);
  write_id_numbers(stream.first_id(), output);
  write_id_numbers(stream.max_deleted_id, output);
  output.length(stream.entries_added);
  output.length(stream.groups().size());
  for (const auto& [name, group] : stream.groups()) {
    output.string(name);
    write_stream_group(group, output);
  }
}

}  // namespace stele::server::rdb
