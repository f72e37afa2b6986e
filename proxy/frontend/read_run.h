// A run of consecutive GETs and MGETs of one client, answered by one-sided reads.
//
//   plan     fix a descriptor for every key that has one
//   pause    if one is stale, let the loop bring any that has been pushed, and plan again
//   fetch    ask for the others over RESP, all at one instant
//   read     post the reads together, only now that the fetch has been answered
//   digest   checksum large values a piece at a time, copying them too if the arena is mapped
//   answer   check every read, and reply up to the first request with a refused one
//
// A record held before the fetch and seen current after it was current throughout, so the accepted
// reads of one server form a snapshot. The run only looks at the client's input. What it did not
// answer stays there, and the results in hand for it are thrown away.
//
// Runs are pooled, and a warm one allocates nothing. Once started it always settles, since fetches
// and reads have deadlines.
#pragma once

#include <memory>
#include <vector>

#include "common/protocol/checksum.h"
#include "common/resp/request_parser.h"
#include "proxy/forward/request.h"
#include "proxy/reader/descriptor_cache.h"
#include "proxy/reader/session.h"
#include "proxy/reader/value_memory.h"

namespace stele::proxy {

class Client;
class Worker;

class ReadRun {
 public:
  struct Outcome {
    size_t consumed_bytes = 0;           // of the requests that were answered
    Fallback refusal = Fallback::kNone;  // of the next request, if it was refused
    size_t plain_requests = 0;  // how many must now be forwarded; if none, a new run may succeed
  };

  explicit ReadRun(Worker& worker);
  ~ReadRun();

  // Whether `input` begins with a whole request that is not a read.
  bool begins_with_other(std::string_view input, const resp::RequestLimits& limits);

  // Takes `first`, and the reads that follow it in `rest`. If the run has not settled on return,
  // the client is served when it has.
  void start(Client& client, const Request& first, std::string_view rest, int64_t now_ns);
  bool settled() const { return stage_ == Stage::kSettled; }
  // Leaves the run ready to be started again.
  Outcome answer(resp::Writer reply);

 private:
  enum class Stage : uint8_t { kPausing, kFetching, kReading, kDigesting, kSettled };
  enum class Source : uint8_t { kRead, kNearCopy, kUnknown, kFetchedValue, kMissing, kOtherType };

  // One key. For kFetchedValue only `held.value_bytes` has a meaning.
  struct Item {
    CachedDescriptor held;
    std::string_view key;
    ReplySpace space;  // where a large record lands, or its near copy lies; others use scratch_
    uint32_t scratch_offset;
    uint32_t near_bytes;
    uint64_t near_stamp;
    uint64_t checksum;  // of a large value, once digested
    uint16_t shard;
    Source source;
    Fallback why_fetched;
    Fallback refusal;
    bool ask_plainly;
    bool to_keep;  // in the near cache
  };

  struct Command {
    size_t end_item;
    size_t end_byte;
    bool multiple;
  };

  // The part of the run that concerns one server.
  struct Leg final : rdma::Batch, Session::Fetcher {
    Leg(ReadRun& owner, Session& server) : run(owner), session(server) {}
    void on_done() override { run.on_reads_done(*this); }
    void on_fetched(std::string_view reply, int64_t requested_ns) override {
      run.on_fetched(*this, reply, requested_ns);
    }

    ReadRun& run;
    Session& session;
    std::vector<uint32_t> items;  // those being fetched, and later the item of each read
  };

  void add(resp::Args args, size_t end_byte);
  void plan(int64_t now_ns);
  void plan_item(Item& item, int64_t now_ns);
  void keep_affordable();
  void fetch(int64_t now_ns);
  void follow_if_worthwhile(const Item& item);
  void on_fetched(Leg& leg, std::string_view reply, int64_t requested_ns);
  void take_fetched(Item& item, const protocol::Fetched& fetched, Leg& leg, int64_t requested_ns);
  void read();
  void find_space(Item& item);
  void queue_reads(uint32_t position);
  void on_reads_done(Leg& leg);
  void digest();
  // Returns the bytes dealt with.
  size_t digest_some(Item& item, size_t budget_bytes);
  void on_turn();
  void resume();

  Fallback check(const Item& item, int64_t now_ns);
  void write_item(Item& item, bool multiple, resp::Writer reply, int64_t now_ns);
  void write_large(Item& item, resp::Output& output, int64_t now_ns);
  void refuse(const Item& item);

  bool attached(const Item& item) const;
  uint32_t take_scratch(size_t bytes);
  char* record_of(const Item& item) {
    return item.space.keeper ? item.space.bytes : scratch_.data() + item.scratch_offset;
  }

  Worker& worker_;
  std::vector<std::unique_ptr<Leg>> legs_;  // one for each shard
  resp::RequestParser lookahead_;
  std::unique_ptr<net::Timer> turn_timer_;
  protocol::RunningChecksum running_;
  protocol::Grant grant_{};

  Ref<Client> client_;
  Ref<Block> input_;  // keeps the keys in place
  int db_ = 0;
  Stage stage_ = Stage::kSettled;
  size_t awaited_ = 0;
  std::vector<Command> commands_;
  std::vector<Item> items_;
  std::vector<char> scratch_;
  size_t scratch_used_ = 0;
  size_t digest_item_ = 0;
  size_t digest_extent_ = 0;
  size_t digest_extent_bytes_ = 0;
  size_t digest_value_bytes_ = 0;
};

}  // namespace stele::proxy
