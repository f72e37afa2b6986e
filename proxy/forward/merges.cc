#include "proxy/forward/merges.h"

#include <algorithm>
#include <cassert>
#include <charconv>
#include <map>
#include <set>
#include <vector>

#include "common/protocol/memory_stats.h"
#include "common/resp/reply_parser.h"
#include "common/resp/writer.h"

namespace stele::proxy {
namespace {

bool is_error_reply(const std::string& part) { return part.starts_with('-'); }

bool passed_on_error(Parts parts, resp::Output& output) {
  const auto error = std::find_if(parts.begin(), parts.end(), is_error_reply);
  if (error != parts.end()) output.append(*error);
  return error != parts.end();
}

// What most merges write themselves is the same in both versions of RESP.
resp::Writer merged(resp::Output& output) { return {output, resp::Protocol::kResp2}; }

// Readers placed at each array's first element. Returns the number of elements in all.
size_t open_arrays(Parts parts, std::vector<resp::ReplyReader>& readers) {
  size_t elements = 0;
  for (const std::string& part : parts) elements += readers.emplace_back(part).array().value_or(0);
  return elements;
}

void merge_agreeing(Parts parts, resp::Output& output) {
  if (!passed_on_error(parts, output)) output.append(parts.front());
}

void merge_sum(Parts parts, resp::Output& output) {
  if (passed_on_error(parts, output)) return;
  uint64_t sum = 0;
  for (const std::string& part : parts) sum += resp::ReplyReader(part).integer().value_or(0);
  merged(output).integer(static_cast<int64_t>(sum));
}

void merge_least(Parts parts, resp::Output& output) {
  if (passed_on_error(parts, output)) return;
  output.append(*std::ranges::min_element(
      parts, {}, [](const std::string& part) { return resp::ReplyReader(part).integer(); }));
}

void merge_all_true(Parts parts, resp::Output& output) {
  if (passed_on_error(parts, output)) return;
  std::vector<resp::ReplyReader> readers;
  const size_t count = open_arrays(parts, readers) / parts.size();
  merged(output).array(count);
  for (size_t i = 0; i < count; ++i) {
    bool all = true;
    for (resp::ReplyReader& reader : readers) all &= reader.integer() == 1;
    merged(output).boolean(all);
  }
}

void merge_any_success(Parts parts, resp::Output& output) {
  const auto rank = [](const std::string& part) {
    if (!is_error_reply(part)) return 0;
    return part.starts_with("-NOTBUSY") ? 2 : 1;
  };
  output.append(*std::min_element(parts.begin(), parts.end(),
                                  [&](const auto& a, const auto& b) { return rank(a) < rank(b); }));
}

void merge_any_key(Parts parts, resp::Output& output) {
  if (passed_on_error(parts, output)) return;
  std::vector<std::string_view> keys;
  for (const std::string& part : parts) {
    if (resp::ReplyReader(part).bulk()) keys.push_back(part);
  }
  thread_local uint64_t turn = 0;
  output.append(keys.empty() ? parts.front() : keys[++turn % keys.size()]);
}

// For replies that are maps, whose first byte tells the version of RESP.
resp::Writer merged_map(Parts parts, resp::Output& output) {
  return {output, parts.front().starts_with('%') ? resp::Protocol::kResp3 : resp::Protocol::kResp2};
}

void merge_memory_stats(Parts parts, resp::Output& output) {
  if (passed_on_error(parts, output)) return;
  protocol::MemoryStats sum;
  for (const std::string& part : parts) sum.add(part);
  sum.write(merged_map(parts, output));
}

// The calls in each bucket, by its bound. A reply gives running totals instead, and leaves out
// empty buckets, so two replies cannot be added as they are.
using LatencyBuckets = std::map<int64_t, int64_t>;

LatencyBuckets read_latency_buckets(std::string_view histogram) {
  resp::ReplyReader reader(histogram);
  for (auto token = reader.next(); token && token->text != "histogram_usec";) token = reader.next();
  reader.next();
  LatencyBuckets buckets;
  int64_t so_far = 0;
  while (const auto bound = reader.integer()) {
    so_far += buckets[*bound] = reader.integer().value_or(so_far) - so_far;
  }
  return buckets;
}

void write_latency_buckets(resp::Writer reply, const LatencyBuckets& buckets) {
  int64_t calls = 0;
  for (const auto& [bound, count] : buckets) calls += count;
  reply.map(2);
  reply.bulk("calls");
  reply.integer(calls);
  reply.bulk("histogram_usec");
  reply.map(buckets.size());
  int64_t so_far = 0;
  for (const auto& [bound, count] : buckets) {
    reply.integer(bound);
    reply.integer(so_far += count);
  }
}

void merge_histograms(Parts parts, resp::Output& output) {
  if (passed_on_error(parts, output)) return;
  std::map<std::string_view, LatencyBuckets> sums;
  for (const std::string& part : parts) {
    // A command that was asked for twice is there twice, and must count once.
    std::set<std::string_view> counted;
    resp::ReplyReader reader(part);
    reader.next();
    while (const auto command = reader.bulk()) {
      const LatencyBuckets buckets = read_latency_buckets(reader.raw_value().value_or(""));
      if (!counted.insert(*command).second) continue;
      for (const auto& [bound, count] : buckets) sums[*command][bound] += count;
    }
  }
  resp::Writer reply = merged_map(parts, output);
  reply.map(sums.size());
  for (const auto& [command, buckets] : sums) {
    reply.bulk(command);
    write_latency_buckets(reply, buckets);
  }
}

// Of an entry of ACL LOG.
double age_of(std::string_view entry) {
  resp::ReplyReader reader(entry);
  reader.next();
  while (const auto name = reader.bulk()) {
    const std::string_view value = reader.next().value_or(resp::Token{}).text;
    double seconds = 0;
    if (name == "age-seconds" &&
        std::from_chars(value.begin(), value.end(), seconds).ec == std::errc())
      return seconds;
  }
  return 0;
}

void merge_newest_first(Parts parts, size_t count, resp::Output& output) {
  if (passed_on_error(parts, output)) return;
  if (!parts.front().starts_with('*')) return output.append(parts.front());
  std::multimap<double, std::string_view> by_age;
  for (const std::string& part : parts) {
    resp::ReplyReader reader(part);
    reader.next();
    while (const auto entry = reader.raw_value()) by_age.emplace(age_of(*entry), *entry);
  }
  count = std::min(count, by_age.size());
  merged(output).array(count);
  for (auto entry = by_age.begin(); count > 0; --count, ++entry) output.append(entry->second);
}

// Arrays may be long, so what follows moves their bytes and does not copy them.
using Buffers = std::span<resp::Output* const>;

// Returns the number of elements in all. If a part is no array, it is passed on instead.
std::optional<size_t> take_array_headers(Buffers parts, resp::Output& output) {
  size_t elements = 0;
  for (resp::Output* part : parts) {
    resp::ReplyReader reader(part->first_piece());
    const std::optional<size_t> size = reader.array();
    if (!size) {
      output.splice(*part);
      return std::nullopt;
    }
    elements += *size;
    part->consume(part->first_piece().size() - reader.rest().size());
  }
  return elements;
}

void move_value(resp::Output& from, resp::Output& to) {
  if (from.empty()) return merged(to).error("ERR a server's reply was too short");
  resp::ReplyScanner scanner;
  do {
    // The upstream cut the pieces where its own scanner stopped, so this one gets on too.
    const size_t bytes = scanner.scan(from.first_piece()).bytes;
    assert(bytes > 0);
    from.move_front(bytes, to);
  } while (!scanner.between_replies());
}

void merge_arrays(Buffers parts, resp::Output& output) {
  const std::optional<size_t> elements = take_array_headers(parts, output);
  if (!elements) return;
  merged(output).array(*elements);
  for (resp::Output* part : parts) output.splice(*part);
}

}  // namespace

Merger merger_for(commands::Merge merge, resp::Args args) {
  using commands::Merge;
  switch (merge) {
    case Merge::kAgree:
      return merger_of_text(merge_agreeing);
    case Merge::kSum:
      return merger_of_text(merge_sum);
    case Merge::kLeast:
      return merger_of_text(merge_least);
    case Merge::kConcatenate:
      return merge_arrays;
    case Merge::kAllTrue:
      return merger_of_text(merge_all_true);
    case Merge::kAnySuccess:
      return merger_of_text(merge_any_success);
    case Merge::kAnyKey:
      return merger_of_text(merge_any_key);
    case Merge::kMemoryStats:
      return merger_of_text(merge_memory_stats);
    case Merge::kHistograms:
      return merger_of_text(merge_histograms);
    case Merge::kNewestFirst:
      return merger_of_text([count = args.size() > 2 ? resp::parse_integer(args[2]).value_or(0)
                                                     : 10](Parts parts, resp::Output& output) {
        merge_newest_first(parts, std::max<int64_t>(count, 0), output);
      });
    case Merge::kNone:
    case Merge::kKeyOrder:
      break;
  }
  assert(false);
  return nullptr;
}

Merger merger_in_key_order(std::vector<uint16_t> sources) {
  return [sources = std::move(sources)](Buffers parts, resp::Output& output) {
    if (!take_array_headers(parts, output)) return;
    merged(output).array(sources.size());
    for (const uint16_t source : sources) move_value(*parts[source], output);
  };
}

Merger merger_of_text(std::function<void(Parts parts, resp::Output& output)> merge) {
  return [merge = std::move(merge)](Buffers parts, resp::Output& output) {
    std::vector<std::string> texts;
    for (resp::Output* part : parts) texts.push_back(part->take_string());
    merge(texts, output);
  };
}

void rewrite_scan_cursor(const std::string& reply,
                         const std::function<uint64_t(uint64_t)>& to_client, resp::Output& output) {
  resp::ReplyReader reader(reply);
  const auto cursor =
      reader.array() ? resp::parse_integer(reader.bulk().value_or("")) : std::nullopt;
  if (!cursor) return output.append(reply);
  merged(output).array(2);
  merged(output).bulk(std::to_string(to_client(*cursor)));
  output.append(reader.rest());
}

}  // namespace stele::proxy
