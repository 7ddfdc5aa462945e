#include "src/platform/process.h"

#include <unistd.h>

namespace nnplay::player {

int available_cpus() { return 1; }

// Only growing the memory tells, and that fails cleanly.
uint64_t available_memory() { return UINT64_MAX; }

uint32_t fork_generation() { return 0; }

uint64_t system_entropy() {
  uint64_t bits = 0;
  getentropy(&bits, sizeof bits);
  return bits;
}

}  // namespace nnplay::player
