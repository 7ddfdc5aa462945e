// Random numbers.
#include <bit>
#include <numbers>

#include "converter/import/expansion/call.h"

namespace nnplay::converter {
namespace {

/// Float32 numbers between 0 and 1, both left out. Each use has a stream of its own.
Value uniform(const Call& call, const Shape& shape) {
  const uint64_t seed = std::bit_cast<uint32_t>(call.real("seed", 0));
  // A symbol's id is the one number that is unique in a conversion, however it is optimised.
  const uint64_t stream = call.graph().add_symbol({}).symbols()[0]->id;
  const TensorType type{ElementType::F32, {element_count(shape)}};
  const Random random{.seed = seed << 32 | stream, .mixes_player_seed = !call.has("seed")};
  return reshape(add_primitive(call.graph(), random, {}, {type})[0], shape);
}

Value between(const Call& call, const Shape& shape) {
  const float low = call.real("low", 0);
  return uniform(call, shape) * (call.real("high", 1) - low) + low;
}

/// By the transform of Box and Muller.
Value normal(const Call& call, const Shape& shape) {
  const Value radius = apply(MapOp::Sqrt, apply(MapOp::Log, uniform(call, shape)) * -2.0);
  const Value angle = uniform(call, shape) * (2 * std::numbers::pi);
  return radius * apply(MapOp::Cos, angle) * call.real("scale", 1) + call.real("mean", 0);
}

using Distribution = Value (*)(const Call&, const Shape&);

template <Distribution kDraw>
Results of_shape(const Call& call) {
  return {converted(kDraw(call, shape_of(call.integers("shape"))),
                    call.element_type("dtype", ElementType::F32))};
}

template <Distribution kDraw>
Results like_input(const Call& call) {
  return {converted(kDraw(call, call.input(0).shape()),
                    call.element_type("dtype", call.operand(0).declared))};
}

Value bernoulli(const Call& call, const Shape& shape) {
  return less(uniform(call, shape), cast(call.input(0), ElementType::F32));
}

Results multinomial(const Call& call) {
  const Value logits = cast(call.input(0), ElementType::F32);
  if (logits.rank() != 2) invalid("the input must be [batch, classes]");
  // A draw's class is the number of classes whose running sum it has passed.
  const Value sums = prefix(ReduceOp::Sum, softmax(logits, 1), 1);
  const Dim& classes = sums.extent(1);
  const Value total = slice(sums, 1, classes - 1, 1);
  const Value draws = uniform(call, {logits.extent(0), call.integer("sample_size", 1)}) * total;
  const auto counted = [&] {
    const Value passed = less(unsqueeze(sums, {1}), unsqueeze(draws, {2}));
    return reduce(ReduceOp::Sum, cast(passed, ElementType::I32), {2}, false);
  };
  const bool searches = classes.is_constant() && classes != 0 && draws.extent(1) != 1;
  return {converted(searches ? search_sorted(sums, draws) : counted(),
                    call.element_type("dtype", ElementType::I32))};
}

constexpr Operator kRandomRows[] = {
    {"Bernoulli", like_input<bernoulli>},
    {"Multinomial", multinomial},
    {"RandomNormal", of_shape<normal>},
    {"RandomNormalLike", like_input<normal>},
    {"RandomUniform", of_shape<between>,
     "For all of these, each run and each player draws new numbers. The node's `seed`, or else the "
     "player's, makes the series repeatable. They have 23 bits, whatever the type."},
    {"RandomUniformLike", like_input<between>},
};

}  // namespace

extern const Family kRandomOperators = {"Random numbers", kRandomRows};

}  // namespace nnplay::converter
