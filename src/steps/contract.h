// What the player needs of each kind of step. A kind defines `contract` in its own file, and the
// player does not link without it.
#pragma once

#include <memory>
#include <type_traits>

#include "src/steps/broadcasts.h"
#include "src/steps/step.h"
#include "src/steps/vocabulary.h"

namespace nnplay::player {

/// `Operation` is the kind's table in the schema. The members are references, so that none can be
/// left out.
template <class Operation>
struct Contract {
  /// Called for each player. It rejects parameters that are out of range. The table outlives the
  /// step.
  std::unique_ptr<Step> (&make)(const Operation&);
  /// Called as the file loads. It shows each enum in the table to the vocabulary, which refuses a
  /// value that a newer nnplay added.
  void (&check_enums)(const Operation&, const Vocabulary&);
  /// Called before each binding. It bounds the work that broadcast reads can cause: broadcasts.h
  /// says which kinds have something to check.
  void (&check_broadcasts)(const Binder&, Budget&);
};

template <class Operation>
Contract<Operation> contract();

/// The `make` of a kind that has one class of step.
template <class Class, class Operation>
[[gnu::cold]] std::unique_ptr<Step> construct(const Operation& operation) {
  if constexpr (std::is_default_constructible_v<Class>) {
    return std::make_unique<Class>();
  } else {
    return std::make_unique<Class>(operation);
  }
}

/// The `check_enums` of a table that has none.
template <class Operation>
void no_enums(const Operation& /*operation*/, const Vocabulary& /*vocabulary*/) {}

}  // namespace nnplay::player
