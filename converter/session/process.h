// What all the sessions of a process share, and how that survives a fork.
#pragma once

#include <memory>
#include <mutex>

#include "nnplay/nnplay.hpp"

namespace nnplay::session {

/// For brief work. No fork happens while it is held, so a child never finds it taken.
std::unique_lock<std::mutex> lock_process();

/// A number that is different in the child of a fork, which has none of its parent's workers.
uint32_t process_generation();

/// The workers of all that run on so many threads, or null for one. They end with their last user.
std::shared_ptr<const Pool> shared_pool(uint32_t threads);

}  // namespace nnplay::session
