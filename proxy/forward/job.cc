#include "proxy/forward/job.h"

#include <algorithm>
#include <cassert>
#include <map>

#include "common/protocol/safeguards.h"
#include "common/resp/reply_parser.h"
#include "proxy/forward/cluster_rules.h"

namespace stele::proxy {
namespace {

class ResendJob final : public Job {
 public:
  ResendJob(const commands::Command* command, KeptRequest request, size_t shard, bool reply_wanted)
      : Job(command, command == nullptr && !reply_wanted), shard_(shard) {
    parts().push_back({.request = std::move(request)});
  }

  void plan(const ClusterMap& map, const protocol::SlotMap& slots) override {
    if (command() == nullptr) {
      parts().front().placement = map.has_slots(shard_) ? Placement::at(shard_) : Placement{};
      return;
    }
    for (Part& part : std::exchange(parts(), {})) {
      if (!part.due()) {
        parts().push_back(std::move(part));
      } else if (const std::string_view error = place(std::move(part), slots); !error.empty()) {
        return fail(std::string(error));
      }
    }
  }

 private:
  // Adds it to the parts, as one or as several, or else gives an error.
  std::string_view place(Part part, const protocol::SlotMap& slots) {
    const ParsedRequest request(part.request);
    std::vector<size_t> positions;
    part.placement = Placement::of(*request, slots, positions);
    if (part.placement.kind == Placement::Kind::kUnserved)
      return "CLUSTERDOWN Hash slot not served";
    if (part.placement.kind != Placement::Kind::kSeveralShards) {
      parts().push_back(std::move(part));
      return {};
    }
    if (const std::string_view error = splitting_error(*request); !error.empty()) return error;

    std::map<int, std::pair<std::vector<std::string_view>, std::vector<uint32_t>>> by_owner;
    for (uint32_t key = 0; key < positions.size(); ++key) {
      auto& [words, keys] = by_owner[slots.owner(request->args[positions[key]])];
      if (words.empty()) words.push_back(request->args[0]);
      const resp::Args pair = request->args.subspan(positions[key], command()->keys.step);
      words.insert(words.end(), pair.begin(), pair.end());
      keys.push_back(part.keys.empty() ? key : part.keys[key]);
    }
    for (auto& [owner, share] : by_owner) {
      parts().push_back(
          {Placement::at(owner), KeptRequest::frame(share.first), std::move(share.second)});
    }
    return {};
  }

  void merge(std::span<resp::Output* const> replies, resp::Output& output) override {
    if (replies.size() == 1) return output.splice(*replies.front());
    const commands::Merge merge = command()->routing.merge;
    if (merge != commands::Merge::kKeyOrder) return merger_for(merge, {})(replies, output);
    std::vector<uint16_t> sources;
    for (size_t i = 0; i < parts().size(); ++i) {
      for (const uint32_t key : parts()[i].keys) {
        sources.resize(std::max<size_t>(sources.size(), key + 1));
        sources[key] = static_cast<uint16_t>(i);
      }
    }
    merger_in_key_order(std::move(sources))(replies, output);
  }

  size_t shard_;
};

class BroadcastJob final : public Job {
 public:
  BroadcastJob(const Request& request, Merger merger)
      : Job(request.command, request.command->routing.has(commands::kBestEffort)),
        request_(KeptRequest::of(request)),
        merger_(std::move(merger)) {}

  void plan(const ClusterMap& map, const protocol::SlotMap& /*slots*/) override {
    if (std::exchange(moves_, map.moves()) == map.moves()) return;
    if (!parts().empty() && !protocol::enforced(protocol::Safeguard::kBroadcastsNoticeMoves))
      return;
    std::erase_if(parts(), [this](const Part& part) {
      return part.due() || command()->routing.has(commands::kChangesNothing);
    });
    if (!parts().empty() && command()->has(commands::kWrite)) {
      return fail("TRYAGAIN slots moved while the command ran, so only some shards have run it");
    }
    for (const size_t shard : map.shards_with_slots()) {
      const auto is_there = [shard](const Part& part) { return part.placement.shard == shard; };
      if (std::ranges::none_of(parts(), is_there))
        parts().push_back({Placement::at(shard), request_});
    }
  }

