#include "server/types/rank_tree.h"

#include <utility>

namespace stele::server {
namespace {

using Subtree = RankTree::Subtree;

// The one pair of whole numbers for which one rotation always restores the balance.
constexpr uint64_t kMaxImbalance = 3;
constexpr uint64_t kDoubleRotationRatio = 2;

Subtree branch(const RankNode* node, int side) { return {node->children[side], node->sizes[side]}; }

Subtree graft(RankNode* node, int side, Subtree child) {
  node->children[side] = child.top;
  node->sizes[side] = child.size;
  return {node, node->sizes[0] + node->sizes[1] + 1};
}

// Raises the child on `side`.
Subtree rotate_up(RankNode* node, int side) {
  RankNode* child = node->children[side];
  return graft(child, 1 - side, graft(node, side, branch(child, 1 - side)));
}

Subtree graft_balanced(RankNode* node, int side, Subtree child) {
  const Subtree whole = graft(node, side, child);
  const int heavy = node->sizes[1] > node->sizes[0] ? 1 : 0;
  const int light = 1 - heavy;
  if (whole.size <= 2 || node->sizes[heavy] <= kMaxImbalance * node->sizes[light]) return whole;
  RankNode* raised = node->children[heavy];
  if (raised->sizes[light] >= kDoubleRotationRatio * raised->sizes[heavy]) {
    graft(node, heavy, rotate_up(raised, light));
  }
  return rotate_up(node, heavy);
}

// Makes one tree of two and the node between them, whatever their sizes.
Subtree join_subtrees(Subtree low, RankNode* middle, Subtree high) {
  if (high.size > kMaxImbalance * low.size) {
    return graft_balanced(high.top, 0, join_subtrees(low, middle, branch(high.top, 0)));
  }
  if (low.size > kMaxImbalance * high.size) {
    return graft_balanced(low.top, 1, join_subtrees(branch(low.top, 1), middle, high));
  }
  graft(middle, 0, low);
  return graft(middle, 1, high);
}

Subtree insert_below(Subtree tree, RankNode* node) {
  if (tree.size == 0) return join_subtrees({}, node, {});
  const int side = node->scored() < tree.top->scored() ? 0 : 1;
  return graft_balanced(tree.top, side, insert_below(branch(tree.top, side), node));
}

// Takes out the ranks [first, end), and puts their nodes at the front of `chain`.
Subtree extract_below(Subtree tree, size_t first, size_t end, RankNode*& chain) {
  if (first >= end) return tree;
  RankNode* node = tree.top;
  const size_t own = node->sizes[0];
  const Subtree low = extract_below(branch(node, 0), first, std::min(end, own), chain);
  Subtree high = extract_below(branch(node, 1), first - std::min(first, own + 1),
                               end - std::min(end, own + 1), chain);
  if (own < first || own >= end) return join_subtrees(low, node, high);

  node->children[0] = std::exchange(chain, node);
  if (low.size == 0) return high;
  if (high.size == 0) return low;
  RankNode* successor = nullptr;
  high = extract_below(high, 0, 1, successor);
  return join_subtrees(low, successor, high);
}

size_t height_below(const RankNode* node) {
  if (node == nullptr) return 0;
  return 1 + std::max(height_below(node->children[0]), height_below(node->children[1]));
}

}  // namespace

size_t RankTree::height() const { return height_below(root_.top); }

void RankTree::insert(RankNode* node) { root_ = insert_below(root_, node); }

RankNode* RankTree::extract(Ranks ranks) {
  RankNode* chain = nullptr;
  root_ = extract_below(root_, ranks.first, ranks.first + ranks.count, chain);
  return chain;
}

}  // namespace stele::server
