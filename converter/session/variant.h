// One conversion of a session's model, the runs that it serves, and its idle players.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "converter/session/description.h"
#include "nnplay/nnplay.hpp"

namespace nnplay::session {

/// One for each of the description's feeds. That of one that is left out has the type 0.
using Feeds = std::span<const TensorView>;

/// A dense copy of a tensor with any strides.
Array copy_of(const TensorView& tensor);

/// What a conversion has taken for granted. Feeds and outputs go by their numbers.
struct Assumptions {
  /// Each includes those before it.
  enum Level { kNothing, kRank, kShape, kValue };
  struct Fixed {
    Level level = kNothing;
    /// It has data only if its value is fixed.
    Array like;
  };

  /// In order. Empty for all.
  std::vector<size_t> outputs;
  /// The initializers that are fed, in order.
  std::vector<size_t> initializers;
  std::map<size_t, Fixed> fixed;

  /// Whether they serve a run that has these feeds, and the outputs and initializers of `asked`.
  bool hold(const Assumptions& asked, Feeds feeds) const;
};

/// A player, for one run at a time.
struct Seat {
  std::shared_ptr<const Pool> pool;
  Player player;
  uint32_t generation;
  std::vector<TensorView> inputs;
  /// Whatever the front door keeps with the player. It may be destroyed on any thread.
  std::shared_ptr<void> attachment;
};

class Variant {
 public:
  Variant(std::shared_ptr<const Model> model, const Description& description);
  Variant(const Variant&) = delete;
  ~Variant();

  const std::shared_ptr<const Model>& model() const { return model_; }
  /// The number of the feed for each of the model's inputs.
  const std::vector<size_t>& feeds() const { return feeds_; }
  /// The model's number for one of the description's outputs, which it must have.
  size_t output(size_t index) const { return outputs_[index]; }

  /// Null if none is idle. Neither takes a lock.
  std::unique_ptr<Seat> take_seat();
  void give_back(std::unique_ptr<Seat> seat);

 private:
  /// The players of more runs at once than this are not kept.
  static constexpr size_t kMostIdleSeats = 256;

  std::shared_ptr<const Model> model_;
  std::vector<size_t> feeds_;
  std::vector<size_t> outputs_;
  std::array<std::atomic<Seat*>, kMostIdleSeats> idle_{};
};

}  // namespace nnplay::session
