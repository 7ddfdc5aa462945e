// The limits that Linux states in files. Other systems have no such files, and so no limits.
#pragma once

#include <cstdint>
#include <string>

namespace nnplay::player {

/// The tightest CPU quota, rounded up, on the control groups that `membership_file` lists and on
/// their ancestors under the folder `root`. INT_MAX if there is none.
int cpu_quota(const std::string& membership_file, const std::string& root);

/// What the memory limits of those control groups leave. Cached files count as free.
uint64_t memory_quota(const std::string& membership_file, const std::string& root);

/// Memory and swap that are free or could be freed. UINT64_MAX if that is not known.
uint64_t memory_left_in_machine();

}  // namespace nnplay::player
