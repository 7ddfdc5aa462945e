// Ctrl-C, and the other signals that ask a program to stop.
#pragma once

namespace nnplay::cli {

/// Such a signal still ends the program, unless the caller has ignored it, as nohup does.
void watch_for_interrupts();

/// Puts that off while it lives, so that temporary files can be removed first.
class DeferredInterrupt {
 public:
  DeferredInterrupt();
  DeferredInterrupt(const DeferredInterrupt&) = delete;
  DeferredInterrupt& operator=(const DeferredInterrupt&) = delete;
  ~DeferredInterrupt();

  static bool is_pending();
};

}  // namespace nnplay::cli
