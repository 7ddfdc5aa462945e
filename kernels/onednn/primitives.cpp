#include "kernels/onednn/primitives.h"

#include <cmath>
#include <optional>

namespace nnplay::onednn {
namespace {

using dnnl::algorithm;
using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Axis = nnp_onednn_axis;
using Problem = nnp_onednn_problem;

constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kInference = dnnl::prop_kind::forward_inference;

struct PostOp {
  algorithm function;
  float alpha = 0;
  float beta = 0;
};

#if DNNL_VERSION_MAJOR >= 3
using Pooling = dnnl::pooling_forward;

template <class Primitive, class... Arguments>
dnnl::primitive_desc_base choose(const dnnl::primitive_attr& attributes,
                                 const Arguments&... arguments) {
  return typename Primitive::primitive_desc(engine(), arguments..., attributes);
}

void append(dnnl::post_ops& list, const PostOp& op) {
  list.append_eltwise(op.function, op.alpha, op.beta);
}
#else
using Pooling = dnnl::pooling_v2_forward;

template <class Primitive, class... Arguments>
dnnl::primitive_desc_base choose(const dnnl::primitive_attr& attributes,
                                 const Arguments&... arguments) {
  return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes,
                                            engine());
}

void append(dnnl::post_ops& list, const PostOp& op) {
  list.append_eltwise(1, op.function, op.alpha, op.beta);
}
#endif

/// oneDNN's relu, clip, logistic and elu are left out: they can turn NaN into a number. So are its
/// swish and gelu, which can make NaN of an infinity and are not accurate for small results.
std::optional<PostOp> post_op(const nnp_activation& activation) {
  const auto [function, alpha, beta] = activation;
  switch (function) {
    case NNP_Abs: return PostOp{algorithm::eltwise_abs};
    case NNP_Affine:
      // oneDNN rounds once, and Affine twice.
      if (std::abs(alpha) != 1 && beta != 0) return std::nullopt;
      return PostOp{algorithm::eltwise_linear, alpha, beta};
    case NNP_LeakyRelu:
      if (alpha == 0) return std::nullopt;
      return PostOp{algorithm::eltwise_relu, alpha};
    case NNP_HardSwish:
      // Version 2 has no others.
      if (alpha != 1.0F / 6 || beta != 0.5F) return std::nullopt;
      return PostOp{algorithm::eltwise_hardswish, alpha, beta};
    default: return std::nullopt;
  }
}

dnnl::primitive_attr attributes_of(const Problem& problem) {
  dnnl::post_ops list;
  if (problem.adds_to_y) list.append_sum();
  if (const auto op = post_op(problem.activation)) append(list, *op);
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(list);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  // The environment could otherwise ask for bfloat16 arithmetic.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

bool is_product(const Problem& problem) {
  return problem.kind == NNP_ONEDNN_PRODUCT || problem.kind == NNP_ONEDNN_PLAIN_PRODUCT;
}

/// Flat images are given two axes, for which oneDNN has more kernels.
bool is_flat(const Problem& problem) {
  const Axis& d = problem.axes[1];
  return d.x_extent == 1 && d.y_extent == 1 && d.taps == 1;
}

/// `dims`, followed by one field of each spatial axis.
Dims spatial(const Problem& problem, int64_t Axis::* field, Dims dims = {}) {
  for (int axis = is_flat(problem) ? 2 : 1; axis < 4; ++axis) {
    dims.push_back(problem.axes[axis].*field);
  }
  return dims;
}

/// oneDNN counts the gaps between taps.
Dims dilations(const Problem& problem) {
  Dims gaps = spatial(problem, &Axis::dilation);
  for (auto& gap : gaps) --gap;
  return gaps;
}

Layout image(const Problem& problem, int64_t Axis::* extent, int64_t channels) {
  if (is_product(problem)) return {{problem.axes[3].*extent, channels}, kFloat, Tag::ab};
  return {spatial(problem, extent, {problem.axes[0].*extent, channels}), kFloat,
          is_flat(problem) ? Tag::nhwc : Tag::ndhwc};
}

Dims weight_dims(const Problem& problem) {
  if (is_product(problem)) return {problem.x_channels, problem.y_channels};
  Dims dims = {problem.y_channels / problem.groups, problem.x_channels / problem.groups};
  if (problem.groups > 1) dims.insert(dims.begin(), problem.groups);
  return spatial(problem, &Axis::taps, dims);
}

Layout free_weights(const Problem& problem) { return {weight_dims(problem), kFloat, Tag::any}; }

Layout bias(const Problem& problem) {
  if (!problem.has_bias) return {};
  if (is_product(problem)) return {{1, problem.y_channels}, kFloat, Tag::ab};
  return {{problem.y_channels}, kFloat, Tag::a};
}

}  // namespace

const dnnl::engine& engine() {
  // Never destroyed, since a player may be freed as late as that.
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

bool has_post_op(const nnp_activation& activation) { return post_op(activation).has_value(); }

dnnl::primitive_desc_base choose_primitive(const Problem& problem) {
  const dnnl::primitive_attr attributes = attributes_of(problem);
  const Layout x = image(problem, &Axis::x_extent, problem.x_channels);
  const Layout y = image(problem, &Axis::y_extent, problem.y_channels);
  const Dims strides = spatial(problem, &Axis::stride);
  const Dims before = spatial(problem, &Axis::before);
  const Dims after = spatial(problem, &Axis::after);
  const auto pool = [&](algorithm kind) {
    return choose<Pooling>(attributes, kInference, kind, x, y, strides,
                           spatial(problem, &Axis::taps), dilations(problem), before, after);
  };
  switch (problem.kind) {
    case NNP_ONEDNN_CONV:
      return choose<dnnl::convolution_forward>(
          attributes, kInference, algorithm::convolution_direct, x, free_weights(problem),
          bias(problem), y, strides, dilations(problem), before, after);
    case NNP_ONEDNN_PRODUCT:
      return choose<dnnl::matmul>(attributes, x, free_weights(problem), bias(problem), y);
    case NNP_ONEDNN_PLAIN_PRODUCT:
      return choose<dnnl::matmul>(attributes, x, plain_weights(problem), bias(problem), y);
    case NNP_ONEDNN_MAX_POOL: return pool(algorithm::pooling_max);
    case NNP_ONEDNN_AVERAGE_POOL: return pool(algorithm::pooling_avg_exclude_padding);
    case NNP_ONEDNN_PADDED_AVERAGE_POOL: return pool(algorithm::pooling_avg_include_padding);
  }
  throw dnnl::error(dnnl_invalid_arguments, "an unknown kind of problem");
}

Layout plain_weights(const Problem& problem) {
  const Tag flat = problem.groups > 1 ? Tag::hwigo : Tag::hwio;
  const Tag deep = problem.groups > 1 ? Tag::dhwigo : Tag::dhwio;
  return {weight_dims(problem), kFloat,
          is_product(problem) ? Tag::ab
          : is_flat(problem)  ? flat
                              : deep};
}

}  // namespace nnplay::onednn
