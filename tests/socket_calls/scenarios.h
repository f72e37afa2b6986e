// Each step runs one of these. They demand only what Linux guarantees of a plain socket.

#pragma once

#include "tests/socket_calls/step.h"

namespace stele::socket_calls {

// transfers.cc
void round_trips(Step& step);
void overlapping_requests(Step& step);
void large_values(Step& step);
void full_buffers(Step& step);
void zero_lengths(Step& step);
void receive_timeout(Step& step);
void bytes_available(Step& step);
void hidden_calls(Step& step);
void standard_io(Step& step);

// waits.cc
void level_triggered(Step& step);
void nothing_starves(Step& step);
void writable_too(Step& step);
void edge_triggered(Step& step);
void one_shot(Step& step);
void changed_interest(Step& step);
void two_epoll_sets(Step& step);

// signals.cc
void interrupted_wait(Step& step);
void restarted_read(Step& step);
void masked_wait(Step& step);
void io_in_handler(Step& step);

// threads.cc
void reader_and_writer(Step& step);
void own_connections(Step& step);
void cancelled_reader(Step& step);
void woken_by_thread(Step& step);

// processes.cc
void taking_turns(Step& step);
void idle_child(Step& step);
void stopped_child(Step& step);
void spawned_heir(Step& step);
void exec_with_reply_due(Step& step);
// The program after exec, which carries on a conversation. Takes the words that follow "heir".
void run_heir(char** arguments);

// descriptors.cc
void duplicates(Step& step);
void reused_number(Step& step);
void closed_ranges(Step& step);

// endings.cc
void half_close(Step& step);
void quit(Step& step);
void killed(Step& step);
void write_then_close(Step& step);

}  // namespace stele::socket_calls
