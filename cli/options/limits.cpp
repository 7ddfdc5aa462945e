#include "cli/options/limits.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/console/text.h"

namespace nnplay::cli {
namespace {

constexpr const char* kLimitsHeading = "Limits";

/// A number of bytes, which K, M or G multiplies by a power of 1024.
int64_t parse_bytes(const Arguments& arguments, const std::string& flag, int64_t fallback) {
  if (!arguments.has(flag)) return fallback;
  std::string text = arguments.text(flag);
  const size_t unit = text.empty() ? std::string::npos : std::string_view("KMG").find(text.back());
  const int shift = unit == std::string::npos ? 0 : 10 * static_cast<int>(unit + 1);
  if (shift > 0) text.pop_back();
  const int64_t count = parse_number<int64_t>(text).value_or(0);
  if (count > 0 && count <= INT64_MAX >> shift) return count << shift;
  throw UsageError(fmt::format("{}: expected bytes above 0, as in 65536, 64K, 512M or 4G, got {}",
                               flag, quote(arguments.text(flag))));
}

double parse_run_seconds(const Arguments& arguments, double fallback) {
  if (!arguments.has("--max-run-seconds")) return fallback;
  const std::string text = arguments.text("--max-run-seconds");
  const double seconds = parse_number<double>(text).value_or(0);
  if (seconds > 0) return seconds;
  throw UsageError("--max-run-seconds: expected a number above 0, got " + quote(text));
}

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

Limits parse_conversion_limits(const Arguments& arguments) {
  const Limits usual;
  return {.max_nodes = arguments.count("--max-nodes", usual.max_nodes, INT64_MAX),
          .max_constant_bytes =
              parse_bytes(arguments, "--max-constant-bytes", usual.max_constant_bytes),
          .max_arena_bytes = parse_bytes(arguments, "--max-arena-bytes", usual.max_arena_bytes),
          .max_run_seconds = parse_run_seconds(arguments, usual.max_run_seconds)};
}

nnp_load_options parse_load_limits(const Arguments& arguments, uint32_t flags,
                                   Model::Layers layers) {
  return {.flags = flags,
          .layers = layers.data(),
          .layer_count = static_cast<uint32_t>(layers.size()),
          .max_steps = static_cast<uint64_t>(arguments.count("--max-steps", 0, INT64_MAX)),
          .max_registers = static_cast<uint64_t>(arguments.count("--max-registers", 0, INT64_MAX))};
}

nnp_run_options parse_run_limits(const Arguments& arguments) {
  constexpr double kYearUs = 365 * 24 * 3600e6;
  const double timeout_us = std::min(parse_run_seconds(arguments, 0) * 1e6, kYearUs);
  return {
      .timeout_us = static_cast<uint64_t>(std::ceil(timeout_us)),
      .max_loop_trips = static_cast<uint64_t>(arguments.count("--max-loop-trips", 0, INT64_MAX))};
}

uint64_t parse_memory_limit(const Arguments& arguments) {
  return parse_bytes(arguments, "--memory-limit", 0);
}

}  // namespace nnplay::cli
