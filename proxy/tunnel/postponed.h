// The commands of an open transaction that are about the proxy, such as CLIENT LIST and INFO.
//
// They run once the server has committed the rest, in their own order, and their replies take their
// places in the reply of EXEC. If the transaction does not run, neither do they.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proxy/forward/reply_queue.h"

namespace stele::proxy {

class Postponed {
 public:
  class Runner {
   public:
    // Whether a lone server has a part in it, which should be done in its place.
    virtual bool needs_server(const Request& request) const = 0;
    // Replies through the queue, and is called again after kWait. It uses `server_reply`, if there
    // is one, instead of asking the servers.
    virtual Dispatch run(const Request& request, std::optional<std::string_view> server_reply) = 0;

   protected:
    ~Runner() = default;
  };

  enum class Where { kProxyOnly, kAlsoAtServer };

  Postponed(Runner& runner, ReplyQueue& replies) : runner_(runner), replies_(replies) {}

  bool empty() const { return commands_.empty(); }
  bool has_room() const;
  // How many the server has not been sent.
  size_t proxy_only() const;
  // `position` is the number of commands that the server has queued before it.
  void add(const Request& request, size_t position, Where where);
  // For any command that changes subscriptions, postponed or not, since it has several replies.
  void note_subscription(const Request& request, size_t position);
  void clear();
  // The transaction goes on at another server, with that many commands queued and EXEC not sent.
  void rewind(size_t queued);

  // From the sending of EXEC until finish() gives something other than kWait.
  bool executing() const { return stage_ != Stage::kQueueing; }
  void begin_exec() { stage_ = Stage::kAwaitingServer; }
  // Where what the server sends must go meanwhile. Null once finish() has been called.
  resp::Output* exec_reply() { return stage_ == Stage::kAwaitingServer ? &received_ : nullptr; }
  // Once all of that has come.
  Dispatch finish();
  size_t buffered_bytes() const {
    return received_.size() + text_.size() + subscriptions_.size() * sizeof(Subscription);
  }

 private:
  enum class Stage { kQueueing, kAwaitingServer, kRunning };

  struct Command {
    Request request;
    std::vector<std::string_view> words;  // which its arguments are
    size_t position;
    Where where;
  };

  struct Subscription {
    std::string_view command;
    size_t channels;  // that it names
  };

  void open_reply();
  // The server's array counts one element for each command, but has messages among them, and a
  // confirmation for each channel. This passes on the messages that come first, and gives all that
  // answers the next command.
  std::string_view take_reply();
  bool at_message() const;
  std::string_view take_value();

  Runner& runner_;
  ReplyQueue& replies_;
  std::list<Command> commands_;
  std::map<size_t, Subscription> subscriptions_;  // by position
  Stage stage_ = Stage::kQueueing;
  resp::Output received_;
  std::string text_;
  std::string_view rest_;  // of text_
  size_t position_ = 0;    // of the command whose reply rest_ starts with
  std::optional<std::string_view> server_reply_;
  bool closes_ = false;
};

}  // namespace stele::proxy
