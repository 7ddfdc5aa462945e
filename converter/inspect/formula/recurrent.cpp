// Recurrent cells, unrolled over time. Each gate has the letter that papers give it.
#include <algorithm>
#include <utility>

#include "converter/base/error.h"
#include "converter/inspect/formula/functions.h"
#include "converter/inspect/formula/steps.h"

namespace nnplay::converter::formula {
namespace {

using schema::Cell;

/// One sequence on its way through time, in one direction.
class Sequence {
 public:
  struct Operands {
    Values x, weights, reset_weights, bias, peepholes;
  };

  Sequence(Algebra& algebra, const schema::Recurrent& operation, const Operands& operands,
           int64_t direction, Expressions first_h, Expressions first_c)
      : h(std::move(first_h)),
        c(std::move(first_c)),
        algebra_(algebra),
        operation_(operation),
        functions_(*operation.directions()->Get(direction)),
        operands_(operands),
        direction_(direction),
        units_(std::ssize(h)) {}

  void advance(Expressions x) {
    x_ = std::move(x);
    if (operation_.cell() == Cell::Simple) {
      h = open('h', 0);
    } else if (operation_.cell() < Cell::Lstm) {
      advance_gru();
    } else {
      advance_lstm();
    }
  }

  Expressions h;
  Expressions c;

 private:
  /// A named value for each unit.
  template <class Unit>
  Expressions layer(char stem, Unit unit) const {
    algebra_.begin_layer(stem);
    Expressions values(units_);
    for (int64_t j = 0; j < units_; ++j) values[j] = algebra_.named(unit(j));
    return values;
  }

  Sum times(const Expressions& state, const Values& weights, int64_t column) const {
    Sum sum(algebra_);
    for (int64_t i = 0; i < units_; ++i) {
      sum.add_product(state[i], weights.at({direction_, 0, i, column}));
    }
    return sum;
  }

  /// The state's part of a gate.
  Sum recurrence(int64_t column) const {
    Sum sum = times(h, operands_.weights, column);
    if (!operands_.bias.elements.empty()) sum.add(operands_.bias.at({direction_, 0, 0, column}));
    return sum;
  }

  Expression clipped(const schema::GateFunction& function, Expression x) const {
    const double clip = operation_.clip();
    return activate(algebra_, function, clip > 0 ? clamp(algebra_, x, -clip, clip) : x);
  }

  /// f of the gate with this number.
  Expressions open(char stem, int64_t gate) const {
    return layer(stem, [&](int64_t j) {
      const int64_t column = gate * units_ + j;
      Sum sum = recurrence(column);
      if (!operands_.peepholes.elements.empty()) {
        sum.add_product(operands_.peepholes.at({direction_, column}), c[j]);
      }
      return clipped(functions_.f(), sum.add(x_.at(column)).total());
    });
  }

  void advance_gru() {
    const Expressions z = open('z', 0);
    const Expressions r = open('r', 1);
    const bool resets_first = operation_.cell() == Cell::GruResetFirst;
    const Expressions reset =
        resets_first ? layer('q', [&](int64_t j) { return algebra_.multiply(r[j], h[j]); }) : h;
    const Expressions n = layer('n', [&](int64_t j) {
      const int64_t column = 2 * units_ + j;
      const Expression s = resets_first ? times(reset, operands_.reset_weights, j).total()
                                        : algebra_.multiply(r[j], recurrence(column).total());
      return clipped(functions_.g(), algebra_.add(x_.at(column), s));
    });
    h = layer('h', [&](int64_t j) {
      return Sum(algebra_)
          .add_product(algebra_.affine(z[j], -1, 1), n[j])
          .add_product(z[j], h[j])
          .total();
    });
  }

  void advance_lstm() {
    const Expressions i = open('i', 0);
    const Expressions f = operation_.cell() == Cell::Lstm
                              ? open('f', 2)
                              : layer('f', [&](int64_t j) { return algebra_.affine(i[j], -1, 1); });
    const Expressions g = layer('g', [&](int64_t j) {
      const int64_t column = 3 * units_ + j;
      return clipped(functions_.g(), recurrence(column).add(x_.at(column)).total());
    });
    c = layer('c', [&](int64_t j) {
      return Sum(algebra_).add_product(f[j], c[j]).add_product(i[j], g[j]).total();
    });
    const Expressions o = open('o', 1);
    h = layer('h', [&](int64_t j) {
      return algebra_.multiply(o[j], activate(algebra_, functions_.k(), c[j]));
    });
  }

  Algebra& algebra_;
  const schema::Recurrent& operation_;
  const schema::Direction& functions_;
  const Operands& operands_;
  int64_t direction_;
  int64_t units_;
  Expressions x_;
};

Sequence::Operands read_operands(const Stage& stage, const schema::Recurrent& operation,
                                 int64_t units) {
  const Cell cell = operation.cell();
  using namespace operands::recurrent;
  Sequence::Operands operands{.x = stage.read_layer(operands::kX)};
  const int64_t width = operands.x.shape.back();
  const int64_t columns = cell == Cell::GruResetFirst ? width - units : width;
  operands.weights = read_packed(stage, kWeights, {1, units, columns, operation.packing()});
  if (columns < width)
    operands.reset_weights =
        read_packed(stage, kResetWeights, {1, units, units, operation.reset_packing()});
  if (stage.source(kBias)) operands.bias = read_packed(stage, kBias, {1, 1, columns});
  if (cell >= Cell::Lstm) operands.peepholes = stage.read(kPeepholes);
  return operands;
}

}  // namespace

void play(const Stage& stage, const schema::Recurrent& operation) {
  using namespace operands::recurrent;
  const int64_t directions = operation.directions()->size();
  const int64_t batch = stage.target(kH).shape.at(1);
  const int64_t units = stage.target(kH).shape.at(2);
  const Sequence::Operands operands = read_operands(stage, operation, units);
  const int64_t times = operands.x.shape.at(1);
  const Values lengths = stage.read(kLengths);
  const Values first_h = stage.read_layer(kFirstH);
  const Values first_c = stage.read_layer(kFirstC);

  const Expression zero = stage.algebra.number(0);
  Expressions h;
  Expressions c;
  Expressions y(count_of({directions, times, batch, units}), zero);
  for (int64_t item = 0; item < directions * batch; ++item) {
    const int64_t direction = item / batch;
    const int64_t length =
        lengths.shape.empty() ? times : stage.integer(lengths.at({item % batch}));
    if (length < 0 || length > times) {
      refuse("a sequence's length is {}, but must be from 0 to {}", length, times);
    }
    const auto first = [&](const Values& given) {
      Expressions state = given.shape.empty() || length == 0 ? Expressions() : given.row(item);
      state.resize(units, zero);
      return state;
    };
    Sequence sequence(stage.algebra, operation, operands, direction, first(first_h),
                      first(first_c));
    const bool backwards = operation.directions()->Get(direction)->backwards();
    for (int64_t step = 0; step < length; ++step) {
      const int64_t time = backwards ? length - 1 - step : step;
      const int64_t row = (direction * times + time) * batch + item % batch;
      sequence.advance(operands.x.row(row));
      std::ranges::copy(sequence.h, y.begin() + row * units);
    }
    h.insert(h.end(), sequence.h.begin(), sequence.h.end());
    c.insert(c.end(), sequence.c.begin(), sequence.c.end());
  }
  stage.write(h, kH);
  if (operation.cell() >= Cell::Lstm) stage.write(c, kC);
  stage.write(y, kEachH);
}

}  // namespace nnplay::converter::formula
