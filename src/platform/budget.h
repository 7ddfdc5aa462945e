// How much memory a player holds, and how much more it may take.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "nnplay/nnplay.h"

namespace nnplay::player {

/// The limit is the caller's, or else what the system has free. A system that overcommits grants
/// far more than that, and kills the process when the pages are touched.
class Budget {
 public:
  explicit Budget(const nnp_player_options& options);
  Budget(const Budget&) = delete;

  /// Whether the caller set the limit.
  bool is_tight() const { return limit_ > 0 && limit_ < UINT64_MAX; }
  uint64_t held() const { return held_; }

  /// Whether `bytes` more may be held, once `freed` have been given back.
  bool allows(uint64_t bytes, uint64_t freed = 0);
  /// Throws NNP_OUT_OF_MEMORY if not.
  void check(uint64_t bytes, uint64_t freed = 0);

  void take(uint64_t bytes) {
    held_ += bytes;
    untouched_ += bytes;
  }
  void give_back(uint64_t bytes) { held_ -= bytes; }

  /// To be called when all that is held has been touched, so that the system counts it as used.
  void settle() {
    untouched_ = 0;
    system_limit_.reset();
  }

 private:
  /// 0 for the system's.
  uint64_t limit_;
  uint64_t held_ = 0;
  uint64_t untouched_ = 0;
  std::optional<uint64_t> system_limit_;
};

/// Counts memory that is allocated elsewhere against a budget, for as long as it lives.
class Charge {
 public:
  Charge(Budget& budget, uint64_t bytes) : budget_(&budget), bytes_(bytes) {
    budget.check(bytes);
    budget.take(bytes);
  }
  Charge(Charge&& other) noexcept
      : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~Charge() { budget_->give_back(bytes_); }

 private:
  Budget* budget_;
  uint64_t bytes_;
};

}  // namespace nnplay::player
