// The External step: a user's layer.
//
// The file says what the outputs are, but a kernel believes its own shape rule. So binding repeats
// the rule on the sizes at hand, and the two must agree.
#include "src/run/external.h"

#include <utility>

#include "schema/fields.h"
#include "schema/register_code.h"
#include "src/base/message.h"
#include "src/load/layers.h"
#include "src/run/operand.h"

namespace nnplay::player {
namespace {

/// Answers a rule with numbers, and compares its outputs with the step's. It is called from C, so
/// it notes the first fault and throws nothing.
class NumericRule : public nnp_rule {
 public:
  NumericRule(const nnp_rule& given, std::span<const Tensor> writes)
      : nnp_rule(given), writes_(writes) {
    dim = [](nnp_rule* rule, nnp_dim_op op, nnp_dim x, nnp_dim y) {
      return self(rule).compute(op, x, y);
    };
    require = [](nnp_rule* rule, nnp_dim condition, const char* message) {
      if (condition == 0) self(rule).refuse(message != nullptr ? message : "a condition fails");
    };
    add_output = [](nnp_rule* rule, nnp_type type, uint32_t rank, const nnp_dim* shape) {
      self(rule).compare_output(type, {shape, shape != nullptr ? rank : 0});
    };
    need_scratch = [](nnp_rule* rule, nnp_dim bytes) { self(rule).scratch_ = bytes; };
  }

  void check(const nnp_layer& layer, int64_t scratch) {
    if (const char* message = layer.rule(this)) refuse(message);
    if (refused_)
      fail(NNP_INVALID_INPUT, "the layer {}: {}", {layer_title(layer), refusal_.data()});
    if (agrees_ && outputs_ == writes_.size() && scratch_ == scratch && scratch >= 0) return;
    fail(NNP_INVALID_MODEL,
         "the layer {} gives other outputs or scratch than the file says; convert the model again "
         "with this layer, whose rule must compute sizes with `dim`",
         {layer_title(layer)});
  }

 private:
  static NumericRule& self(nnp_rule* rule) { return *static_cast<NumericRule*>(rule); }

  void refuse(std::string_view message) {
    if (!std::exchange(refused_, true)) message.copy(refusal_.data(), refusal_.size() - 1);
  }

  int64_t compute(nnp_dim_op op, int64_t x, int64_t y) {
    using enum schema::RegisterOp;
    int64_t result = 0;
    bool overflows = false;
    switch (op) {
      case NNP_DIM_ADD: result = result_of(Add, x, y, overflows); break;
      case NNP_DIM_SUB: overflows = __builtin_sub_overflow(x, y, &result); break;
      case NNP_DIM_MUL: result = result_of(Mul, x, y, overflows); break;
      case NNP_DIM_DIV: result = result_of(Div, x, y, overflows); break;
      case NNP_DIM_MIN: return result_of(Min, x, y, overflows);
      case NNP_DIM_MAX: return result_of(Max, x, y, overflows);
      case NNP_DIM_LESS: return result_of(Less, x, y, overflows);
      case NNP_DIM_EQUAL: return result_of(Equal, x, y, overflows);
      default: refuse("its rule uses an unknown nnp_dim_op");
    }
    if (overflows) refuse("a size overflows 64 bits");
    return result;
  }

  void compare_output(nnp_type type, std::span<const int64_t> shape) {
    const Tensor* y = outputs_ < writes_.size() ? &writes_[outputs_] : nullptr;
    ++outputs_;
    agrees_ = agrees_ && y != nullptr && y->type == type_from_layer(type) &&
              std::ranges::equal(shape, std::span(y->extent).first(y->rank));
  }

  std::span<const Tensor> writes_;
  size_t outputs_ = 0;
  bool agrees_ = true;
  int64_t scratch_ = 0;
  bool refused_ = false;
  std::array<char, 512> refusal_{};
};

void require_row_major(const Tensor& tensor) {
  require(tensor.dense(), "a layer's operands must be dense and row-major");
}

void require_apart(const Tensor& x, const Tensor& y) {
  if (x.address.block != y.address.block && !(x.in_arena && y.in_arena)) return;
  const ByteRange first = reach_of(x);
  const ByteRange second = reach_of(y);
  require(first.end <= second.begin || second.end <= first.begin,
          "a layer's output must overlap no other operand");
}

/// An nnp_call_input or nnp_call_output, but for its data.
template <class Operand>
Operand call_operand(const Tensor& tensor) {
  return {.struct_size = sizeof(Operand),
          .type = static_cast<nnp_type>(tensor.type),
          .rank = static_cast<uint32_t>(tensor.rank),
          .shape = tensor.extent.data(),
          .count = tensor.elements()};
}

class ExternalStep final : public Step {
 public:
  [[gnu::cold]] ExternalStep(const schema::Step& table, const nnp_layer& layer)
      : layer_(layer),
        attributes_(*table.operation_as_External()),
        reads_(items(table.reads()).size()),
        writes_(items(table.writes()).size()),
        rule_inputs_(reads_.size()),
        inputs_(reads_.size()),
        outputs_(writes_.size()),
        rule_input_list_(layer.required_inputs + layer.optional_inputs),
        input_list_(rule_input_list_.size()) {
    for (uint32_t i = 0; i < reads_.size(); ++i) {
      if (table.reads()->Get(i)->memory() == schema::Memory::None) continue;
      rule_input_list_[i] = &rule_inputs_[i];
      input_list_[i] = &inputs_[i];
      input_count_ = i + 1;
    }
    for (const nnp_call_output& output : outputs_) output_list_.push_back(&output);
  }

