#include "src/platform/posix/quotas.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string_view>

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

bool lists(std::string_view controllers, std::string_view controller) {
  while (!controllers.empty()) {
    if (take_until(controllers, ',') == controller) return true;
  }
  return false;
}

/// The least of `limit_in(folder, unified)` over the process's groups under one controller.
template <class Number>
Number tightest(const std::string& membership_file, const std::string& root, const char* controller,
                Number (*limit_in)(const std::string&, bool)) {
  Number least = std::numeric_limits<Number>::max();
  const std::string membership = read_text(membership_file);
  for (std::string_view lines = membership; !lines.empty();) {
    // A line is "<number>:<controllers>:<group>". Version 2 of control groups lists no controllers.
    std::string_view group = take_until(lines, '\n');
    take_until(group, ':');
    const std::string_view controllers = take_until(group, ':');
    const bool unified = controllers.empty();
    if (!unified && !lists(controllers, controller)) continue;

    // Going up also finds a container's own group, which is mounted as the root.
    const std::string mount = unified ? root : root + "/" + controller;
    for (;; group = group.substr(0, group.rfind('/'))) {
      least = std::min(least, limit_in(mount + std::string(group), unified));
      if (!group.starts_with('/')) break;
    }
  }
  return least;
}

/// The number on the first line that begins with `key`.
std::optional<uint64_t> number_after(const std::string& text, std::string_view key = "") {
  for (std::string_view lines = text; !lines.empty();) {
    const std::string_view line = take_until(lines, '\n');
    if (!line.starts_with(key)) continue;
    char* end = nullptr;
    const uint64_t number = std::strtoull(line.data() + key.size(), &end, 10);
    return end > line.data() + key.size() ? std::optional(number) : std::nullopt;
  }
  return std::nullopt;
}

uint64_t memory_left_in(const std::string& folder, bool unified) {
  const auto number_in = [&](const char* file) { return number_after(read_text(folder + file)); };
  const auto limit = number_in(unified ? "/memory.max" : "/memory.limit_in_bytes");
  if (!limit) return UINT64_MAX;
  uint64_t used = number_in(unified ? "/memory.current" : "/memory.usage_in_bytes").value_or(0);
  const std::string details = read_text(folder + "/memory.stat");
  const std::string prefix = unified ? "" : "total_";
  for (const char* cache : {"active_file ", "inactive_file "}) {
    used -= std::min(used, number_after(details, prefix + cache).value_or(0));
  }
  return *limit - std::min(*limit, used);
}

}  // namespace

[[gnu::cold]] int cpu_quota(const std::string& membership_file, const std::string& root) {
  return tightest(membership_file, root, "cpu", quota_in);
}

[[gnu::cold]] uint64_t memory_quota(const std::string& membership_file, const std::string& root) {
  return tightest(membership_file, root, "memory", memory_left_in);
}

[[gnu::cold]] uint64_t memory_left_in_machine() {
  const std::string sizes = read_text("/proc/meminfo");
  const std::optional<uint64_t> kibibytes = number_after(sizes, "MemAvailable:");
  if (!kibibytes) return UINT64_MAX;
  return (*kibibytes + number_after(sizes, "SwapFree:").value_or(0)) * 1024;
}

}  // namespace nnplay::player
