// Shows how long work advances, on standard error. Short work shows nothing.
#pragma once

#include <chrono>
#include <string_view>

namespace nnplay::cli {

/// On a terminal, one line that is rewritten and at last erased. In a log, a line now and then.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  /// To be ConvertOptions::progress, by std::ref.
  void operator()(std::string_view stage, double fraction);
  /// Makes way for other messages.
  void erase();

 private:
  bool on_terminal_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace nnplay::cli