  [[gnu::cold]] void bind(Binder& binder) override {
    for (int i = 0; i < std::ssize(reads_); ++i) {
      const Tensor& x = reads_[i] = binder.optional_read(operands::Read{i});
      require_row_major(x);
      const nnp_call_input& input = inputs_[i] = call_operand<nnp_call_input>(x);
      rule_inputs_[i] = {sizeof(nnp_rule_input), input.type, input.rank, input.shape};
    }
    for (int i = 0; i < std::ssize(writes_); ++i) {
      const Tensor& y = writes_[i] = binder.write(operands::Write{i});
      require_row_major(y);
      for (const Tensor& x : reads_) require_apart(x, y);
      for (int earlier = 0; earlier < i; ++earlier) require_apart(writes_[earlier], y);
      outputs_[i] = call_operand<nnp_call_output>(y);
    }
    const int64_t scratch = binder.argument(operands::external::kScratchBytes);
    NumericRule({.struct_size = sizeof(nnp_rule),
                 .input_count = input_count_,
                 .output_count = static_cast<uint32_t>(writes_.size()),
                 .inputs = rule_input_list_.data(),
                 .attributes = attributes_.list(),
                 .user_data = layer_.user_data},
                writes_)
        .check(layer_, scratch);
    binder.need_shared_scratch(scratch);
  }

  void run(const Frame& frame) override {
    for (size_t i = 0; i < reads_.size(); ++i) inputs_[i].data = frame.at(reads_[i].address);
    for (size_t i = 0; i < writes_.size(); ++i) outputs_[i].data = frame.at(writes_[i].address);
    const nnp_call call = {.struct_size = sizeof call,
                           .input_count = input_count_,
                           .output_count = static_cast<uint32_t>(writes_.size()),
                           .inputs = input_list_.data(),
                           .outputs = output_list_.data(),
                           .attributes = attributes_.list(),
                           .user_data = layer_.user_data,
                           .scratch = frame.shared_scratch};
    if (const char* message = layer_.kernel(&call)) {
      fail(NNP_LAYER_FAILED, "the layer {} failed: {}", {layer_title(layer_), message});
    }
  }

  [[gnu::cold]] std::string describe() const override { return layer_title(layer_); }

 private:
  const nnp_layer& layer_;
  LayerAttributes attributes_;
  std::vector<Tensor> reads_;
  std::vector<Tensor> writes_;
  /// The same operands as the layer sees them. They point into those above.
  std::vector<nnp_rule_input> rule_inputs_;
  std::vector<nnp_call_input> inputs_;
  std::vector<nnp_call_output> outputs_;
  std::vector<const nnp_rule_input*> rule_input_list_;
  std::vector<const nnp_call_input*> input_list_;
  std::vector<const nnp_call_output*> output_list_;
  uint32_t input_count_ = 0;
};

class MissingLayerStep final : public Step {
 public:
  [[gnu::cold]] MissingLayerStep(const schema::Step& table, Layers layers)
      : operation_(*table.operation_as_External()),
        write_count_(static_cast<int>(items(table.writes()).size())),
        layers_(layers) {}

  [[gnu::cold]] void bind(Binder& binder) override {
    for (int i = 0; i < write_count_; ++i) binder.write(operands::Write{i});
  }
  void run(const Frame& /*frame*/) override { refuse_missing_layer(operation_, layers_); }

  [[gnu::cold]] std::string describe() const override {
    return layer_title(text(operation_.domain()), text(operation_.name()), operation_.version());
  }

 private:
  const schema::External& operation_;
  int write_count_;
  Layers layers_;
};

}  // namespace

[[gnu::cold]] std::unique_ptr<Step> make_external_step(const schema::Step& table, Layers layers) {
  const schema::External& operation = *table.operation_as_External();
  if (const nnp_layer* layer = layer_for(operation, layers)) {
    return std::make_unique<ExternalStep>(table, *layer);
  }
  return std::make_unique<MissingLayerStep>(table, layers);
}

}  // namespace nnplay::player
