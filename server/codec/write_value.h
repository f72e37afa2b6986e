// Writes a key's value in the form that Redis 7.0 would give it with its default settings.
//
// The form's byte is left to the caller, since a snapshot has the key between that and the value.
#pragma once

#include "server/codec/encoder.h"
#include "server/codec/format.h"
#include "server/codec/steps.h"
#include "server/records/arena.h"
#include "server/records/entry.h"

namespace stele::server::rdb {

Form form_of(const Entry& entry);
void write_value(const Entry& entry, Arena& arena, Encoder output);

// The same for a collection that is under no key. It may not change before the last step, and each
// writes a few of its elements.
Form form_of(Type type, const Object& collection);
Steps write_value(Type type, const Object& collection, Encoder output);

}  // namespace stele::server::rdb
