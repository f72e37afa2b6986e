// A depth-first search for an order, which remembers its dead ends. It seldom turns back, because
// values and far deadlines are unique: one that is still to be read cannot be overwritten.
#include "tests/sim/checker/checker.h"

#include <algorithm>
#include <array>
#include <deque>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "tests/sim/checker/steps.h"

namespace stele::sim {
namespace {

constexpr int64_t kTickNs = 1'000'000;
constexpr size_t kEveryOption = std::numeric_limits<size_t>::max();
// In operations placed.
constexpr size_t kCloseTogether = 16;
constexpr size_t kForEver = std::numeric_limits<size_t>::max();
constexpr std::array<size_t, 5> kPatiences = {kForEver, 64, 32, 16, 8};

struct Cell {
  uint32_t value = kMissing;
  uint32_t deadline = 0;
  int64_t may_expire_ns = kNever;
  int64_t must_expire_ns = kNever;

  bool operator==(const Cell&) const = default;
};
using Cells = std::array<Cell, kMaxKeys>;

uint64_t mixed(uint64_t x) {
  x = (x ^ (x >> 30) ^ 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

void set_ttl(Cell& cell, const Operation& operation, const Step& step, int64_t skew_ns) {
  cell.deadline = step.kind == Step::Kind::kExpire ? step.value : 0;
  const int64_t ttl_ms = step.ttl_ms;
  const int64_t ttl_ns = ttl_ms * kTickNs;
  const int64_t doubt_ns = ttl_ns / 16 + 2 * kTickNs + skew_ns;
  cell.may_expire_ns = ttl_ms == 0 ? kNever : operation.start_ns + ttl_ns - doubt_ns;
  cell.must_expire_ns =
      ttl_ms == 0 || operation.end_ns == kNever ? kNever : operation.end_ns + ttl_ns + doubt_ns;
}

class Search {
 public:
  // It places at most `max_options` optional operations close together, and none once `patience`
  // later operations have been placed. With kEveryOption and kForEver it takes no other short cut
  // either, and only then is a violation certain.
  Search(const History& history, size_t max_options, size_t patience);
  Verdict run(size_t max_effort);

 private:
  struct Node {
    const Operation* operation = nullptr;
    // An unanswered operation of which nobody saw a trace. These are not in the list.
    bool optional = false;
    bool placed = false;
    size_t position = 0;       // of an optional one: how many others came before it
    size_t started_after = 0;  // and how many of those in the list started before it
    uint32_t predecessor = 0;  // on its connection
    // The list of those still to be placed, by start. Node zero is its head.
    uint32_t previous = 0;
    uint32_t next = 0;
  };

  struct Frame {
    Cells before;
    uint64_t state;
    std::vector<uint32_t> choices;
    size_t tried = 0;
  };

  void add_option(const Operation& operation);
  Frame make_frame();
  // Those that may come next, the most urgent first. The optional ones are last.
  std::vector<uint32_t> candidates() const;
  // The keys on which an optional operation could be of use just now. On others it can wait.
  uint32_t keys_in_need(const Operation& operation) const;
  // Whether something else would have to overwrite this value before its last read.
  bool too_early(uint32_t index, const Step& store) const;
  bool place(uint32_t index);
  void take_back(uint32_t index);
  bool apply(const Operation& operation, const Step& step);
  void restore_reads(const Operation& operation, size_t steps);
  bool awaited(uint32_t value) const;
  bool deadline_awaited(uint32_t deadline) const;
  bool awaited(const Cell& cell) const {
    return awaited(cell.value) || deadline_awaited(cell.deadline);
  }
  uint64_t state_hash() const;
  std::vector<uint32_t> sorted_options_used() const;
  bool is_dead_end(uint64_t state);
  std::string describe_position() const;

  bool evicting_;
  int64_t skew_ns_;
  size_t max_options_;
  size_t patience_;
  bool thorough_;
  size_t effort_ = 0;
  std::deque<Operation> option_parts_;
  std::vector<Node> nodes_{Node{.placed = true}};
  std::vector<uint32_t> options_;
  std::unordered_map<uint32_t, uint32_t> reads_left_;
  std::unordered_map<uint32_t, uint32_t> deadline_reads_left_;
  std::unordered_map<uint32_t, int64_t> last_read_ns_;
  std::unordered_map<uint32_t, uint32_t> keys_read_under_;
  Cells cells_{};
  uint64_t placed_hash_ = 0;
  size_t placed_ = 0;
  std::vector<uint32_t> options_used_;
  // For each state, the sets of optional operations that had been used up when it led nowhere.
  std::unordered_multimap<uint64_t, std::vector<uint32_t>> dead_ends_;
};

Search::Search(const History& history, size_t max_options, size_t patience)
    : evicting_(history.evicting),
      skew_ns_(history.skew_ns),
      max_options_(max_options),
      patience_(patience),
      thorough_(max_options == kEveryOption && patience == kForEver) {
  for (const Operation& operation : history.operations) {
    for (const Step& step : operation.steps) {
      if (step.kind == Step::Kind::kDeadline) ++deadline_reads_left_[step.value];
      if (!reads_a_value(step)) continue;
      ++reads_left_[step.value];
      keys_read_under_[step.value] |= keys_of(step);
      last_read_ns_[step.value] = std::max(last_read_ns_[step.value], operation.start_ns);
    }
  }
  std::unordered_map<uint64_t, uint32_t> latest;
  std::vector<uint32_t> listed;
  for (const Operation& operation : history.operations) {
    const auto index = static_cast<uint32_t>(nodes_.size());
    const auto seen = [this](const Step& step) {
      return stores(step) ? awaited(step.value)
                          : step.kind == Step::Kind::kExpire && deadline_awaited(step.value);
    };
    if (operation.end_ns == kNever &&
        std::none_of(operation.steps.begin(), operation.steps.end(), seen)) {
      add_option(operation);
      continue;
    }
    nodes_.push_back({.operation = &operation,
                      .predecessor = std::exchange(latest[operation.connection], index)});
    listed.push_back(index);
  }
  std::stable_sort(listed.begin(), listed.end(), [this](uint32_t a, uint32_t b) {
    return nodes_[a].operation->start_ns < nodes_[b].operation->start_ns;
  });
  for (const uint32_t index : listed) {
    nodes_[index].previous = std::exchange(nodes_[0].previous, index);
    nodes_[nodes_[index].previous].next = index;
  }
  const auto start_of = [this](uint32_t i) { return nodes_[i].operation->start_ns; };
  for (const uint32_t i : options_) {
    nodes_[i].started_after =
        std::ranges::lower_bound(listed, start_of(i), {}, start_of) - listed.begin();
  }
}

// It is taken key by key, unless it moves values between keys.
void Search::add_option(const Operation& operation) {
  const bool whole = has_swap(operation);
  for (uint32_t key = 0; key < (whole ? 1 : kMaxKeys); ++key) {
    Operation part = operation;
    std::erase_if(part.steps, [&](const Step& step) { return !whole && step.key != key; });
    if (part.steps.empty()) continue;
    options_.push_back(static_cast<uint32_t>(nodes_.size()));
    nodes_.push_back({&option_parts_.emplace_back(std::move(part)), /*optional=*/true});
  }
}

Verdict Search::run(size_t max_effort) {
  std::vector<Frame> path = {make_frame()};
  std::optional<size_t> furthest;
  std::string explanation;
  while (nodes_[0].next != 0) {
    Frame& frame = path.back();
    if (frame.tried < frame.choices.size()) {
      if (place(frame.choices[frame.tried++])) {
        path.push_back(make_frame());
      } else {
        cells_ = frame.before;
      }
      continue;
    }
    if (placed_ > furthest) {
      furthest = placed_;
      explanation = describe_position();
    }
    if (!frame.choices.empty()) dead_ends_.emplace(frame.state, sorted_options_used());
    path.pop_back();
    if (path.empty()) return {Verdict::Kind::kViolation, explanation};
    if (++effort_ > max_effort) return {Verdict::Kind::kUndecided, explanation};
    take_back(path.back().choices[path.back().tried - 1]);
    cells_ = path.back().before;
  }
  return {};
}

Search::Frame Search::make_frame() {
  Frame frame{cells_, state_hash()};
  if (is_dead_end(frame.state)) return frame;
  frame.choices = candidates();
  // A read that is right as things stand loses nothing by going first.
  for (const uint32_t index : frame.choices) {
    if (nodes_[index].optional || !only_looks(*nodes_[index].operation)) continue;
    const bool right = place(index);
    if (right) take_back(index);
    if (std::exchange(cells_, frame.before) == frame.before && right) {
      frame.choices = {index};
      break;
    }
  }
  return frame;
}

std::vector<uint32_t> Search::candidates() const {
  std::vector<uint32_t> found;
  int64_t horizon_ns = kNever;
  for (uint32_t i = nodes_[0].next; i != 0; i = nodes_[i].next) {
    if (nodes_[i].operation->start_ns > horizon_ns) break;
    horizon_ns = std::min(horizon_ns, nodes_[i].operation->end_ns);
    if (nodes_[nodes_[i].predecessor].placed) found.push_back(i);
  }
  std::sort(found.begin(), found.end(), [this](uint32_t a, uint32_t b) {
    return nodes_[a].operation->end_ns < nodes_[b].operation->end_ns;
  });
  if (options_used_.size() >= max_options_ &&
      nodes_[options_used_[options_used_.size() - max_options_]].position + kCloseTogether >
          placed_) {
    return found;
  }
  const auto open = [&](uint32_t i) {
    const size_t waited = placed_ - std::min(placed_, nodes_[i].started_after);
    return !nodes_[i].placed && nodes_[i].operation->start_ns <= horizon_ns && waited < patience_;
  };
  uint32_t needy = 0;
  for (const uint32_t i : found) needy |= keys_in_need(*nodes_[i].operation);
  for (const uint32_t i : options_) {
    for (const Step& step : nodes_[i].operation->steps) {
      if (step.kind != Step::Kind::kSwap || !open(i)) continue;
      if (thorough_ || (needy & keys_of(step)) != 0) needy |= keys_of(step);
    }
  }
  const auto listed = std::ssize(found);
  for (const uint32_t i : options_) {
    const Operation& option = *nodes_[i].operation;
    if (!open(i) || ((needy & keys_of(option.steps[0])) == 0 && !has_swap(option))) continue;
    const auto alike = [&](uint32_t j) { return interchangeable(option, *nodes_[j].operation); };
    if (std::none_of(found.begin() + listed, found.end(), alike)) found.push_back(i);
  }
  return found;
}

uint32_t Search::keys_in_need(const Operation& operation) const {
  uint32_t keys = 0;
  for (const Step& step : operation.steps) {
    const Cell& cell = cells_[step.key];
    const bool overdue = operation.start_ns > cell.must_expire_ns;
    bool needy = step.kind == Step::Kind::kSwap || step.kind == Step::Kind::kEdit;
    if (step.kind == Step::Kind::kPresent) needy = cell.value == kMissing || overdue;
    if (step.kind == Step::Kind::kDeadline)
      needy = cell.value == kMissing || cell.deadline != step.value;
    if (step.kind == Step::Kind::kRead) {
      needy = step.value == kMissing ? cell.value != kMissing && !evicting_ : overdue;
    }
    if (needy) keys |= keys_of(step);
  }
  return keys;
}

bool Search::too_early(uint32_t index, const Step& store) const {
  if (thorough_ || !stores(store) || !awaited(store.value)) return false;
  // A value that is moved need not stay under this key to be read.
  const bool moves = keys_read_under_.at(store.value) != keys_of(store);
  if (moves || has_swap(*nodes_[index].operation)) return false;
  const int64_t read_ns = last_read_ns_.at(store.value);
  const auto displaces = [&](const Step& step) {
    return step.key == store.key && step.value != store.value &&
           step.kind != Step::Kind::kPresent && step.kind != Step::Kind::kDeadline &&
           step.kind != Step::Kind::kExpire;
  };
  const auto reads_it = [&](const Step& step) {
    return reads_a_value(step) && step.value == store.value;
  };
  int64_t displaced_ns = kNever;
  std::vector<uint64_t> displacing_connections;
  for (uint32_t i = nodes_[0].next; i != 0; i = nodes_[i].next) {
    const Operation& other = *nodes_[i].operation;
    if (other.start_ns > std::min(read_ns, displaced_ns)) break;
    if (has_swap(other)) return false;
    if (i == index) continue;
    if (std::ranges::count(displacing_connections, other.connection) > 0 &&
        std::ranges::any_of(other.steps, reads_it)) {
      return true;
    }
    if (std::ranges::none_of(other.steps, displaces)) continue;
    displacing_connections.push_back(other.connection);
    displaced_ns = std::min(displaced_ns, other.end_ns);
  }
  return displaced_ns < read_ns;
}

// On failure, and after take_back(), the caller restores the cells.
bool Search::place(uint32_t index) {
  Node& node = nodes_[index];
  const Operation& operation = *node.operation;
  const uint64_t state = node.optional ? state_hash() : 0;
  const auto early = [&](const Step& step) { return too_early(index, step); };
  if (std::any_of(operation.steps.begin(), operation.steps.end(), early)) return false;
  size_t done = 0;
  while (done < operation.steps.size() && apply(operation, operation.steps[done])) ++done;
  if (done < operation.steps.size() || (node.optional && state_hash() == state)) {
    restore_reads(operation, done);
    return false;
  }
  node.placed = true;
  if (node.optional) {
    node.position = placed_;
    options_used_.push_back(index);
    return true;
  }
  nodes_[node.previous].next = node.next;
  nodes_[node.next].previous = node.previous;
  placed_hash_ ^= mixed(index);
  ++placed_;
  return true;
}

void Search::take_back(uint32_t index) {
  Node& node = nodes_[index];
  node.placed = false;
  restore_reads(*node.operation, node.operation->steps.size());
  if (node.optional) return options_used_.pop_back();
  nodes_[node.previous].next = nodes_[node.next].previous = index;
  placed_hash_ ^= mixed(index);
  --placed_;
}

// Keys expire and are evicted only when a read finds them missing.
bool Search::apply(const Operation& operation, const Step& step) {
  Cell& cell = cells_[step.key];
  const bool may_be_there = cell.value != kMissing && operation.start_ns <= cell.must_expire_ns;
  const bool may_be_gone = cell.value == kMissing || evicting_ ||
                           (cell.may_expire_ns != kNever && operation.end_ns >= cell.may_expire_ns);
  switch (step.kind) {
    case Step::Kind::kRead:
      if (step.value == kMissing) return may_be_gone && !awaited(std::exchange(cell, {}));
      if (!may_be_there || cell.value != step.value) return false;
      --reads_left_[step.value];
      return true;
    case Step::Kind::kDeadline:
      if (!may_be_there || cell.deadline != step.value) return false;
      --deadline_reads_left_[step.value];
      return true;
    case Step::Kind::kPresent:
      return may_be_there;
    case Step::Kind::kWrite:
      if (deadline_awaited(cell.deadline)) return false;
      set_ttl(cell, operation, step, skew_ns_);
      return !awaited(std::exchange(cell.value, step.value));
    case Step::Kind::kEdit:
      if (may_be_gone) cell.must_expire_ns = kNever;
      return !awaited(std::exchange(cell.value, step.value));
    case Step::Kind::kErase:
      return !awaited(std::exchange(cell, {}));
    case Step::Kind::kExpire:
      if (!may_be_there) return !deadline_awaited(step.value);
      if (deadline_awaited(cell.deadline)) return false;
      set_ttl(cell, operation, step, skew_ns_);
      return true;
    case Step::Kind::kSwap:
      std::swap(cell, cells_[step.value]);
      return true;
  }
  return false;
}

void Search::restore_reads(const Operation& operation, size_t steps) {
  for (size_t i = 0; i < steps; ++i) {
    const Step& step = operation.steps[i];
    if (reads_a_value(step)) ++reads_left_[step.value];
    if (step.kind == Step::Kind::kDeadline) ++deadline_reads_left_[step.value];
  }
}

bool Search::awaited(uint32_t value) const {
  if (value == kMissing) return false;
  const auto found = reads_left_.find(value);
  return found != reads_left_.end() && found->second > 0;
}

bool Search::deadline_awaited(uint32_t deadline) const {
  if (deadline == 0) return false;
  const auto found = deadline_reads_left_.find(deadline);
  return found != deadline_reads_left_.end() && found->second > 0;
}

uint64_t Search::state_hash() const {
  uint64_t hash = placed_hash_;
  for (const Cell& cell : cells_) {
    // Values that nobody will read are all alike.
    const uint32_t value = cell.value == kMissing || awaited(cell.value) ? cell.value : kGarbage;
    const uint64_t deadline =
        cell.deadline == 0 || deadline_awaited(cell.deadline) ? cell.deadline : kGarbage;
    // One word for each key, so that no key's deadline can pass for the next one's value.
    uint64_t word = (deadline << 32) | value;
    if (cell.may_expire_ns != kNever) {
      word = mixed(mixed(mixed(word) + cell.may_expire_ns) + cell.must_expire_ns);
    }
    hash = mixed(hash + word);
  }
  return hash;
}

std::vector<uint32_t> Search::sorted_options_used() const {
  std::vector<uint32_t> used = options_used_;
  std::sort(used.begin(), used.end());
  return used;
}

// Having used up more of the optional operations cannot help.
bool Search::is_dead_end(uint64_t state) {
  const auto [first, last] = dead_ends_.equal_range(state);
  if (first == last) return false;
  effort_ += std::distance(first, last) / 16;
  const std::vector<uint32_t> used = sorted_options_used();
  return std::any_of(first, last, [&](const auto& known) {
    return std::includes(used.begin(), used.end(), known.second.begin(), known.second.end());
  });
}

std::string Search::describe_position() const {
  std::string text = "no order fits. The longest leaves these values:";
  std::unordered_set<uint32_t> held;
  for (uint32_t key = 0; key < kMaxKeys; ++key) {
    if (cells_[key].value == kMissing) continue;
    text.append(" ").append(std::to_string(key)).append(":") += std::to_string(cells_[key].value);
    held.insert(cells_[key].value);
  }
  text += "\nNone of these can come next:\n";
  for (const uint32_t index : candidates()) {
    if (!nodes_[index].optional)
      text.append("  ").append(to_text(*nodes_[index].operation)) += '\n';
  }
  text += "These are the last to read those values:\n";
  for (uint32_t i = nodes_[0].previous; i != 0; i = nodes_[i].previous) {
    size_t last_of = 0;
    for (const Step& step : nodes_[i].operation->steps) {
      if (reads_a_value(step)) last_of += held.erase(step.value);
    }
    if (last_of > 0) text.append("  ").append(to_text(*nodes_[i].operation)) += '\n';
  }
  return text;
}

}  // namespace

Verdict check(const History& history, size_t max_effort) {
  std::unordered_set<uint32_t> written;
  for (const Operation& operation : history.operations) {
    for (const Step& step : operation.steps) {
      if (stores(step) && !written.insert(step.value).second) {
        return {Verdict::Kind::kUndecided, "a value is written twice: " + to_text(operation)};
      }
    }
  }
  for (const Operation& operation : history.operations) {
    for (const Step& step : operation.steps) {
      if (reads_a_value(step) && !written.contains(step.value)) {
        return {Verdict::Kind::kViolation, "nobody wrote what this read: " + to_text(operation)};
      }
    }
  }
  // Most histories need few optional operations, and no old ones. Trying them all makes each wrong
  // turn dear.
  for (const size_t max_options : {1, 2, 4, 8}) {
    const size_t effort = max_effort / 256 * max_options * max_options;
    for (const size_t patience : kPatiences) {
      Verdict quick = Search(history, max_options, patience).run(effort);
      if (quick.kind == Verdict::Kind::kLinearizable) return quick;
    }
  }
  return Search(history, kEveryOption, kForEver).run(max_effort);
}

}  // namespace stele::sim
