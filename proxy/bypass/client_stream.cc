#include "proxy/bypass/client_stream.h"

#include <algorithm>

#include "common/bypass/ownership.h"

namespace stele::proxy {

using bypass::LinkAnswer;

ClientStream::ClientStream(const LinkedStream::Dependencies& shared, Directory& directory,
                           std::unique_ptr<net::SocketStream> socket)
    : shared_(shared),
      directory_(directory),
      socket_(std::move(socket)),
      inode_(bypass::inode_of(socket_->fd())) {
  socket_->set_handler(*this);
  directory_.emplace(inode_, this);
}

ClientStream::~ClientStream() {
  const auto [first, last] = directory_.equal_range(inode_);
  directory_.erase(std::find(first, last, Directory::value_type(inode_, this)));
}

void ClientStream::link(int rendezvous, const bypass::LinkRequest& request, LinkBudget& budget) {
  LinkAnswer answer = judge(rendezvous, request);
  Fd file;
  std::unique_ptr<LinkMemory> memory;
  if (answer == LinkAnswer::kGranted) memory = LinkMemory::make(budget, file);
  if (answer == LinkAnswer::kGranted && !memory) answer = LinkAnswer::kNoMemory;
  if (!memory) ++shared_.stats.refused;
  if (!bypass::send_answer(rendezvous, answer, file.get()) || !memory) return;
  if (linked_) return linked_->replace(std::move(memory));
  linked_ = std::make_unique<LinkedStream>(shared_, *socket_, *handler_, std::move(memory), state_);
}

LinkAnswer ClientStream::judge(int rendezvous, const bypass::LinkRequest& request) const {
  const std::optional<bypass::SocketOwner> owner = bypass::other_end(socket_->fd());
  if (!owner || owner->inode != request.application_inode ||
      !bypass::peer_is(rendezvous, owner->user)) {
    return LinkAnswer::kNotYours;
  }
  return linked_ && linked_->mapped() ? LinkAnswer::kTaken : LinkAnswer::kGranted;
}

void ClientStream::read(std::span<char> into) {
  if (linked_) return linked_->read(into);
  state_.reading = true;
  socket_->read(into);
}

void ClientStream::on_read(size_t bytes) {
  if (linked_) return linked_->on_socket_read(bytes);
  state_.reading = false;
  state_.received_bytes += bytes;
  handler_->on_read(bytes);
}

size_t ClientStream::relay_to(int socket, size_t bytes, std::string& overflow) {
  if (linked_) return linked_->relay_to(socket, bytes, overflow);
  const size_t taken = socket_->relay_to(socket, bytes, overflow);
  state_.received_bytes += taken;
  return taken;
}

size_t ClientStream::relay_into(std::span<char> memory) {
  if (linked_) return linked_->relay_into(memory);
  const size_t taken = socket_->relay_into(memory);
  state_.received_bytes += taken;
  return taken;
}

ptrdiff_t ClientStream::write(std::span<const std::string_view> pieces) {
  return linked_ ? linked_->write(pieces, /*as_pages=*/false) : count_sent(socket_->write(pieces));
}

ptrdiff_t ClientStream::write_pages(std::span<const std::string_view> pieces) {
  return linked_ ? linked_->write(pieces, /*as_pages=*/true)
                 : count_sent(socket_->write_pages(pieces));
}

ptrdiff_t ClientStream::count_sent(ptrdiff_t bytes) {
  if (bytes > 0) state_.sent_bytes += bytes;
  return bytes;
}

void ClientStream::await_writable() {
  if (linked_) return linked_->await_writable();
  state_.awaiting_writable = true;
  socket_->await_writable();
}

void ClientStream::on_writable() {
  if (linked_) return linked_->on_socket_writable();
  state_.awaiting_writable = false;
  handler_->on_writable();
}

void ClientStream::finish_writing() {
  drain();
  socket_->finish_writing();
}

}  // namespace stele::proxy
