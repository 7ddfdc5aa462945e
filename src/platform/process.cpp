#include "src/platform/process.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string_view>
#include <thread>

namespace nnplay::player {
namespace {

/// The start of a small system file; empty if there is no such file.
std::string read_text(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::array<char, 4096> text;
  const size_t size = std::fread(text.data(), 1, text.size(), file);
  std::fclose(file);
  return {text.data(), size};
}

/// `text` is "<quota> <period>", where no quota is spelt "max" or -1.
int parse_quota(const std::string& text) {
  char* rest = nullptr;
  const int64_t quota = std::strtoll(text.c_str(), &rest, 10);
  const int64_t period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return INT_MAX;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

int quota_in(const std::string& folder, bool unified) {
  if (unified) return parse_quota(read_text(folder + "/cpu.max"));
  return parse_quota(read_text(folder + "/cpu.cfs_quota_us") + " " +
                     read_text(folder + "/cpu.cfs_period_us"));
}

/// Cuts off and returns what comes before the first `separator`.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

bool lists_cpu(std::string_view controllers) {
  while (!controllers.empty()) {
    if (take_until(controllers, ',') == "cpu") return true;
  }
  return false;
}

int affinity_cpus() {
#ifdef __linux__
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

int cpu_quota(const std::string& membership_file, const std::string& root) {
  int cpus = INT_MAX;
  const std::string membership = read_text(membership_file);
  for (std::string_view lines = membership; !lines.empty();) {
    // A line is "<number>:<controllers>:<group>". Version 2 of control groups lists no controllers.
    std::string_view group = take_until(lines, '\n');
    take_until(group, ':');
    const std::string_view controllers = take_until(group, ':');
    const bool unified = controllers.empty();
    if (!unified && !lists_cpu(controllers)) continue;

    // Going up also finds a container's own group, which is mounted as the root.
    const std::string mount = unified ? root : root + "/cpu";
    for (;; group = group.substr(0, group.rfind('/'))) {
      cpus = std::min(cpus, quota_in(mount + std::string(group), unified));
      if (!group.starts_with('/')) break;
    }
  }
  return cpus;
}

int available_cpus() {
  return std::max(1, std::min(affinity_cpus(), cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup")));
}

uint32_t fork_generation() {
  static std::atomic<uint32_t> generation = 0;
  [[maybe_unused]] static const bool counting = [] {
    if (pthread_atfork(nullptr, nullptr, [] { ++generation; }) != 0) throw std::bad_alloc();
    return true;
  }();
  return generation.load(std::memory_order_relaxed);
}

}  // namespace nnplay::player
