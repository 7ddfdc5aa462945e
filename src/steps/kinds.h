// The kinds of step that this player has.
#pragma once

#include "src/steps/contract.h"

namespace nnplay::player {

#if !defined(NNP_BUILT_KINDS)
#define NNP_BUILT_KINDS UINT64_MAX
#endif

/// A player for certain files (NNPLAY_ONLY_FOR) has only the names of the other kinds, and refuses
/// a file that has one.
constexpr bool is_built(schema::Operation operation) {
  return (uint64_t{NNP_BUILT_KINDS} >> static_cast<int>(operation) & 1) != 0;
}

/// A kind's name, and its `Contract` for callers that do not know the type of its table.
struct StepKind {
  schema::Operation operation;
  const char* name;
  std::unique_ptr<Step> (*make)(const void* table);
  void (*check_enums)(const void* table, const Vocabulary& vocabulary);
  void (*check_broadcasts)(const Binder& binder, Budget& budget);
};

/// The step's kind must be one that the vocabulary knows.
const StepKind& kind_of(const schema::Step& step);

/// As the C API spells it.
inline const char* name_of_backend(schema::Backend backend) {
  return backend == schema::Backend::OneDnn ? "onednn" : "native";
}

}  // namespace nnplay::player
