#include "converter/session/process.h"

#include <pthread.h>

#include <map>

namespace nnplay::session {
namespace {

struct Process {
  std::mutex mutex;
  uint32_t generation = 0;
  std::map<uint32_t, std::weak_ptr<const Pool>> pools;
};

/// Never destroyed: a client may close its sessions from its own static destructors.
Process& this_process() {
  static Process* const process = [] {
    const auto in_child = [] {
      ++this_process().generation;
      this_process().pools.clear();
      this_process().mutex.unlock();
    };
    if (pthread_atfork([] { this_process().mutex.lock(); }, [] { this_process().mutex.unlock(); },
                       in_child) != 0) {
      throw std::bad_alloc();
    }
    return new Process;
  }();
  return *process;
}

}  // namespace

std::unique_lock<std::mutex> lock_process() { return std::unique_lock(this_process().mutex); }

uint32_t process_generation() { return this_process().generation; }

std::shared_ptr<const Pool> shared_pool(uint32_t threads) {
  if (threads <= 1) return nullptr;
  // A new pool may register fork handlers of its own, which must not wait while the lock is held.
  for (std::shared_ptr<const Pool> fresh;; fresh = std::make_shared<Pool>(threads, true)) {
    const auto lock = lock_process();
    std::weak_ptr<const Pool>& known = this_process().pools[threads];
    if (known.expired()) known = fresh;
    if (auto pool = known.lock()) return pool;
  }
}

}  // namespace nnplay::session
