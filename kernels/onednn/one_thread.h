// Keeps oneDNN on the calling thread.
#pragma once

namespace nnplay::onednn {

/// While it lives, OpenMP offers this thread no others. Then the caller's own count is back.
class OneThread {
 public:
  /// False if oneDNN uses an OpenMP library that cannot be found. None may be made then.
  static bool possible();

  OneThread();
  OneThread(const OneThread&) = delete;
  ~OneThread();

 private:
  int callers_count_ = 1;
};

}  // namespace nnplay::onednn
