#include "python/core/gil.h"

#include <unistd.h>

#include <utility>

namespace nnplay::python {

void Gil::release() {
  if (released_ == nullptr) released_ = PyEval_SaveThread();
}

void Gil::acquire() {
  if (released_ == nullptr) return;
  try {
    PyEval_RestoreThread(std::exchange(released_, nullptr));
  } catch (...) {
    // An interpreter that is exiting ends a daemon thread here, by unwinding it. That would abort
    // the process, so the thread waits for the exit instead.
    for (;;) pause();
  }
}

bool Gil::attend() noexcept {
  const Clock::time_point now = Clock::now();
  if (now - start_ < kBrief) return false;
  if (now >= next_signal_check_ && !interruption_) handle_signals();
  release();
  return interruption_ != nullptr;
}

void Gil::handle_signals() {
  acquire();
  try {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    const nb::object main = nb::module_::import_("threading").attr("main_thread")();
    const bool gets_signals =
        nb::cast<unsigned long>(main.attr("ident")) == PyThread_get_thread_ident();
    next_signal_check_ = gets_signals ? Clock::now() + kSignalInterval : Clock::time_point::max();
  } catch (...) {
    interruption_ = std::current_exception();
  }
}

void Gil::rethrow_interruption() const {
  if (interruption_) std::rethrow_exception(interruption_);
}

}  // namespace nnplay::python
