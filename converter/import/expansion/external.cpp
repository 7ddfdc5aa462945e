#include "converter/import/expansion/external.h"

#include <array>
#include <exception>

#include "converter/ir/graph/external_primitive.h"
#include "schema/layer.h"

namespace nnplay::converter {
namespace {

/// Numbers stand for themselves, and expressions have handles. Those lie far apart and far below
/// NNP_DIM_LOWEST, so that C's arithmetic on one is unlikely to give a number or another handle.
class DimHandles {
 public:
  nnp_dim handle_of(const Dim& dim) {
    if (dim.is_constant() && dim.value() >= NNP_DIM_LOWEST) return dim.value();
    const int64_t index = std::ranges::find(dims_, dim) - dims_.begin();
    if (index == std::ssize(dims_)) dims_.push_back(dim);
    return kFirst - index * kSpacing;
  }

  Dim dim_of(nnp_dim handle) const {
    if (handle >= NNP_DIM_LOWEST && handle < -kFirst / 2) return handle;
    const int64_t index = handle <= kFirst ? (kFirst - handle) / kSpacing : -1;
    if (index < 0 || index >= std::ssize(dims_) || handle != kFirst - index * kSpacing) {
      refuse(
          "its layer's rule uses C's arithmetic on a size that is not fixed; use the rule's dim");
    }
    return dims_[index];
  }

 private:
  static constexpr int64_t kFirst = -(int64_t{1} << 53);
  static constexpr int64_t kSpacing = 1'000'000'007;

  std::vector<Dim> dims_;
};

Dim apply_dim_op(nnp_dim_op op, const Dim& x, const Dim& y) {
  switch (op) {
    case NNP_DIM_ADD: return x + y;
    case NNP_DIM_SUB: return x - y;
    case NNP_DIM_MUL: return x * y;
    case NNP_DIM_DIV: return floor_div(x, y);
    case NNP_DIM_MIN: return min(x, y);
    case NNP_DIM_MAX: return max(x, y);
    case NNP_DIM_LESS: return less(x, y);
    case NNP_DIM_EQUAL: return equal(x, y);
    default: refuse("its layer's rule uses the unknown nnp_dim_op {}; use a newer nnplay", op);
  }
}

/// Answers a rule with Dims.
class SymbolicRule : public nnp_rule {
 public:
  SymbolicRule(const nnp_rule& given, Graph& graph) : nnp_rule(given), graph_(graph) {
    dim = [](nnp_rule* rule, nnp_dim_op op, nnp_dim x, nnp_dim y) {
      nnp_dim result = 0;
      guarded(rule, [&](SymbolicRule& self) {
        DimHandles& handles = self.handles_;
        result = handles.handle_of(apply_dim_op(op, handles.dim_of(x), handles.dim_of(y)));
      });
      return result;
    };
    require = [](nnp_rule* rule, nnp_dim condition, const char* message) {
      guarded(rule, [&](SymbolicRule& self) {
        converter::require(self.graph_, negation(equal(self.handles_.dim_of(condition), 0)),
                           escape_braces(message != nullptr ? message : "a condition fails"));
      });
    };
    add_output = [](nnp_rule* rule, nnp_type type, uint32_t rank, const nnp_dim* shape) {
      guarded(rule, [&](SymbolicRule& self) { self.note_output(type, rank, shape); });
    };
    need_scratch = [](nnp_rule* rule, nnp_dim bytes) {
      guarded(rule, [&](SymbolicRule& self) { self.scratch_bytes = self.size_from(bytes); });
    };
  }

  void apply(const nnp_layer& layer, const std::vector<Value>& values) {
    std::vector<std::array<nnp_dim, kMaxRank>> shapes(values.size());
    std::vector<nnp_rule_input> present(values.size());
    std::vector<const nnp_rule_input*> list(layer.required_inputs + layer.optional_inputs);
    for (size_t i = 0; i < values.size(); ++i) {
      const Value x = values[i];
      if (!x) continue;
      for (int axis = 0; axis < x.rank(); ++axis) {
        shapes[i].at(axis) = handles_.handle_of(x.extent(axis));
      }
      present[i] = {sizeof(nnp_rule_input), static_cast<nnp_type>(x.element()),
                    static_cast<uint32_t>(x.rank()), shapes[i].data()};
      list[i] = &present[i];
    }
    input_count = static_cast<uint32_t>(values.size());
    inputs = list.data();
    const char* refusal = layer.rule(this);
    inputs = nullptr;
    if (fault_) std::rethrow_exception(fault_);
    if (refusal != nullptr) invalid("{}", refusal);
  }

  std::vector<TensorType> outputs;
  Dim scratch_bytes;

 private:
  /// No exception may pass through the rule, so the first waits until it returns.
  template <class Body>
  static void guarded(nnp_rule* rule, const Body& body) noexcept {
    auto& self = *static_cast<SymbolicRule*>(rule);
    try {
      if (!self.fault_) body(self);
    } catch (...) {
      self.fault_ = std::current_exception();
    }
  }

  Dim size_from(nnp_dim handle) {
    Dim size = handles_.dim_of(handle);
    converter::require(graph_, less_equal(0, size), "its layer's rule gives the size {}", {size});
    return size;
  }

