#include "tools/run/proxies.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <string_view>
#include <system_error>

#include "tools/run/text.h"

namespace stele::run {

std::vector<std::string> list_proxies() {
  constexpr std::string_view kPrefix = "@stele-bypass/";
  // Accepted connections are listed under their listener's name too, but without this flag.
  constexpr std::string_view kListening = "00010000";
  constexpr size_t kFlagsColumn = 3;
  constexpr size_t kNameColumn = 7;

  const std::unique_ptr<FILE, int (*)(FILE*)> table(std::fopen("/proc/net/unix", "re"),
                                                    &std::fclose);
  if (!table) throw std::system_error(errno, std::generic_category(), "cannot read /proc/net/unix");
  std::vector<std::string> addresses;
  std::array<char, 512> line{};
  while (std::fgets(line.data(), line.size(), table.get()) != nullptr) {
    const std::vector<std::string> columns = split(line.data(), " \n");
    if (columns.size() > kNameColumn && columns[kFlagsColumn] == kListening &&
        columns[kNameColumn].starts_with(kPrefix)) {
      addresses.push_back(columns[kNameColumn].substr(kPrefix.size()));
    }
  }
  std::sort(addresses.begin(), addresses.end());
  // The table is read in pieces, and may repeat a row while sockets come and go.
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
  return addresses;
}

}  // namespace stele::run
