// Keeps a busy event loop from holding up others that share its core, such as another proxy, the
// server or the application. Linux notices that a thread's turn is over only at a tick, which may
// be 4 ms away, or when it does the thread's accounts.
//
// Neither call gives up any of the thread's share of the core.
#pragma once

namespace stele::net {

// Asks for short turns for the calling thread and those that it starts, which also lets them run
// sooner when they wake. Linux ignores that before 6.12.
void shorten_time_slice();

// Call it for each event. Now and then it has the kernel end the turn, if that is due and another
// thread is waiting.
void check_time_slice();

}  // namespace stele::net