  void note_output(nnp_type type, uint32_t rank, const nnp_dim* shape) {
    if (type_from_layer(type) == ElementType::None || rank > uint32_t{kMaxRank} ||
        (rank > 0 && shape == nullptr) || outputs.size() == NNP_LAYER_MAX_OPERANDS) {
      refuse("a layer's rule may add up to {} outputs, each with an nnp_type and up to {} extents",
             int{NNP_LAYER_MAX_OPERANDS}, kMaxRank);
    }
    TensorType& output = outputs.emplace_back(TensorType{type_from_layer(type), {}});
    for (uint32_t axis = 0; axis < rank; ++axis) output.shape.push_back(size_from(shape[axis]));
  }

  Graph& graph_;
  DimHandles handles_;
  std::exception_ptr fault_;
};

std::unique_ptr<schema::LayerTensorT> layer_tensor(const Tensor& tensor) {
  auto stored = std::make_unique<schema::LayerTensorT>();
  stored->type = tensor.type();
  stored->shape = tensor.shape();
  stored->words.resize((tensor.bytes().size() + sizeof(uint64_t) - 1) / sizeof(uint64_t));
  std::copy_n(tensor.bytes().data(), tensor.bytes().size(),
              reinterpret_cast<std::byte*>(stored->words.data()));
  return stored;
}

std::vector<uint8_t> external_table(const nnp_layer& layer, const Attributes& attributes) {
  // They are part of the program, which a FlatBuffer limits to 2 GiB in all.
  constexpr size_t kLargestTensor = size_t{256} << 20;
  schema::ExternalT operation;
  operation.domain = domain_of(layer);
  operation.name = layer.name;
  operation.version = layer.version;
  for (const auto& [name, given] : attributes) {
    if (given.subgraph >= 0) refuse("a layer cannot take the graph \"{}\"; use If or Loop", name);
    auto& stored = *operation.attributes.emplace_back(std::make_unique<schema::LayerAttributeT>());
    stored.name = name;
    stored.integers = given.integers;
    stored.reals.assign(given.reals.begin(), given.reals.end());
    stored.texts = given.texts;
    if (!given.tensor) continue;
    if (given.tensor->bytes().size() > kLargestTensor ||
        std::ssize(given.tensor->shape()) > kMaxRank) {
      refuse("the attribute \"{}\" has over 256 MiB or {} axes; make it an input", name, kMaxRank);
    }
    stored.tensor = layer_tensor(*given.tensor);
  }
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::External::Pack(builder, &operation));
  return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
}

/// Up to the last that is present.
std::vector<Value> layer_inputs(const nnp_layer& layer, const Call& call) {
  std::vector<Value> inputs;
  inputs.reserve(call.input_count());
  for (int i = 0; i < call.input_count(); ++i) inputs.push_back(call.optional_input(i));
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  for (uint32_t i = 0; i < layer.required_inputs; ++i) {
    if (i >= inputs.size() || !inputs[i]) invalid("its layer needs input {}", i);
  }
  if (const uint32_t most = layer.required_inputs + layer.optional_inputs; inputs.size() > most) {
    invalid("it has {} inputs, but its layer's required_inputs and optional_inputs allow {}",
            inputs.size(), most);
  }
  return inputs;
}

}  // namespace

void add_user_operators(OnnxModel& model, const ConvertOptions& options) {
  for (const std::string& path : options.function_libraries) {
    const FunctionLibrary library = read_function_library(path);
    try {
      model.functions.merge(library);
    } catch (const ConvertError& error) {
      refuse("\"{}\": {}", path, error.what());
    }
  }
  model.layers.insert(model.layers.end(), options.layers.begin(), options.layers.end());
  if (const std::string problem = validate_layers(model.layers); !problem.empty()) {
    refuse("{}", problem);
  }
}

const nnp_layer* layer_for(const OnnxModel& model, const OnnxOp& op) {
  // Exporters forget to import a domain of their own.
  const int64_t opset = std::max<int64_t>(op.opset, 1);
  const nnp_layer* best = nullptr;
  for (const nnp_layer* layer : model.layers) {
    if (!is_named(*layer, op.domain, op.type) || layer->version > opset) continue;
    if (best == nullptr || layer->version > best->version) best = layer;
  }
  return best;
}

Results expand_layer(const nnp_layer& layer, const OnnxOp& op, const Call& call) {
  std::vector<uint8_t> table = external_table(layer, op.attributes);
  const LayerAttributes attributes(*flatbuffers::GetRoot<schema::External>(table.data()));
  const std::vector<Value> inputs = layer_inputs(layer, call);
  SymbolicRule rule({.struct_size = sizeof(nnp_rule),
                     .output_count = static_cast<uint32_t>(call.output_count()),
                     .attributes = attributes.list(),
                     .user_data = layer.user_data},
                    call.graph());
  rule.apply(layer, inputs);
  for (int i = static_cast<int>(rule.outputs.size()); i < std::max(call.output_count(), 1); ++i) {
    if (i == 0 || call.wants(i)) refuse("its layer's rule adds no output {}; call add_output", i);
  }

  Results results;
  for (const Value y :
       add_primitive(call.graph(), External{&layer, std::move(table), rule.scratch_bytes}, inputs,
                     rule.outputs)) {
    results.push_back(y.element() == ElementType::F32 ? Operand(y) : widened(y));
  }
  return results;
}

}  // namespace nnplay::converter
