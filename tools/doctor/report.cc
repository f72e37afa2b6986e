#include "tools/doctor/report.h"

#include <fmt/core.h>

#include <array>
#include <string_view>

#include "common/base/text.h"
#include "common/base/version.h"

namespace stele::doctor {
namespace {

struct Section {
  std::string_view title;
  std::string_view key;
  std::vector<Finding> Report::*findings;
};

constexpr std::array kSections{
    Section{"Devices", "devices", &Report::devices},
    Section{"Fabrics", "fabrics", &Report::fabrics}, Section{"Writes", "writes", &Report::writes},
    Section{"Host", "host", &Report::host}, Section{"Server", "server", &Report::server}};

std::string_view status_name(Status status) {
  constexpr std::array kNames{"ok", "absent", "warning", "failed"};
  return kNames.at(static_cast<size_t>(status));
}

// A server's words end up in a finding, and must not drive the terminal or break the JSON.
std::string json_string(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

template <typename Item, typename Format>
std::string json_array(const std::vector<Item>& items, std::string_view separator, Format format) {
  std::string json;
  for (const Item& item : items) {
    json.append(json.empty() ? "" : ",").append(separator).append(format(item));
  }
  return "[" + json + "]";
}

std::string measurement_json(const Measurement& row) {
  return fmt::format(
      R"({{"bytes": {}, "median_us": {:.3f}, "p99_us": {:.3f}, "reads_per_second": {:.0f}, )"
      R"("megabytes_per_second": {:.3f}}})",
      row.bytes, row.median_us, row.p99_us, row.reads_per_second, row.megabytes_per_second());
}

std::string finding_json(const Finding& finding) {
  std::string json =
      fmt::format(R"({{"name": {}, "status": "{}", "detail": {})", json_string(finding.name),
                  status_name(finding.status), json_string(finding.detail));
  if (finding.one_sided) json += fmt::format(R"(, "one_sided": {})", *finding.one_sided);
  if (finding.can_write) json += fmt::format(R"(, "can_write": {})", *finding.can_write);
  if (finding.unsolicited_receive)
    json += fmt::format(R"(, "unsolicited_receive": {})", *finding.unsolicited_receive);
  if (!finding.fabric.empty()) json += R"(, "fabric": )" + json_string(finding.fabric);
  if (!finding.measurements.empty()) {
    json +=
        R"(, "measurements": )" + json_array(finding.measurements, "\n      ", measurement_json);
  }
  return json + "}";
}

// Continues `line` with `words`, in a column that ends at the 100th character.
std::string wrapped(std::string line, std::string_view words) {
  constexpr size_t kIndent = 24;
  constexpr size_t kWidth = 100 - kIndent;
  while (words.size() > kWidth) {
    const size_t space = words.rfind(' ', kWidth);
    if (space == std::string_view::npos) break;
    line.append(words.substr(0, space)).append("\n").append(kIndent, ' ');
    words.remove_prefix(space + 1);
  }
  return line.append(words).append("\n");
}

std::string finding_text(const Finding& finding) {
  std::string text =
      wrapped(fmt::format("  {:<8} {:<12} ", status_name(finding.status), printable(finding.name)),
              printable(finding.detail));
  if (finding.measurements.empty()) return text;
  text += fmt::format("{:>18}{:>12}{:>12}{:>12}{:>12}\n", "bytes", "median us", "p99 us", "reads/s",
                      "MB/s");
  for (const Measurement& row : finding.measurements) {
    text += fmt::format("{:>18}{:>12.2f}{:>12.2f}{:>12.0f}{:>12.1f}\n", row.bytes, row.median_us,
                        row.p99_us, row.reads_per_second, row.megabytes_per_second());
  }
  return text;
}

}  // namespace

bool Report::ok() const {
  for (const Section& section : kSections) {
    for (const Finding& finding : this->*section.findings) {
      if (finding.status == Status::kFailed) return false;
    }
  }
  return true;
}

std::string to_text(const Report& report) {
  std::string text;
  if (report.fake_device) {
    text += "The fake EFA device is loaded. Nothing below says anything about hardware.\n\n";
  }
  for (const Section& section : kSections) {
    const std::vector<Finding>& findings = report.*section.findings;
    if (findings.empty()) continue;
    text.append(section.title).append("\n");
    for (const Finding& finding : findings) text += finding_text(finding);
    text += '\n';
  }
  return text + (report.ok() ? "Nothing failed.\n" : "Something failed: see above.\n");
}

std::string to_json(const Report& report) {
  std::string json = fmt::format("{{\n  \"version\": \"{}\",\n  \"ok\": {},\n  \"fake_device\": {}",
                                 kVersion, report.ok(), report.fake_device);
  for (const Section& section : kSections) {
    json += fmt::format(",\n  \"{}\": {}", section.key,
                        json_array(report.*section.findings, "\n    ", finding_json));
  }
  return json + "\n}\n";
}

}  // namespace stele::doctor
