// What `status` prints. Neither form holds the cluster's secret.
#pragma once

#include <string>

#include "tools/cluster/health.h"

namespace stele::cluster::tool {

std::string to_table(const View& view, const Health& health);
std::string to_json(const View& view, const Health& health);

}  // namespace stele::cluster::tool
