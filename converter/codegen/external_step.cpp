// The step that calls a user's layer, which the program that links the generated C must define.
//
// The attributes' names and strings are tables of bytes, so nothing of the model becomes code.
#include "converter/codegen/external_step.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "converter/base/error.h"
#include "converter/codegen/step_writer.h"
#include "converter/codegen/unit.h"
#include "schema/layer.h"

namespace nnplay::converter::codegen {
namespace {

/// Of a struct of layer.h with its entry in a list, and of a pointer or a size.
constexpr int64_t kLayerStructBytes = 72;
constexpr int64_t kLayerWordBytes = 8;

bool is_c_identifier(std::string_view name) {
  const auto is_letter = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
  };
  return !name.empty() && is_letter(name[0]) &&
         std::ranges::all_of(name, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

/// Writes the arguments of one call as variables of the step's function.
class LayerCallWriter {
 public:
  explicit LayerCallWriter(StepWriter& writer)
      : writer_(writer), stem_(writer.library().prefix() + "_user") {}

  void write(const schema::ExternalT& operation) {
    const Layers layers = writer_.program().layers;
    const nnp_layer* layer =
        find_layer(layers, operation.domain, operation.name, operation.version);
    const Step& step = writer_.step();

    std::vector<std::string> attributes;
    attributes.reserve(operation.attributes.size() + 1);
    for (const auto& each : operation.attributes) attributes.push_back(attribute(*each));
    attributes.emplace_back("NULL");
    std::vector<std::string> inputs(layer->required_inputs + layer->optional_inputs, "NULL");
    for (int i = 0; i < std::ssize(step.reads); ++i) {
      if (step.reads[i])
        inputs[i] = operand("input", writer_.read(operands::Read{i}, fmt::format("x{}", i)));
    }
    std::vector<std::string> outputs;
    std::vector<std::string> has_work;
    for (int i = 0; i < std::ssize(step.writes); ++i) {
      outputs.push_back(
          operand("output", writer_.write(operands::Write{i}, fmt::format("y{}", i))));
      has_work.push_back(outputs.back().substr(1) + ".count > 0");
    }
    const Dim words = ceil_div(step.arguments[operands::external::kScratchBytes], kLayerWordBytes);
    const std::string name =
        fmt::format("{}_layer{}", stem_, std::ranges::find(layers, layer) - layers.begin());
    const std::string call = structure(
        "call",
        {fmt::format(".input_count = {}", step.reads.size()),
         fmt::format(".output_count = {}", step.writes.size()),
         ".inputs = " + array(stem_ + "_input *const", inputs),
         ".outputs = " + array(stem_ + "_output *const", outputs),
         ".attributes = " + array(stem_ + "_attribute *const", attributes),
         ".user_data = " + name + "->user_data",
         ".scratch = " + (words == 0 ? std::string("NULL")
                                     : writer_.scratch(ElementType::I64, words, "scratch"))});
    const std::string failure = writer_.fail(Failure::Layer);
    writer_.line("if ({}->version != {}u) {}", name, layer->version, failure);
    writer_.line("if (({}) && {}->kernel({}) != NULL) {}", fmt::join(has_work, " || "), name, call,
                 failure);
  }

 private:
  using Items = std::vector<std::string>;

  std::string new_name(std::string_view role) { return fmt::format("{}{}", role, names_++); }

  /// Each of these defines something, and returns its address; or NULL if it would be empty.
  std::string structure(std::string_view type, const Items& fields) {
    const std::string name = new_name(type);
    writer_.line("const {0}_{1} {2} = {{\n    .struct_size = sizeof {2},\n    {3}}};", stem_, type,
                 name, fmt::join(fields, ",\n    "));
    writer_.use_stack(kLayerStructBytes);
    return "&" + name;
  }

  std::string array(const std::string& type, const Items& items) {
    if (items.empty()) return "NULL";
    std::string name = new_name("list");
    writer_.line("const {} {}[] = {{{}}};", type, name, fmt::join(items, ",\n    "));
    writer_.use_stack(kLayerWordBytes * std::ssize(items));
    return name;
  }

  std::string table(ElementType type, std::span<const std::byte> bytes) {
    return bytes.empty() ? "NULL" : writer_.table(type, bytes, new_name("table"));
  }

  template <class T>
  std::string table(ElementType type, const std::vector<T>& values) {
    return table(type, std::as_bytes(std::span(values)));
  }

  std::string operand(std::string_view role, const Pointer& pointer) {
    Items extents;
    for (const Dim& extent : pointer.view.shape) extents.push_back(writer_.size(extent));
    return structure(
        role,
        {type_field(pointer.view.type), fmt::format(".rank = {}", extents.size()),
         ".shape = " + array("int64_t", extents),
         ".count = " + writer_.size(element_count(pointer.view.shape)), ".data = " + pointer.name});
  }

  static std::string type_field(ElementType type) {
    return fmt::format(".type = {} /* {} */", static_cast<int>(type), name_of(type));
  }

  std::string tensor(const schema::LayerTensorT& stored) {
    const int64_t bytes = checked_count(stored.shape) * size_of(stored.type);
    return structure(
        "tensor",
        {type_field(stored.type),
         ".data = " + table(stored.type, std::as_bytes(std::span(stored.words)).first(bytes)),
         fmt::format(".byte_size = {}", bytes), fmt::format(".rank = {}", stored.shape.size()),
         ".shape = " + table(ElementType::I64, stored.shape)});
  }

  std::string attribute(const schema::LayerAttributeT& stored) {
    // The name and then the strings, each with a zero after it.
    std::string text = stored.name + '\0';
    std::vector<uint64_t> starts;
    std::vector<uint64_t> sizes;
    for (const std::string& each : stored.texts) {
      starts.push_back(text.size());
      sizes.push_back(each.size());
      text.append(each).push_back('\0');
    }
    const std::string first =
        "(const char *)" + table(ElementType::U8, std::as_bytes(std::span(text)));
    Items strings;
    for (const uint64_t start : starts) strings.push_back(fmt::format("{} + {}", first, start));
    return structure("attribute",
                     {fmt::format(".int_count = {}", stored.integers.size()),
                      fmt::format(".float_count = {}", stored.reals.size()),
                      fmt::format(".string_count = {}", strings.size()), ".name = " + first,
                      ".ints = " + table(ElementType::I64, stored.integers),
                      ".floats = " + table(ElementType::F32, stored.reals),
                      ".strings = " + array("char *const", strings),
                      ".string_sizes = " + table(ElementType::U64, sizes),
                      ".tensor = " + (stored.tensor ? tensor(*stored.tensor) : "NULL")});
  }

  StepWriter& writer_;
  std::string stem_;
  int names_ = 0;
};

}  // namespace

template <>
void write_step(StepWriter& writer, const schema::ExternalT& operation) {
  LayerCallWriter(writer).write(operation);
}

std::string layer_declarations(const Unit& unit) {
  const std::vector<const nnp_layer*>& layers = unit.program.layers;
  if (layers.empty()) return {};
  Code code;
  // In a step's body, a name that begins with nnp_ would be taken for one of the kernels'.
  code.line(R"(#include "nnplay/layer.h"

typedef nnp_attribute {0}_user_attribute;
typedef nnp_tensor {0}_user_tensor;
typedef nnp_call_input {0}_user_input;
typedef nnp_call_output {0}_user_output;
typedef nnp_call {0}_user_call;)",
            unit.prefix);
  for (size_t i = 0; i < layers.size(); ++i) {
    const nnp_layer& layer = *layers[i];
    const std::string pointer = fmt::format("{}_user_layer{}", unit.prefix, i);
    // A step whose outputs are empty is left out.
    if (!names(unit.functions.text(), pointer)) continue;
    if (layer.symbol == nullptr || !is_c_identifier(layer.symbol)) {
      refuse("generated C cannot name the layer {}; set its `symbol` to the C name of its struct",
             layer_title(layer));
    }
    code.line("\n/* The layer {} */", comment_text(layer_title(layer)));
    code.line("extern const nnp_layer {};", layer.symbol);
    code.line("static const nnp_layer *const {} = &{};", pointer, layer.symbol);
  }
  return code.text() + "\n";
}

std::vector<std::pair<std::string_view, std::string_view>> layer_headers(const Unit& unit) {
  if (unit.program.layers.empty()) return {};
  return {
#include "converter/codegen/layer_headers.inc"
  };
}

}  // namespace nnplay::converter::codegen
