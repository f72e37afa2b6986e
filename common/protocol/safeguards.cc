#include "common/protocol/safeguards.h"

namespace stele::lease {

[[gnu::weak]] bool enforced(Safeguard /*safeguard*/) { return true; }

}  // namespace stele::lease
