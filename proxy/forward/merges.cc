#include "proxy/forward/merges.h"

#include <algorithm>
#include <cassert>
#include <vector>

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

// What the merges write themselves is the same in both versions of RESP.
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

void merge_arrays(Parts parts, resp::Output& output) {
  if (passed_on_error(parts, output)) return;
  std::vector<resp::ReplyReader> readers;
  merged(output).array(open_arrays(parts, readers));
  for (const resp::ReplyReader& reader : readers) output.append(reader.rest());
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

}  // namespace

Merger merger_for(commands::Merge merge) {
  using commands::Merge;
  switch (merge) {
    case Merge::kAgree:
      return merge_agreeing;
    case Merge::kSum:
      return merge_sum;
    case Merge::kConcatenate:
      return merge_arrays;
    case Merge::kAllTrue:
      return merge_all_true;
    case Merge::kAnySuccess:
      return merge_any_success;
    case Merge::kAnyKey:
      return merge_any_key;
    case Merge::kNone:
    case Merge::kKeyOrder:
      break;
  }
  assert(false);
  return nullptr;
}

void merge_scattered(Parts parts, std::span<const uint16_t> sources, resp::Output& output) {
  if (passed_on_error(parts, output)) return;
  std::vector<resp::ReplyReader> readers;
  open_arrays(parts, readers);
  merged(output).array(sources.size());
  for (const uint16_t source : sources) {
    output.append(readers[source].raw_value().value_or("-ERR a server's reply was too short\r\n"));
  }
}

void rewrite_scan_cursor(const std::string& reply, size_t shard, size_t shards,
                         resp::Output& output) {
  resp::ReplyReader reader(reply);
  const auto cursor =
      reader.array() ? resp::parse_integer(reader.bulk().value_or("")) : std::nullopt;
  if (!cursor) return output.append(reply);
  merged(output).array(2);
  merged(output).bulk(
      std::to_string(*cursor != 0 ? *cursor * shards + shard : (shard + 1) % shards));
  output.append(reader.rest());
}

}  // namespace stele::proxy
