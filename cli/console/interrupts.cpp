#include "cli/console/interrupts.h"

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace nnplay::cli {
namespace {

std::atomic<int> deferrals = 0;
/// The signal that has come, or 0.
std::atomic<int> pending_signal = 0;

/// By the signal itself, so that a shell's loop stops too.
void die_of_pending_signal() {
  std::signal(pending_signal, SIG_DFL);
  std::raise(pending_signal);
}

void on_interrupt(int signal) {
  pending_signal = signal;
  if (deferrals == 0) die_of_pending_signal();
}

}  // namespace

void watch_for_interrupts() {
  struct sigaction action{};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
}

DeferredInterrupt::DeferredInterrupt() { ++deferrals; }

DeferredInterrupt::~DeferredInterrupt() {
  if (--deferrals == 0 && is_pending()) die_of_pending_signal();
}

bool DeferredInterrupt::is_pending() { return pending_signal != 0; }

}  // namespace nnplay::cli
