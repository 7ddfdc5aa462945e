// Refuses the kinds and values that a later nnplay may have added to the schema's enums.
#pragma once

#include "schema/nnplay_generated.h"

namespace nnplay::player {

class Vocabulary {
 public:
  /// `producer` is the nnplay that wrote the file, which a refusal names.
  explicit Vocabulary(const char* producer) : producer_(producer) {}

  /// For an enum that has no gaps. `what` names it in the refusal.
  template <class Enum>
  void check(Enum value, const char* what) const {
    if (value > Enum::MAX) refuse(what, static_cast<int>(value));
  }

  void check(schema::ElementType type) const;
  void check(schema::MapOp op) const;
  void check(schema::WeightLayout layout) const { check(layout, "weight layout"); }
  /// These may be absent.
  void check(const schema::Packing* packing) const {
    if (packing != nullptr) check(packing->format(), "weight format");
  }
  void check(const schema::Activation* activation) const {
    if (activation != nullptr) check(activation->op());
  }

 private:
  [[noreturn]] void refuse(const char* what, int number) const;

  const char* producer_;
};

}  // namespace nnplay::player
