// Refuses the kinds and values that a later nnplay may have added to the schema's lists.
#pragma once

#include "schema/nnplay_generated.h"

namespace nnplay::player {

class Vocabulary {
 public:
  /// `producer` is the nnplay that wrote the file, which a refusal names.
  explicit Vocabulary(const char* producer) : producer_(producer) {}

  void check(schema::ElementType type) const;
  void check(const schema::Operand& operand) const;
  void check(const schema::Port& port) const;
  void check(const schema::RegisterInstruction& instruction) const;
  /// Its kind, its back end and its operation's own values, but not its operands.
  void check(const schema::Step& step) const;

 private:
  void check(schema::MapOp op) const;
  void check(schema::WeightLayout layout) const;
  void check(const schema::Activation* activation) const;
  void check(const schema::Conv& conv) const;
  void check(const schema::Map& map) const;
  void check(const schema::Recurrent& recurrent) const;

  /// For the lists that have no gaps.
  template <class Enum>
  void check_listed(Enum value, const char* what) const {
    if (value > Enum::MAX) refuse(what, static_cast<int>(value));
  }
  [[noreturn]] void refuse(const char* what, int number) const;

  const char* producer_;
};

}  // namespace nnplay::player