 private:
  void merge(std::span<resp::Output* const> replies, resp::Output& output) override {
    merger_(replies, output);
  }

  KeptRequest request_;
  Merger merger_;
  uint64_t moves_ = 0;  // the map's, when the parts were placed; never zero then
};

// From its lowest bits up, a cursor has the shard, that shard's epoch, since each server orders its
// keys in its own way, a digest of the slots, and the server's own cursor.
class ScanJob final : public Job {
 public:
  ScanJob(const Request& request, uint64_t cursor)
      : Job(request.command, false), request_(KeptRequest::of(request)), cursor_(cursor) {}

  void plan(const ClusterMap& map, const protocol::SlotMap& /*slots*/) override {
    const std::vector<size_t>& shards = map.shards_with_slots();
    size_t shard = cursor_ % (1 << kShardBits);
    const bool same_slots =
        cursor_ != 0 && map.has_slots(shard) &&
        start_of(map, shard) >> kDigestShift == cursor_ % kOwnUnit >> kDigestShift;
    if (!same_slots) shard = shards.front();
    start_ = start_of(map, shard);
    const auto next = std::ranges::upper_bound(shards, shard);
    next_start_ = next != shards.end() ? start_of(map, *next) : 0;

    const ParsedRequest request(request_);
    std::vector<std::string_view> words(request->args.begin(), request->args.end());
    const std::string own = std::to_string(cursor_ % kOwnUnit == start_ ? cursor_ / kOwnUnit : 0);
    words[1] = own;
    parts().clear();
    parts().push_back({Placement::at(shard), KeptRequest::frame(words)});
  }

 private:
  static constexpr int kShardBits = 7;
  static constexpr int kDigestShift = kShardBits + 4;
  static constexpr uint64_t kOwnUnit = uint64_t{1} << (kDigestShift + 16);
  static_assert(protocol::kMaxShards <= 1 << kShardBits);

  static uint64_t start_of(const ClusterMap& map, size_t shard) {
    const uint64_t epoch_and_shard =
        static_cast<uint64_t>(map.shard(shard).epoch) << kShardBits | shard;
    return (map.slots_digest() << kDigestShift | epoch_and_shard % (1 << kDigestShift)) % kOwnUnit;
  }

  void merge(std::span<resp::Output* const> replies, resp::Output& output) override {
    rewrite_scan_cursor(
        replies.front()->take_string(),
        [this](uint64_t own) { return own != 0 ? own * kOwnUnit + start_ : next_start_; }, output);
  }

  KeptRequest request_;
  uint64_t cursor_;
  uint64_t start_ = 0;  // the cursor at which the shard in hand begins
  uint64_t next_start_ = 0;
};

}  // namespace

std::unique_ptr<Job> Job::resend(KeptRequest request, size_t shard, bool reply_wanted) {
  const commands::Command* command = ParsedRequest(request)->command;
  return std::make_unique<ResendJob>(command, std::move(request), shard, reply_wanted);
}

std::unique_ptr<Job> Job::broadcast(const Request& request, Merger merger) {
  return std::make_unique<BroadcastJob>(request, std::move(merger));
}

std::unique_ptr<Job> Job::scan(const Request& request, uint64_t cursor) {
  return std::make_unique<ScanJob>(request, cursor);
}

void Job::fail(std::string error) {
  assert(!error.empty());
  error_ = std::move(error);
  parts_.clear();
}

bool Job::due() const {
  return error_.empty() && (parts_.empty() || std::ranges::any_of(parts_, &Part::due));
}

bool Job::done() const {
  return !due() && std::ranges::all_of(parts_, [](const Part& part) {
    return part.attempt->unanswered == 0 && !part.attempt->broken;
  });
}

void Job::write_reply(resp::Output& output) {
  assert(done());
  if (!error_.empty()) return resp::Writer(output, resp::Protocol::kResp2).error(error_);
  std::vector<resp::Output*> replies;
  replies.reserve(parts_.size());
  for (const Part& part : parts_) replies.push_back(&part.attempt->buffer);
  merge(replies, output);
}

}  // namespace stele::proxy
