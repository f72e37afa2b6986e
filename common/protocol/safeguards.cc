#include "common/protocol/safeguards.h"

namespace stele::protocol {

[[gnu::weak]] bool enforced(Safeguard /*safeguard*/) { return true; }

}  // namespace stele::protocol
