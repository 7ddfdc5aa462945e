// Shows how long work advances, on standard error.
#include "cli/console/progress.h"

#include <unistd.h>

#include <cstdio>

#include "cli/console/text.h"

namespace nnplay::cli {
namespace {

using Clock = std::chrono::steady_clock;

// Nobody wonders about a wait shorter than this.
constexpr std::chrono::milliseconds kFirstDelay{500};
constexpr std::chrono::milliseconds kTerminalInterval{100};
constexpr std::chrono::milliseconds kLogInterval{2000};
constexpr const char* kEraseLine = "\r\033[K";

}  // namespace

Progress::Progress() : on_terminal_(isatty(STDERR_FILENO)), next_(Clock::now() + kFirstDelay) {}

void Progress::erase() {
  if (on_terminal_ && shown_) std::fputs(kEraseLine, stderr);
  shown_ = false;
}

void Progress::operator()(std::string_view stage, double fraction) {
  if (Clock::now() < next_) return;
  next_ = Clock::now() + (on_terminal_ ? kTerminalInterval : kLogInterval);
  shown_ = true;
  std::fprintf(stderr, "%s%s: %.0f%%%s", on_terminal_ ? kEraseLine : "", printable(stage).c_str(),
               100 * fraction, on_terminal_ ? "" : "\n");
}

}  // namespace nnplay::cli
