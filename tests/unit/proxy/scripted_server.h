// The far side of a session with no index, played by a test: an arena whose records the test
// writes, a fabric whose completions it can hold back, and the requests that have come over the
// wire.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <map>

#include "common/protocol/checksum.h"
#include "common/protocol/messages.h"
#include "common/protocol/record.h"
#include "common/resp/request_parser.h"
#include "common/resp/writer.h"
#include "proxy/session/session_set.h"
#include "tests/unit/proxy/manual_loop.h"

namespace stele::proxy {

using Words = std::vector<std::string>;

class ScriptedServer {
 public:
  static constexpr int64_t kLeaseNs = kSecond;
  static constexpr uint64_t kSlabBytes = 1 << 20;

  explicit ScriptedServer(ManualLoop& loop) : loop_(loop) {}

  Endpoints endpoints() {
    Endpoints endpoints;
    endpoints.push_back(std::make_unique<Endpoint>(*this));
    return endpoints;
  }

  // Writes a new record in slab 0, and kills the key's last one.
  void set(const std::string& key, const std::string& value) {
    if (records_.contains(key)) stamp(records_[key].descriptor.head.offset, protocol::kDeadStamp);
    const auto bytes =
        static_cast<uint32_t>(protocol::kRecordHeaderBytes + key.size() + value.size());
    const uint64_t offset = std::exchange(used_bytes_, used_bytes_ + protocol::padded(bytes));
    stamp(offset, ++last_stamp_);
    (key + value)
        .copy(&arena_.at(offset + protocol::kRecordHeaderBytes), key.size() + value.size());
    records_[key].descriptor = {{offset, bytes, 0},
                                last_stamp_,
                                protocol::checksum(value),
                                protocol::kNoTtl,
                                static_cast<uint32_t>(value.size()),
                                0};
  }
  const protocol::Grant& grant(const std::string& key) const { return records_.at(key); }
  std::span<char> value(const std::string& key) {
    const protocol::Descriptor& descriptor = grant(key).descriptor;
    return {&arena_[descriptor.head.offset + protocol::kRecordHeaderBytes + key.size()],
            descriptor.value_bytes};
  }

  Wire& wire() { return loop_.wires.back(); }
  // The oldest that has not been taken; empty if there is none.
  Words take_request() {
    loop_.poll();
    resp::RequestParser parser;
    if (parser.parse(wire().sent, {}) != resp::RequestParser::Status::kComplete) return {};
    Words words(parser.args().begin(), parser.args().end());
    wire().sent.erase(0, parser.consumed());
    return words;
  }
  Words expect(std::string_view subcommand) {
    Words words = take_request();
    EXPECT_EQ(words.size() > 1 ? words[1] : "nothing", subcommand);
    return words;
  }
  void send(std::string_view bytes) {
    wire().incoming += bytes;
    loop_.poll();
  }
  template <typename Write>
  void send_with(Write write) {
    resp::Output output;
    write(output);
    send(output.take_string());
  }

  static protocol::Capabilities without_index() {
    protocol::Capabilities capabilities = protocol::Capabilities::all();
    capabilities.remove(protocol::Capability::kIndex);
    return capabilities;
  }
  void greet(protocol::Capabilities capabilities = without_index()) {
    expect("HELLO");
    send_with([&](resp::Output& output) {
      protocol::write_greeting(output, {.slots = protocol::SlotSet().set(),
                                        .lease_ms = kLeaseNs / kMillisecond,
                                        .arena_bytes = arena_.size(),
                                        .slab_bytes = kSlabBytes,
                                        .fabrics = {"scripted"},
                                        .capabilities = capabilities});
    });
    if (capabilities.has(protocol::Capability::kRestrict)) expect("HEED");
  }
  void grant_lease() {
    expect("RENEW");
    send(":" + std::to_string(kLeaseNs / kMicrosecond) + "\r\n");
  }
  void open_session(protocol::Capabilities capabilities = without_index()) {
    greet(capabilities);
    expect("ATTACH");
    send("$6\r\nticket\r\n");
    grant_lease();
  }

  // Answers a FETCH as a server would, and returns the keys that it asked for.
  Words answer_fetch() {
    Words keys = expect("FETCH");
    keys.erase(keys.begin(), keys.begin() + std::min<ptrdiff_t>(std::ssize(keys), 3));
    send_with([&](resp::Output& output) {
      resp::Writer reply(output, resp::Protocol::kResp2);
      reply.array(keys.size());
      for (const std::string& key : keys) {
        if (!records_.contains(key)) {
          protocol::write_fetched(output, absent_kind);
          continue;
        }
        protocol::begin_fetched_string(output, &grant(key));
        const std::span<char> bytes = value(key);
        bytes.size() < protocol::kLargeValueBytes ? reply.bulk({bytes.data(), bytes.size()})
                                                  : reply.null();
      }
    });
    return keys;
  }

  protocol::Fetched::Kind absent_kind = protocol::Fetched::Kind::kMissing;
  // While it is set, reads stay in flight, and take their bytes only afterwards.
  bool holds_reads = false;
  size_t bytes_read = 0;

 private:
  class Peer final : public rdma::Peer {
    State state() override { return State::kReady; }
    std::string failure() const override { return ""; }
  };

  class Endpoint final : public rdma::Endpoint {
   public:
    explicit Endpoint(ScriptedServer& server) : server_(server) {}

    std::string_view name() const override { return "scripted"; }
    std::string device() const override { return ""; }
    std::string address() const override { return "here"; }
    rdma::Limits limits() const override { return {1 << 16, 64, /*synchronous=*/false}; }
    std::span<char> landing() override { return landing_; }
    std::unique_ptr<rdma::Peer> connect(std::string_view /*ticket*/, uint64_t /*bytes*/) override {
      return std::make_unique<Peer>();
    }
    size_t post(std::span<const rdma::Read> reads) override {
      in_flight_.insert(in_flight_.end(), reads.begin(), reads.end());
      return reads.size();
    }
    size_t poll(std::span<rdma::Completion> completions) override {
      size_t count = 0;
      while (!server_.holds_reads && !in_flight_.empty() && count < completions.size()) {
        const rdma::Read read = in_flight_.front();
        in_flight_.pop_front();
        std::memcpy(read.into, &server_.arena_.at(read.offset), read.bytes);
        server_.bytes_read += read.bytes;
        completions[count++] = {read.tag, true};
      }
      return count;
    }
    std::string last_error() const override { return ""; }
    int wait_fd() const override { return -1; }
    bool prepare_wait() override { return false; }

   private:
    ScriptedServer& server_;
    std::vector<char> landing_ = std::vector<char>(1 << 20);
    std::deque<rdma::Read> in_flight_;
  };

  void stamp(uint64_t offset, uint64_t stamp) {
    std::memcpy(&arena_.at(offset), &stamp, sizeof stamp);
  }

  ManualLoop& loop_;
  std::vector<char> arena_ = std::vector<char>(2 * kSlabBytes);
  uint64_t used_bytes_ = 0;
  uint64_t last_stamp_ = 100;
  std::map<std::string, protocol::Grant> records_;
};

}  // namespace stele::proxy
