// LCS: what two strings have in common.
#include <string>
#include <vector>

#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"
#include "server/types/subsequence.h"

namespace stele::server {
namespace {

struct LcsOptions {
  bool length = false;        // LEN
  bool positions = false;     // IDX
  bool with_lengths = false;  // WITHMATCHLEN
  int64_t min_length = 0;     // MINMATCHLEN
};

bool read_lcs_options(Call& call, LcsOptions& options) {
  for (size_t i = 3; i < call.args.size(); ++i) {
    if (is_option(call, i, "len")) {
      options.length = true;
    } else if (is_option(call, i, "idx")) {
      options.positions = true;
    } else if (is_option(call, i, "withmatchlen")) {
      options.with_lengths = true;
    } else if (!is_option(call, i, "minmatchlen", 1)) {
      return fail(call, errors::kSyntax);
    } else if (!read_integer(call, ++i, options.min_length)) {
      return false;
    }
  }
  return !options.length || !options.positions ||
         fail(call, "ERR If you want both the length and indexes, please just use IDX.");
}

// Redis refuses a table of four bytes a cell that is over proto-max-bulk-len. Far less is needed
// here, but the same limit also bounds the time.
bool check_lcs_size(Call& call, const Entry* a, const Entry* b) {
  const auto side = [&](const Entry* entry) {
    return 1 + (entry != nullptr ? call.store.string(*entry).size() : 0);
  };
  return side(a) <= max_string_bytes(call) / sizeof(uint32_t) / side(b) ||
         fail(call, "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len");
}

void write_lcs_positions(Call& call, std::vector<CommonRun> runs, const LcsOptions& options) {
  size_t total = 0;
  for (const CommonRun& run : runs) total += run.length;
  std::erase_if(runs, [&](const CommonRun& run) {
    return static_cast<int64_t>(run.length) < options.min_length;
  });
  call.reply.map(2);
  call.reply.bulk("matches");
  call.reply.array(runs.size());
  for (const CommonRun& run : runs) {
    call.reply.array(options.with_lengths ? 3 : 2);
    for (const size_t first : {run.in_a, run.in_b}) {
      call.reply.array(2);
      write_count(call, first);
      write_count(call, first + run.length - 1);
    }
    if (options.with_lengths) write_count(call, run.length);
  }
  call.reply.bulk("len");
  write_count(call, total);
}

void lcs_command(Call& call) {
  const Entry* entries[] = {call.store.find(call.key(1), Lookup::kRead),
                            call.store.find(call.key(2), Lookup::kRead)};
  for (const Entry* entry : entries) {
    if (entry != nullptr && entry->type() != Type::kString) {
      return call.reply.error("ERR The specified keys must contain string values");
    }
  }
  LcsOptions options;
  if (!read_lcs_options(call, options) || !check_lcs_size(call, entries[0], entries[1])) return;
  std::string scratch[2];
  const auto text = [&](size_t i) {
    return entries[i] != nullptr ? call.store.string(*entries[i]).flat(scratch[i]) : "";
  };
  const std::string_view a = text(0);
  const std::string_view b = text(1);

  if (options.length) return write_count(call, common_subsequence_length(a, b));
  std::vector<CommonRun> runs = common_subsequence(a, b);
  if (options.positions) return write_lcs_positions(call, std::move(runs), options);
  std::string common;
  for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
    common += a.substr(run->in_a, run->length);
  }
  call.reply.bulk(common);
}

}  // namespace

void add_lcs_commands(Registry& registry) { registry.add("lcs", lcs_command); }

}  // namespace stele::server
