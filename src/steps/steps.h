// The kinds of step that this player has.
#pragma once

#include "src/steps/step.h"

namespace nnplay::player {

struct StepKind {
  schema::Operation operation;
  const char* name;
  /// Takes the table of that operation. Null for a user's layer: see external.h.
  std::unique_ptr<Step> (*make)(const void* table);
};

/// Null for an operation of a newer nnplay.
const StepKind* find_step_kind(schema::Operation operation);

/// As the C API spells it.
inline const char* name_of_backend(schema::Backend backend) {
  return backend == schema::Backend::OneDnn ? "onednn" : "native";
}

}  // namespace nnplay::player
