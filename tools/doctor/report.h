// What the doctor found, and its two printed forms.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stele::doctor {

// kAbsent is for what this host need not have. Only kFailed changes the exit status.
enum class Status { kOk, kAbsent, kWarning, kFailed };

struct Measurement {
  uint32_t bytes;
  double median_us;  // of one read at a time
  double p99_us;
  double reads_per_second;  // with several in flight

  double megabytes_per_second() const { return reads_per_second * bytes / 1e6; }
};

struct Finding {
  std::string name;
  Status status = Status::kOk;
  std::string detail;  // unless all is well, the likely cause and its fix
  std::optional<bool> one_sided;
  std::vector<Measurement> measurements;
  std::optional<bool> can_write;
  std::optional<bool> unsolicited_receive;
  std::string fabric;  // that carries a stream
};

struct Report {
  bool fake_device = false;
  std::vector<Finding> devices;
  std::vector<Finding> fabrics;
  std::vector<Finding> writes;  // each device, and each fabric
  std::vector<Finding> host;
  std::vector<Finding> server;  // the connection, each fabric that it offers, writes, any cluster

  bool ok() const;
};

std::string to_text(const Report& report);
std::string to_json(const Report& report);

}  // namespace stele::doctor
