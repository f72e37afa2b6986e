// Commands that add a stream's entries, remove them, and read them by id.
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "server/commands/data.h"
#include "server/commands/registry.h"
#include "server/commands/streams/access.h"
#include "server/commands/streams/families.h"
#include "server/commands/streams/replies.h"
#include "server/engine/engine.h"
#include "server/types/digits.h"

namespace stele::server {
namespace {

// The options that XADD and XTRIM share.
class TrimOptions {
 public:
  enum class Read : uint8_t { kTaken, kOther, kFailed };

  // If there is such an option at `position`, that is moved to its last word.
  Read read(Call& call, size_t& position) {
    if (is_option(call, position, "limit", 1)) return outcome(read_limit(call, ++position));
    const bool by_size = is_option(call, position, "maxlen", 1);
    if (!by_size && !is_option(call, position, "minid", 1)) return Read::kOther;
    if (trim_) {
      return outcome(fail(
          call, "ERR syntax error, MAXLEN and MINID options at the same time are not compatible"));
    }
    trim_.emplace().whole_blocks = is_option(call, ++position, "~", 1);
    if (trim_->whole_blocks || is_option(call, position, "=", 1)) ++position;
    return outcome(by_size ? read_count(call, position, "ERR The MAXLEN argument must be >= 0.",
                                        trim_->max_size)
                           : read_stream_id(call, position, trim_->min_id));
  }

