#include "converter/base/progress.h"

#include <utility>

namespace nnplay::converter {
namespace {

constexpr std::chrono::milliseconds kBeatInterval{25};

thread_local ProgressInForce* progress_of_thread = nullptr;

}  // namespace

ProgressInForce::ProgressInForce(const Listener& listener)
    : listener_(listener), outer_(std::exchange(progress_of_thread, listener ? this : nullptr)) {}

ProgressInForce::~ProgressInForce() { progress_of_thread = outer_; }

void ProgressInForce::report(const char* stage, double fraction) {
  ProgressInForce* const self = progress_of_thread;
  if (self == nullptr) return;
  self->stage_ = stage;
  self->fraction_ = fraction;
  // The listener may edit or convert another model, whose work is not this one's.
  const Listener nobody;
  const ProgressInForce silence(nobody);
  self->listener_(stage, fraction);
  self->next_beat_ = std::chrono::steady_clock::now() + kBeatInterval;
}

void ProgressInForce::heartbeat() {
  const ProgressInForce* const self = progress_of_thread;
  if (self != nullptr && self->stage_ != nullptr &&
      std::chrono::steady_clock::now() >= self->next_beat_) {
    report(self->stage_, self->fraction_);
  }
}

int32_t ProgressInForce::stops_run(void* /*unused*/) noexcept {
  try {
    heartbeat();
    return 0;
  } catch (...) {
    progress_of_thread->thrown_in_run_ = std::current_exception();
    return 1;
  }
}

void ProgressInForce::rethrow_from_run() {
  if (progress_of_thread != nullptr && progress_of_thread->thrown_in_run_) {
    std::rethrow_exception(std::exchange(progress_of_thread->thrown_in_run_, nullptr));
  }
}

}  // namespace nnplay::converter
