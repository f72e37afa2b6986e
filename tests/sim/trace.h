// The log of a run that is replayed. It takes the place of the programs' own, so that each line has
// the simulated time and the host.
#pragma once

namespace stele::sim {

// Until then nothing is shown.
void show_log();

}  // namespace stele::sim