  // After the last option.
  bool finish(Call& call, bool required) {
    if (!trim_ && limit_ > 0) {
      return fail(call,
                  "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy");
    }
    if (!trim_ && required) {
      return fail(call, "ERR syntax error, XTRIM must be called with a trimming strategy");
    }
    if (!trim_ || !trim_->whole_blocks) {
      return !limited_ ||
             fail(call, "ERR syntax error, LIMIT cannot be used without the special ~ option");
    }
    if (!limited_) {
      // A hundred blocks, so that one command's work is bounded.
      const uint64_t entries = call.engine.config().stream_node_max_entries;
      limit_ = 100 * (entries > 0 ? std::min<uint64_t>(entries, 10'000) : 100);
    }
    if (limit_ > 0) trim_->max_removed = limit_;
    return true;
  }

  // A replica's blocks may begin elsewhere, so it is told how many entries are left.
  size_t apply(Edit<Stream>& stream, std::string_view key) const {
    const size_t removed = trim_ ? stream->trim(*trim_) : 0;
    if (removed > 0) stream.describe({"XTRIM", key, "MAXLEN", Digits(std::ssize(*stream)).view()});
    return removed;
  }

 private:
  static Read outcome(bool taken) { return taken ? Read::kTaken : Read::kFailed; }

  static bool read_count(Call& call, size_t position, std::string_view if_negative, size_t& count) {
    int64_t value = 0;
    if (!read_integer(call, position, value)) return false;
    count = static_cast<size_t>(value);
    return value >= 0 || fail(call, if_negative);
  }

  bool read_limit(Call& call, size_t position) {
    limited_ = true;
    return read_count(call, position, "ERR The LIMIT argument must be >= 0.", limit_);
  }

  std::optional<StreamTrim> trim_;
  bool limited_ = false;
  size_t limit_ = 0;
};

// What XADD was given for an id: "*", "MS-*" or all of one.
struct WantedId {
  enum class Given : uint8_t { kNothing, kTime, kAll };

  bool read(Call& call, std::string_view text) {
    if (text == "*") return true;
    given = text.ends_with("-*") && text.find('-') == text.size() - 2 ? Given::kTime : Given::kAll;
    const auto parsed =
        parse_stream_id(text.substr(0, text.size() - (given == Given::kTime ? 2 : 0)));
    if (!parsed) return fail_stream_id(call);
    id = *parsed;
    return true;
  }

  // The result is not above `last` if there is no such id. `last` is not the highest of all.
  StreamId after(StreamId last, int64_t now_ms) const {
    if (given == Given::kNothing) {
      return std::max(StreamId{static_cast<uint64_t>(now_ms), 0}, *last.next());
    }
    return given == Given::kTime && id.ms == last.ms ? StreamId{id.ms, last.sequence + 1} : id;
  }

  Given given = Given::kNothing;
  StreamId id;
};

struct StreamAddition {
  TrimOptions trim;
  bool may_create = true;
  WantedId wanted;
  StreamFields fields;
};

bool read_stream_addition(Call& call, StreamAddition& addition) {
  size_t position = 2;
  for (; position < call.args.size(); ++position) {
    const TrimOptions::Read read = addition.trim.read(call, position);
    if (read == TrimOptions::Read::kFailed) return false;
    if (read == TrimOptions::Read::kTaken) continue;
    if (is_option(call, position, "nomkstream")) {
      addition.may_create = false;
    } else {
      if (!addition.wanted.read(call, call.args[position])) return false;
      addition.fields = call.args.subspan(position + 1);
      break;
    }
  }
  if (!addition.trim.finish(call, /*required=*/false)) return false;
  if (addition.fields.empty() || addition.fields.size() % 2 != 0) {
    fail_arity(call);
    return false;
  }
  return addition.wanted.given != WantedId::Given::kAll || addition.wanted.id != StreamId{} ||
         fail(call, "ERR The ID specified in XADD must be greater than 0-0");
}

bool choose_entry_id(Call& call, const StreamAddition& addition, StreamId last, StreamId& id) {
  if (last == StreamId::max()) {
    return fail(call,
                "ERR The stream has exhausted the last possible ID, unable to add more items");
  }
  id = addition.wanted.after(last, call.store.now_ms());
  if (id <= last) {
    return fail(call,
                "ERR The ID specified in XADD is equal or smaller than the target stream top item");
  }
  size_t bytes = 0;
  for (const std::string_view text : addition.fields) bytes += text.size();
  return bytes <= StreamBlock::kMaxTextBytes ||
         fail(call, "ERR Elements are too large to be stored");
}

void describe_addition(Edit<Stream>& stream, std::string_view key, StreamId id,
                       StreamFields fields) {
  const std::string id_text = fmt::format("{}-{}", id.ms, id.sequence);
  std::vector<std::string_view> command = {"XADD", key, id_text};
  command.insert(command.end(), fields.begin(), fields.end());
  stream.describe(command);
}

void xadd_command(Call& call) {
  StreamAddition addition;
  const Key key = call.key(1);
  const Stream* found = nullptr;
  if (!read_stream_addition(call, addition) || !find_stream(call, key, Lookup::kWrite, found)) {
    return;
  }
  if (found == nullptr && !addition.may_create) return call.reply.null();
  StreamId id;
  if (!choose_entry_id(call, addition, found != nullptr ? found->last_id : StreamId{}, id)) return;

  size_t trimmed = 0;
  {
    const Config& config = call.engine.config();
    auto stream = call.store.edit<Stream>(key);
    if (stream.recorded()) describe_addition(stream, key.name, id, addition.fields);
    stream->append(id, addition.fields,
                   {config.stream_node_max_bytes, config.stream_node_max_entries});
    trimmed = addition.trim.apply(stream, key.name);
  }
  write_stream_id(call.reply, id);
  call.notify(Event::kStream, "xadd", key);
  if (trimmed > 0) call.notify(Event::kStream, "xtrim", key);
}

// `remove(Edit<Stream>&)` returns how many entries it removed, which is the reply.
template <typename Remove>
void remove_stream_entries(Call& call, std::string_view event, Remove remove) {
  size_t removed = 0;
  {
    auto stream = call.store.edit<Stream>(call.key(1));
    removed = remove(stream);
    if (removed == 0) stream.unchanged();
  }
  if (removed > 0) call.notify(Event::kStream, event, call.key(1));
  write_count(call, removed);
}

void xtrim_command(Call& call) {
  TrimOptions trim;
  for (size_t position = 2; position < call.args.size(); ++position) {
    const TrimOptions::Read read = trim.read(call, position);
    if (read == TrimOptions::Read::kOther) fail(call, errors::kSyntax);
    if (read != TrimOptions::Read::kTaken) return;
  }
  const Stream* found = nullptr;
  if (!trim.finish(call, /*required=*/true) ||
      !find_stream(call, call.key(1), Lookup::kWrite, found)) {
    return;
  }
  if (found == nullptr) return write_count(call, 0);
  remove_stream_entries(call, "xtrim",
                        [&](Edit<Stream>& stream) { return trim.apply(stream, call.args[1]); });
}

void xdel_command(Call& call) {
  const Stream* found = nullptr;
  if (!find_stream(call, call.key(1), Lookup::kWrite, found)) return;
  if (found == nullptr) return write_count(call, 0);
  if (!check_stream_ids(call, 2)) return;
  remove_stream_entries(call, "xdel", [&](Edit<Stream>& stream) {
    stream.describe(call.args);
    size_t removed = 0;
    for (const std::string_view id : call.args.subspan(2)) {
      if (stream->erase(*parse_stream_id(id))) ++removed;
    }
    return removed;
  });
}

struct StreamHistory {
  StreamId last_id;
  StreamId max_deleted_id;     // 0-0 leaves it as it is
  int64_t entries_added = -1;  // and so does -1
};

bool read_stream_history(Call& call, StreamHistory& history) {
  if (!read_stream_id(call, 2, history.last_id)) return false;
  for (size_t i = 3; i < call.args.size(); i += 2) {
    if (is_option(call, i, "entriesadded", 1)) {
      if (!read_integer(call, i + 1, history.entries_added)) return false;
      if (history.entries_added < 0) return fail(call, "ERR entries_added must be positive");
    } else if (is_option(call, i, "maxdeletedid", 1)) {
      if (!read_stream_id(call, i + 1, history.max_deleted_id)) return false;
      if (history.last_id < history.max_deleted_id) {
        return fail(
            call,
            "ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id");
      }
    } else {
      return fail(call, errors::kSyntax);
    }
  }
  return true;
}

bool check_stream_history(Call& call, const StreamHistory& history, const Stream* stream) {
  if (stream == nullptr) return fail(call, errors::kNoSuchKey);
  if (const auto top = stream->last_up_to(StreamId::max()); top && history.last_id < top->id()) {
    return fail(call, "ERR The ID specified in XSETID is smaller than the target stream top item");
  }
  return history.entries_added < 0 ||
         static_cast<uint64_t>(history.entries_added) >= stream->size() ||
         fail(call,
              "ERR The entries_added specified in XSETID is smaller than the target stream length");
}

void xsetid_command(Call& call) {
  StreamHistory history;
  const Stream* found = nullptr;
  if (!read_stream_history(call, history) ||
      !find_stream(call, call.key(1), Lookup::kWrite, found) ||
      !check_stream_history(call, history, found)) {
    return;
  }
  const QuietStreamEdit stream(call, call.key(1));
  stream->last_id = history.last_id;
  if (history.entries_added >= 0) stream->entries_added = history.entries_added;
  if (history.max_deleted_id != StreamId{}) stream->max_deleted_id = history.max_deleted_id;
  call.reply.ok();
  call.notify(Event::kStream, "xsetid", call.key(1));
}

void xlen_command(Call& call) {
  const Stream* stream = nullptr;
  if (!find_stream(call, call.key(1), Lookup::kRead, stream)) return;
  write_count(call, stream != nullptr ? stream->size() : 0);
}

template <StreamRange::Direction kDirection>
void xrange_command(Call& call) {
  constexpr bool kForwards = kDirection == StreamRange::Direction::kForwards;
  StreamId low;
  StreamId high;
  if (!read_range_start(call, kForwards ? 2 : 3, low) ||
      !read_range_end(call, kForwards ? 3 : 2, high)) {
    return;
  }
  int64_t count = INT64_MAX;
  for (size_t i = 4; i < call.args.size(); i += 2) {
    if (!(is_option(call, i, "count", 1) ? read_integer(call, i + 1, count)
                                         : fail(call, errors::kSyntax))) {
      return;
    }
  }
  const Stream* stream = nullptr;
  if (!find_stream(call, call.key(1), Lookup::kRead, stream)) return;
  if (stream == nullptr) return call.reply.array(0);
  if (count <= 0) return call.reply.null_array();
  StreamRange(kForwards ? stream->first_from(low) : stream->last_up_to(high), count,
              kForwards ? high : low, kDirection)
      .write(call.reply);
}

}  // namespace

void add_stream_commands(Registry& registry) {
  registry.add("xadd", xadd_command);
  registry.add("xdel", xdel_command);
  registry.add("xlen", xlen_command);
  registry.add("xrange", xrange_command<StreamRange::Direction::kForwards>);
  registry.add("xrevrange", xrange_command<StreamRange::Direction::kBackwards>);
  registry.add("xsetid", xsetid_command);
  registry.add("xtrim", xtrim_command);
  add_stream_group_commands(registry);
  add_stream_inspection_commands(registry);
  add_stream_pending_commands(registry);
  add_stream_read_commands(registry);
}

}  // namespace stele::server
