// What the operating system allows this process, and what has happened to it.
#pragma once

#include <cstdint>
#include <string>

namespace nnplay::player {

/// The CPUs that the affinity mask and the container's quota allow. At least one.
int available_cpus();

/// The tightest CPU quota, rounded up, on the control groups that `membership_file` lists and on
/// their ancestors under the folder `root`. INT_MAX if there is none.
int cpu_quota(const std::string& membership_file, const std::string& root);

/// The bytes that this process could still fill without being killed or refused: the least that the
/// machine, the container and `ulimit -v` leave. UINT64_MAX if that is not known.
uint64_t available_memory();

/// What the memory limits of those control groups leave. Cached files count as free.
uint64_t memory_quota(const std::string& membership_file, const std::string& root);

/// A number that is different in the child of any later fork. It makes no system call.
uint32_t fork_generation();

}  // namespace nnplay::player
