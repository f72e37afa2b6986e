#include "server/types/list.h"

#include "server/types/allocation.h"

namespace stele::server {

template <typename Change>
void List::change(Chunk chunk, Change change) {
  // Erasing nothing is how a list turns a const_iterator into an iterator.
  Packed& contents = *chunks_.erase(chunk, chunk);
  size_ -= contents.size();
  chunk_heap_bytes_ -= contents.heap_bytes();
  change(contents);
  size_ += contents.size();
  chunk_heap_bytes_ += contents.heap_bytes();
}

size_t List::memory_bytes() const {
  constexpr size_t kLinkBytes = allocation_bytes(2 * sizeof(void*) + sizeof(Packed));
  return allocation_bytes(sizeof(List)) + chunks_.size() * kLinkBytes + chunk_heap_bytes_;
}

std::unique_ptr<Object> List::clone() const {
  auto twin = std::make_unique<List>();
  for (const Packed& chunk : chunks_) twin->add_chunk(twin->chunks_.end(), chunk);
  return twin;
}

size_t List::shed(size_t blocks) {
  size_t freed = 0;
  for (; freed < blocks && !chunks_.empty(); ++freed) erase_chunk(chunks_.begin());
  return freed;
}

std::string_view List::at(End from, size_t index) const {
  const Place place = locate(from == End::kHead ? index : size_ - 1 - index);
  return place.chunk->at(place.position);
}

void List::push(End end, std::string_view element) {
  if (size_ == 0) {
    add_chunk(chunks_.end(), {});
  } else if (end_chunk(end)->end() + Packed::footprint_of(element.size()) > kChunkBytes) {
    change(end_chunk(end), [](Packed& full) { full.shrink_to_fit(); });
    add_chunk(end == End::kHead ? chunks_.begin() : chunks_.end(), {});
  }
  change(end_chunk(end),
         [&](Packed& chunk) { chunk.insert(end == End::kHead ? 0 : chunk.end(), element); });
}

void List::drop(End end, size_t count) {
  while (count > 0 && count >= end_chunk(end)->size()) {
    count -= end_chunk(end)->size();
    erase_chunk(end_chunk(end));
  }
  if (count == 0) return;
  change(end_chunk(end), [&](Packed& chunk) {
    chunk.erase(end == End::kHead ? 0 : chunk.position_of(chunk.size() - count), count);
  });
}

void List::insert(size_t index, std::string_view element) {
  if (index == size_) return push(End::kTail, element);
  const Place place = locate(index);
  change(place.chunk, [&](Packed& chunk) { chunk.insert(place.position, element); });
  split_if_long(place.chunk);
}

void List::replace(size_t index, std::string_view element) {
  const Place place = locate(index);
  change(place.chunk, [&](Packed& chunk) { chunk.replace(place.position, element); });
  split_if_long(place.chunk);
}

size_t List::remove(End from, std::string_view element, size_t limit) {
  size_t removed = 0;
  const auto sift = [&](Packed& chunk) {
    size_t position = from == End::kHead ? 0 : chunk.end();
    for (size_t left = chunk.size(); left > 0 && removed < limit; --left) {
      if (from == End::kTail) position = chunk.previous(position);
      if (chunk.at(position) == element) {
        chunk.erase(position, 1);
        ++removed;
      } else if (from == End::kHead) {
        position = chunk.next(position);
      }
    }
  };

  // Chunks on the side of `from` of this boundary are done.
  Chunk boundary = from == End::kHead ? chunks_.begin() : chunks_.end();
  Chunk done = chunks_.end();
  for (size_t left = chunks_.size(); left > 0 && removed < limit; --left) {
    const Chunk chunk = from == End::kHead ? boundary++ : std::prev(boundary);
    change(chunk, sift);
    // Thinned chunks are joined, or a few elements could hold on to many chunks.
    const bool joins = done != chunks_.end() && done->end() + chunk->end() <= kChunkBytes / 2;
    if (joins && from == End::kHead) {
      change(done, [&](Packed& front) { front.append(*chunk); });
      erase_chunk(chunk);
    } else if (chunk->empty()) {
      erase_chunk(chunk);
    } else {
      if (joins) {
        change(chunk, [&](Packed& front) { front.append(*done); });
        erase_chunk(done);
      }
      done = chunk;
      if (from == End::kTail) boundary = chunk;
    }
  }
  return removed;
}

List::Place List::locate(size_t index) const {
  if (index < size_ / 2) {
    Chunk chunk = chunks_.begin();
    for (; index >= chunk->size(); ++chunk) index -= chunk->size();
    return {chunk, chunk->position_of(index)};
  }
  Chunk chunk = chunks_.end();
  size_t first = size_;
  while (first > index) first -= (--chunk)->size();
  return {chunk, chunk->position_of(index - first)};
}

List::Chunk List::add_chunk(Chunk before, Packed contents) {
  const Chunk chunk = chunks_.insert(before, std::move(contents));
  size_ += chunk->size();
  chunk_heap_bytes_ += chunk->heap_bytes();
  return chunk;
}

void List::erase_chunk(Chunk chunk) {
  size_ -= chunk->size();
  chunk_heap_bytes_ -= chunk->heap_bytes();
  chunks_.erase(chunk);
}

// Cuts near the middle byte, so that two cuts leave a long element on its own.
void List::split_if_long(Chunk chunk) {
  if (chunk->end() <= kChunkBytes || chunk->size() == 1) return;
  size_t cut = chunk->next(0);
  while (chunk->next(cut) <= chunk->end() / 2) cut = chunk->next(cut);
  Packed rest;
  change(chunk, [&](Packed& contents) { rest = contents.split(cut); });
  split_if_long(add_chunk(std::next(chunk), std::move(rest)));
  split_if_long(chunk);
}

}  // namespace stele::server
