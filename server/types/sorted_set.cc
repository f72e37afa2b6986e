#include "server/types/sorted_set.h"

#include <new>
#include <utility>

#include "server/types/allocation.h"

namespace stele::server {
namespace {

constexpr size_t kMaxSmallSortedNameBytes = 64;

}  // namespace

SortedSet::~SortedSet() {
  names_.for_each([](RankNode& node) { ::operator delete(&node); });
}

size_t SortedSet::memory_bytes() const {
  return allocation_bytes(sizeof(SortedSet)) + names_.memory_bytes() + node_bytes_;
}

std::unique_ptr<Object> SortedSet::clone() const {
  auto twin = std::make_unique<SortedSet>(small_);
  order_.visit({0, size()}, false, [&](Scored member) { twin->set(member); });
  return twin;
}

size_t SortedSet::shed(size_t blocks) {
  order_ = {};
  return names_.drain(blocks, [this](RankNode& node) { destroy(node); });
}

void SortedSet::become_small_if_it_fits() {
  if (size() > kMaxSmallMembers) return;
  small_ = true;
  names_.for_each([&](RankNode& node) { small_ &= node.name_bytes <= kMaxSmallSortedNameBytes; });
  names_.for_each([&](RankNode& node) {
    if (small_ && node.score == 0) node.score = 0;
  });
}

std::optional<double> SortedSet::score(std::string_view name) const {
  const RankNode* node = find(hash_bytes(name), name);
  return node != nullptr ? std::optional(node->score) : std::nullopt;
}

std::optional<size_t> SortedSet::rank(std::string_view name) const {
  const RankNode* node = find(hash_bytes(name), name);
  return node != nullptr ? std::optional(rank_of(*node)) : std::nullopt;
}

void SortedSet::set(Scored member) {
  const uint64_t hash = hash_bytes(member.name);
  RankNode* node = find(hash, member.name);
  if (node != nullptr) {
    order_.extract({rank_of(*node), 1});
  } else {
    const size_t bytes = sizeof(RankNode) + member.name.size();
    node = new (::operator new(bytes))
        RankNode{.name_bytes = static_cast<uint32_t>(member.name.size())};
    std::copy(member.name.begin(), member.name.end(), reinterpret_cast<char*>(node + 1));
    node_bytes_ += allocation_bytes(bytes);
    names_.insert(hash, node);
    small_ &= size() < kMaxSmallMembers && member.name.size() <= kMaxSmallSortedNameBytes;
  }
  node->score = small_ && member.score == 0 ? 0 : member.score;
  order_.insert(node);
}

bool SortedSet::erase(std::string_view name) {
  const auto found = rank(name);
  if (found) erase(Ranks{*found, 1});
  return found.has_value();
}

void SortedSet::erase(Ranks ranks) {
  for (RankNode* node = order_.extract(ranks); node != nullptr;) {
    names_.erase(node->hash(), node);
    destroy(*std::exchange(node, node->children[0]));
  }
}

Scored SortedSet::random(Random& random) const { return names_.random(random).scored(); }

RankNode* SortedSet::find(uint64_t hash, std::string_view name) const {
  return names_.find(hash, [name](const RankNode& node) { return node.scored().name == name; });
}

size_t SortedSet::rank_of(const RankNode& node) const {
  return order_.count_while([member = node.scored()](Scored other) { return other < member; });
}

void SortedSet::destroy(RankNode& node) {
  node_bytes_ -= allocation_bytes(sizeof(RankNode) + node.name_bytes);
  ::operator delete(&node);
}

}  // namespace stele::server
