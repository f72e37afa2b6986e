// A list, as a chain of packed chunks. Work at either end takes constant time, and finding an index
// skips whole chunks.
//
// No chunk is empty, and one that is over the size limit holds a single element. Any change
// invalidates views, and an element given to a list must not lie in it.
#pragma once

#include <list>
#include <utility>

#include "server/records/object.h"
#include "server/types/packed.h"

namespace stele::server {

class List final : public Object {
 public:
  static constexpr Type kType = Type::kList;

  enum class End : uint8_t { kHead, kTail };

  // Gives the elements one at a time, from the head. Any change to the list invalidates it.
  class Reader {
   public:
    explicit Reader(const List& list) : chunk_(list.chunks_.begin()) {}

    // There must be one.
    std::string_view next() {
      if (position_ == chunk_->end()) {
        ++chunk_;
        position_ = 0;
      }
      return chunk_->at(std::exchange(position_, chunk_->next(position_)));
    }

   private:
    std::list<Packed>::const_iterator chunk_;
    size_t position_ = 0;
  };

  size_t memory_bytes() const override;
  bool empty() const override { return size_ == 0; }
  std::unique_ptr<Object> clone() const override;
  std::string_view encoding() const override { return "quicklist"; }
  size_t shed(size_t blocks) override;

  size_t size() const { return size_; }
  // `index` counts from `from`, and is below size().
  std::string_view at(End from, size_t index) const;

  // Calls `visit(std::string_view)` for elements until it returns false. The walk starts `skipped`
  // elements in from one end, and goes towards the other.
  template <typename Visit>
  void walk(End from, size_t skipped, Visit&& visit) const {
    if (skipped >= size_) return;
    auto [chunk, position] = locate(from == End::kHead ? skipped : size_ - 1 - skipped);
    while (visit(chunk->at(position)) && ++skipped < size_) {
      if (from == End::kTail) {
        if (position == 0) position = (--chunk)->end();
        position = chunk->previous(position);
      } else if ((position = chunk->next(position)) == chunk->end()) {
        ++chunk;
        position = 0;
      }
    }
  }

  void push(End end, std::string_view element);
  // `count` is at most size().
  void drop(End end, size_t count);
  // In these two `index` counts from the head. The new element gets it.
  void insert(size_t index, std::string_view element);
  void replace(size_t index, std::string_view element);
  // Removes up to `limit` copies of `element`, starting at `from`, and returns how many.
  size_t remove(End from, std::string_view element, size_t limit);

 private:
  static constexpr size_t kChunkBytes = 4096;

  using Chunk = std::list<Packed>::const_iterator;
  struct Place {
    Chunk chunk;
    size_t position;
  };

  Place locate(size_t index) const;
  Chunk end_chunk(End end) const {
    return end == End::kHead ? chunks_.begin() : std::prev(chunks_.end());
  }
  // Every change to a chunk goes through these three, which keep the two totals.
  template <typename Change>
  void change(Chunk chunk, Change change);
  Chunk add_chunk(Chunk before, Packed contents);
  void erase_chunk(Chunk chunk);
  void split_if_long(Chunk chunk);

  std::list<Packed> chunks_;
  size_t size_ = 0;
  size_t chunk_heap_bytes_ = 0;
};

}  // namespace stele::server
