#include "tests/fake_efa/settings.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

#include "tests/fake_efa/failure.h"

namespace stele::fake_efa {
namespace {

std::string_view variable(const std::string& name) {
  const char* value = std::getenv(("STELE_FAKE_EFA_" + name).c_str());
  return value != nullptr ? value : "";
}

[[noreturn]] void reject_variable(const std::string& name, const std::string& expected) {
  cannot_start("STELE_FAKE_EFA_" + name + " is '" + std::string(variable(name)) + "'; it must be " +
               expected);
}

template <typename Number>
std::optional<Number> number_variable(const std::string& name, uint64_t least, uint64_t most) {
  const std::string_view text = variable(name);
  if (text.empty()) return std::nullopt;
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const bool in_range = value >= static_cast<Number>(least) && value <= static_cast<Number>(most);
  if (error != std::errc() || end != text.end() || !in_range) {
    reject_variable(name, "a number from " + std::to_string(least) + " to " + std::to_string(most));
  }
  return value;
}

template <typename Number>
void override_from(const std::string& name, uint64_t least, uint64_t most, Number& setting) {
  setting = number_variable<Number>(name, least, most).value_or(setting);
}

void override_switch(const std::string& name, bool& setting) {
  setting = number_variable<uint32_t>(name, 0, 1).value_or(setting ? 1 : 0) == 1;
}

Capabilities capabilities_variable() {
  const std::string_view text = variable("CAPS");
  if (text.empty() || text == "full") return Capabilities::kFull;
  if (text == "read-only") return Capabilities::kReadOnly;
  if (text == "no-read") return Capabilities::kNoRead;
  reject_variable("CAPS", "full, read-only or no-read");
}

bool old_rdma_core_variable() {
  const std::string_view text = variable("RDMA_CORE");
  if (!text.empty() && text != "44") reject_variable("RDMA_CORE", "44, or unset");
  return !text.empty();
}

}  // namespace

Settings Settings::from_environment() {
  constexpr uint64_t kAny = std::numeric_limits<uint64_t>::max();
  Settings settings;
  settings.seed = number_variable<uint64_t>("SEED", 0, kAny);
  override_from("FAIL_RATE", 0, 1, settings.fail_rate);
  override_from("WRITE_FAIL_RATE", 0, 1, settings.write_fail_rate);
  override_from("DUPLICATE_RATE", 0, 1, settings.duplicate_rate);
  override_from("LATE_US", 0, 600'000'000, settings.late_us);
  override_switch("DROP_WRITES", settings.drop_writes);
  override_from("DELAY_US", 0, 600'000'000, settings.delay_us);
  override_from("MAX_READ", 1, settings.max_read_bytes, settings.max_read_bytes);
  override_from("QUEUE_DEPTH", 1, settings.queue_depth, settings.queue_depth);
  override_from("MAX_RECEIVES", 1, settings.max_receives, settings.max_receives);
  override_from("MAX_COMPLETIONS", 1, settings.max_completions, settings.max_completions);
  override_from("MEMLOCK", 0, kAny, settings.memlock_bytes);
  override_from("DEVICES", 0, kMaxDevices, settings.devices);
  settings.capabilities = capabilities_variable();
  settings.old_rdma_core = old_rdma_core_variable();
  override_switch("BLACKHOLE", settings.blackhole);
  override_from("GIVE_UP_MS", 0, 600'000, settings.give_up_ms);
  override_switch("STOPPED_IS_SILENT", settings.stopped_is_silent);
  override_from("ZONE", 0, 255, settings.zone);
  override_from("MAX_QUEUE_PAIRS", 0, kMaxQueuePairs, settings.max_queue_pairs);
  override_from("MAX_HANDLES", 0, kMaxAddressHandles, settings.max_address_handles);
  override_from("MAX_PAGES", 0, kAny, settings.max_pages);
  override_from("MAX_WRITABLE_PAGES", 0, kAny, settings.max_writable_pages);
  override_from("MAX_REGION", 1, kAny, settings.max_region_bytes);
  override_from("MAX_BATCH", 1, settings.max_batch, settings.max_batch);
  override_switch("LOW_LATENCY", settings.low_latency);
  override_switch("NOTIFICATIONS", settings.notifications);
  override_switch("UNSOLICITED_RECEIVE", settings.unsolicited_receive);
  settings.host_path = variable("HOST");
  settings.stats_path = variable("STATS");
  return settings;
}

}  // namespace stele::fake_efa
