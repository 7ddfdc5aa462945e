#include "src/platform/process.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>
#if __has_include(<sys/random.h>)
#include <sys/random.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <new>
#include <thread>

#include "src/platform/posix/quotas.h"

namespace nnplay::player {
namespace {

uint64_t address_space() {
  rlimit limit = {};
  const bool limited = getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  return limited ? limit.rlim_cur : UINT64_MAX;
}

constexpr const char* kMembershipFile = "/proc/self/cgroup";
constexpr const char* kGroupsRoot = "/sys/fs/cgroup";

int affinity_cpus() {
#ifdef __linux__
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

int available_cpus() {
  return std::max(1, std::min(affinity_cpus(), cpu_quota(kMembershipFile, kGroupsRoot)));
}

uint64_t available_memory() {
  return std::min(
      {memory_left_in_machine(), memory_quota(kMembershipFile, kGroupsRoot), address_space()});
}

uint32_t fork_generation() {
  static std::atomic<uint32_t> generation = 0;
  [[maybe_unused]] static const bool counting = [] {
    if (pthread_atfork(nullptr, nullptr, [] { ++generation; }) != 0) throw std::bad_alloc();
    return true;
  }();
  return generation.load(std::memory_order_relaxed);
}

uint64_t system_entropy() {
#ifdef GRND_NONBLOCK
  uint64_t bits = 0;
  if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) == sizeof bits) return bits;
#endif
  // A C library may lack that call, a sandbox may forbid it, and a board that has just booted has
  // nothing to give.
  static std::atomic<uint64_t> calls = 0;
  const uint64_t now = std::chrono::system_clock::now().time_since_epoch().count();
  return (now + ++calls) ^ static_cast<uint64_t>(getpid()) << 40;
}

}  // namespace nnplay::player
