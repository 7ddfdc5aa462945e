#include "src/platform/process.h"

#include <algorithm>
#include <bit>
#include <random>

#include "src/platform/windows/win32.h"

namespace nnplay::player {

int available_cpus() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  if (allowed != 0) return std::popcount(allowed);
  // A process with threads in several groups of 64 CPUs has no mask.
  return std::max(1, static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)));
}

uint64_t available_memory() {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  if (!GlobalMemoryStatusEx(&status)) return UINT64_MAX;
  // Despite its name, the first is all that the process may still commit.
  return std::min(status.ullAvailPageFile, status.ullAvailVirtual);
}

uint32_t fork_generation() { return 0; }

uint64_t system_entropy() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace nnplay::player
