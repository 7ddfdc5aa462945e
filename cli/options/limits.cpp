#include "cli/options/limits.h"

#include <algorithm>
#include <cmath>

namespace nnplay::cli {
namespace {

constexpr const char* kLimitsHeading = "Limits";

}  // namespace

std::vector<Option> with_conversion_limits(std::vector<Option> own) {
  add_options(own, kLimitsHeading,
              {{"--max-nodes", "N", "Limit on nodes, with functions and loops expanded (2000000)"},
               {"--max-constant-bytes", "BYTES", "Limit on constants that are worked out (1G)"},
               {"--max-arena-bytes", "BYTES", "Limit on the arena, and on each tensor (16G)"},
               {"--max-run-seconds", "S", "Limit on each run that the converter makes (60)"}});
  return own;
}

std::vector<Option> with_load_limits(std::vector<Option> own) {
  add_options(own, kLimitsHeading,
              {{"--max-steps", "N", "Limit on the program's steps (250000)"},
               {"--max-registers", "N", "Limit on its registers (4000000)"}});
  return own;
}

std::vector<Option> with_memory_limit(std::vector<Option> own) {
  add_options(
      own, kLimitsHeading,
      {{"--memory-limit", "BYTES", "Limit on the player's memory, as in 4G (what is free)"}});
  return own;
}

std::vector<Option> with_run_limits(std::vector<Option> own) {
  add_options(own, kLimitsHeading,
              {{"--max-loop-trips", "N", "Limit on the trips of a run's loops (10000000)"},
               {"--max-run-seconds", "S", "Limit on a run's time (none)"}});
  return own;
}

nnp_load_options parse_load_limits(const Arguments& arguments, uint32_t flags,
                                   Model::Layers layers) {
  return {.flags = flags,
          .layers = layers.data(),
          .layer_count = static_cast<uint32_t>(layers.size()),
          .max_steps = static_cast<uint64_t>(arguments.count("--max-steps", 0)),
          .max_registers = static_cast<uint64_t>(arguments.count("--max-registers", 0))};
}

nnp_run_options parse_run_limits(const Arguments& arguments) {
  constexpr double kYearUs = 365 * 24 * 3600e6;
  const double timeout_us = std::min(arguments.seconds("--max-run-seconds", 0) * 1e6, kYearUs);
  return {.timeout_us = static_cast<uint64_t>(std::ceil(timeout_us)),
          .max_loop_trips = static_cast<uint64_t>(arguments.count("--max-loop-trips", 0))};
}

uint64_t parse_memory_limit(const Arguments& arguments) {
  return arguments.bytes("--memory-limit", 0);
}

}  // namespace nnplay::cli
