// HyperLogLogs, as strings in Redis's format.
//
// The header is "HYLL", a byte for the form, three unused bytes, and the last estimate in 64
// little-endian bits, of which the highest says that it is stale. Then come 16,384 registers. The
// dense form packs them in six bits each, from the low end of each byte. The sparse form lists runs
// of equal ones, with each length and value stored less one:
//
//     00llllll             up to 64 zeros
//     01llllll llllllll    up to 16,384 zeros
//     1vvvvvll             up to four of a value up to 32
//
// The same registers can be cut into runs in many ways. The edits here cut them as Redis does, so
// the same commands give the same bytes.
//
// A client can store any string. Every function takes a `sketch` that is well_formed(), and trusts
// nothing else about it: one whose runs do not add up is corrupt.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stele::server::hll {

inline constexpr size_t kHeaderBytes = 16;
inline constexpr size_t kRegisters = 16384;

using Registers = std::array<uint8_t, kRegisters>;

// That a register must be at least some value.
struct Observation {
  static Observation of(std::string_view element);

  uint32_t index;
  uint8_t value;
};

// What an observation would do to a sketch. It holds until that changes, and for any copy.
struct Probe {
  enum class Effect : uint8_t { kNone, kRaises, kCorrupt };

  Observation observation;
  Effect effect;
  // In the sparse form: where the register's run is, where the one before it is (or the same, if
  // there is none), and the first register that it covers.
  size_t run_at = 0;
  size_t previous_at = 0;
  size_t first_index = 0;
};

// `header` is the first kHeaderBytes of a string of `bytes`, or all of a shorter one.
bool well_formed(std::string_view header, size_t bytes);
bool is_dense(std::string_view sketch);
std::string_view empty_sketch();

Probe probe(std::string_view sketch, Observation observation);
// For a probe that raises. The sketch turns dense rather than grow beyond `max_sparse_bytes`. If
// that shows it to be corrupt, it is left as it was and the result is false.
bool raise(std::string& sketch, const Probe& probe, size_t max_sparse_bytes);

// Raises `registers` to those of the sketch. False if it is corrupt.
bool merge_into(Registers& registers, std::string_view sketch);
// In these two, the sketch has been merged into `registers`, and gets their values.
void assign_dense(std::string& sketch, const Registers& registers);
void assign_sparse(std::string& sketch, const Registers& registers, size_t max_sparse_bytes);

// Nothing if the sketch is corrupt.
std::optional<uint64_t> estimate(std::string_view sketch);
uint64_t estimate(const Registers& registers);

// The header's copy of the estimate, which every change above marks as stale.
std::optional<uint64_t> cached_estimate(std::string_view sketch);
void cache_estimate(std::string& sketch, uint64_t estimate);
void forget_estimate(std::string& sketch);

}  // namespace stele::server::hll
