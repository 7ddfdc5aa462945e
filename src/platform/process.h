// What the operating system allows this process, and what has happened to it.
#pragma once

#include <cstdint>

namespace nnplay::player {

/// The CPUs that the affinity mask and the container's quota allow. At least one.
int available_cpus();

/// The bytes that this process could still fill without being killed or refused: the least that the
/// machine, the container and `ulimit -v` leave. UINT64_MAX if that is not known.
uint64_t available_memory();
/// Asking that takes some 100 us, which is little beside the page faults of this much.
inline constexpr uint64_t kUnaskedBytes = uint64_t{32} << 20;

/// A number that is different in the child of any later fork. It makes no system call.
uint32_t fork_generation();

/// A number that no other call, in this process or in another, is likely to get. Not for secrets.
uint64_t system_entropy();

}  // namespace nnplay::player
