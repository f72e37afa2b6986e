#include <optional>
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
    names_bytes_ = sharers_ = 0;
    for (const std::string& name : names_) {
      node_.add(name);
      names_bytes_ += name.size();
    }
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

  // Now and then an entry spells out long names that it could share, which keeps the node within
  // kMaxNodeExpansion. Short ones are paid for by the entry's own bytes.
  bool due_to_repeat_names() {
    const size_t earlier = sharers_++;
    return names_bytes_ > kMaxNodeExpansion && earlier > 0 && earlier % kMaxNodeExpansion == 0;
  }

  void add(const StreamBlock::Item& entry) {
    const bool shares = shares_names(entry) && !due_to_repeat_names();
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
  size_t names_bytes_ = 0;
  size_t sharers_ = 0;  // the node's entries so far that have those names
};

// Calls `write(const Item&)` for a few items from `from` on, and gives the id of the next.
template <typename Item>
std::optional<StreamId> write_some_items(const StreamIdList<Item>& items, StreamId from,
                                         auto&& write) {
  constexpr int kItemsPerStep = 32;
  std::optional<StreamId> next;
  items.walk(from, [&, left = kItemsPerStep](const Item& item) mutable {
    left-- > 0 ? write(item) : void(next = item.id);
    return !next;
  });
  return next;
}

Steps write_stream_group(const StreamGroup& group, Encoder output) {
  write_id_numbers(group.last_delivered_id, output);
  output.length(static_cast<uint64_t>(group.entries_read));
  output.length(group.pending().size());
  for (std::optional<StreamId> next = StreamId{}; next;) {
    next = write_some_items(group.pending(), *next, [&](const PendingEntry& entry) {
      write_id_bytes(entry.id, output);
      output.little_endian(entry.delivered_at_ms);
      output.length(entry.deliveries);
    });
    co_yield {};
  }
  output.length(group.consumers().size());
  for (const auto& named : group.consumers()) {
    const StreamConsumer& consumer = named.second;
    output.string(consumer.name());
    output.little_endian(consumer.seen_at_ms);
    output.length(consumer.pending().size());
    for (std::optional<StreamId> next = StreamId{}; next;) {
      next = write_some_items(consumer.pending(), *next, [&](const StreamConsumer::Held& held) {
        write_id_bytes(held.id, output);
      });
      co_yield {};
    }
  }
}

}  // namespace

Steps write_stream(const Stream& stream, Encoder output) {
  const Stream::Blocks& blocks = stream.blocks();
  const bool first_is_empty = !blocks.empty() && blocks.begin()->second.size() == 0;
  output.length(blocks.size() - (first_is_empty ? 1 : 0));
  StreamNodeWriter nodes;
  for (const auto& filed : blocks) {
    if (filed.second.size() > 0) nodes.write(filed.second, output);
    co_yield {};
  }
  output.length(stream.size());
  write_id_numbers(stream.last_id, output);
  write_id_numbers(stream.first_id(), output);
  write_id_numbers(stream.max_deleted_id, output);
  output.length(stream.entries_added);
  output.length(stream.groups().size());
  for (const auto& named : stream.groups()) {
    output.string(named.first);
    for (const Steps group = write_stream_group(named.second, output); group.step();) co_yield {};
  }
}

}  // namespace stele::server::rdb
