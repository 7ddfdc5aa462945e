// Plays steps on expressions. schema/operands.h names each one's operands.
#pragma once

#include <cstdint>

#include "converter/inspect/formula/machine.h"
#include "schema/operands.h"

namespace nnplay::converter::formula {

/// One step's operands. An absent one is a Place that is false, or Values with no elements.
struct Stage {
  Machine& machine;
  Algebra& algebra;
  const schema::Step& step;

  Place source(operands::Read index) const;
  Place target(operands::Write index = operands::kY) const;
  int64_t argument(operands::Argument index) const;
  int argument_count() const { return step.arguments() != nullptr ? step.arguments()->size() : 0; }
  Values read(operands::Read index) const { return machine.load(source(index)); }
  /// As `read`, for the input of a layer: the results of the layer before get names.
  Values read_layer(operands::Read index) const;
  void write(const Expressions& elements, operands::Write index = operands::kY) const {
    machine.store(target(index), elements);
  }

  /// Writes `element(indices)` to each element of y.
  template <class Element>
  void generate(Element element) const {
    const Extents shape = target().shape;
    const int64_t count = count_of(shape);
    algebra.spend(static_cast<double>(count));
    Expressions elements;
    for (int64_t i = 0; i < count; ++i) elements.push_back(element(indices_of(i, shape)));
    write(elements);
  }

  /// Writes `map(row)` for each row of x.
  template <class Map>
  void map_rows(Map map) const {
    const Values x = read_layer(operands::kX);
    Expressions y;
    for (int64_t row = 0; y.size() < x.elements.size(); ++row) {
      for (const Expression element : map(x.row(row))) y.push_back(element);
    }
    write(y);
  }

  /// The value of an index or a length. Declines one that depends on the inputs.
  int64_t integer(Expression x) const;
};

/// Throws ConvertError for a step that has no formula.
void play(const Stage& stage);

struct MatrixSizes {
  int64_t groups = 1;
  int64_t k = 1;
  int64_t n = 1;
  const schema::Packing* packing = nullptr;
};

/// The packed operand [..., size] as [..., groups, k, n]. An absent one is all zeros.
Values read_packed(const Stage& stage, operands::Read index, const MatrixSizes& sizes);

void play(const Stage& stage, const schema::PackMatrix& operation);
void play(const Stage& stage, const schema::MatMul& operation);
void play(const Stage& stage, const schema::Conv& operation);
void play(const Stage& stage, const schema::Chain& operation);
void play(const Stage& stage, const schema::ConvBlock& operation);
void play(const Stage& stage, const schema::Pool& operation);
void play(const Stage& stage, const schema::Recurrent& operation);
void play(const Stage& stage, const schema::Softmax& operation);
void play(const Stage& stage, const schema::Norm& operation);
void play(const Stage& stage, const schema::Attention& operation);

}  // namespace nnplay::converter::formula
