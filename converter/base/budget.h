// What the conversion on this thread may spend, and has spent.
//
// Any builder call may fold, in a scratch graph too, so the limits belong to the thread and not to
// a graph. docs/limits.md lists them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "nnplay/converter.hpp"

namespace nnplay::converter {

/// Puts `limits` in force on this thread while it lives. Without one, the defaults are.
class LimitsInForce {
 public:
  explicit LimitsInForce(const Limits& limits);
  LimitsInForce(const LimitsInForce&) = delete;
  LimitsInForce& operator=(const LimitsInForce&) = delete;
  ~LimitsInForce();

 private:
  Limits outer_;
};

const Limits& current_limits();

/// Adds up what this thread makes while it lives, as one model is expanded. Later stages are not
/// metered, since their work is in proportion to the graph.
class Meter {
 public:
  /// `model_bytes` is the size of the model's own tensors, which folding may copy.
  explicit Meter(int64_t model_bytes);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter();

  /// These refuse the model past a limit, and do nothing where there is no Meter.
  static void count_nodes(int64_t count);
  static void count_folded_bytes(int64_t bytes);
  /// For a constant that is not the model's own, and that folding may copy too.
  static void count_given_bytes(int64_t bytes);
  /// Whether folding has made so much more than it was given that large results are better left
  /// to the player. So a chain that doubles a constant costs no time.
  static bool has_folded_much();

 private:
  Meter* outer_;
  int64_t nodes_ = 0;
  /// Beyond the copies that are allowed anyway.
  int64_t folded_bytes_;
};

/// Refuses more nodes than the limit.
void check_node_count(int64_t nodes);

/// Refuses a constant of `count` elements that is past the limit, unless those that it is made from
/// have as many.
void check_constant_size(int64_t count, int64_t element_size, int64_t source_count);

/// Refuses `what`, the arena or a tensor, if it is larger than the arena may be.
void check_arena_size(int64_t bytes, std::string_view what);

/// For a program that the converter has made itself, which the limit on nodes has bounded.
nnp_load_options unlimited_load(std::span<const nnp_layer* const> layers);

/// For a run that the converter makes, which only time limits.
nnp_run_options limited_run();
/// If `code` says that a run met that limit, refuses with the option that raises it. If the
/// caller stopped it, throws what the caller did.
void refuse_if_stopped(nnp_code code, std::string_view run);

}  // namespace nnplay::converter
