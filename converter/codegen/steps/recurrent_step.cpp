// The C of a Recurrent: for each time step, the state's product with packed weights, then the cell.
#include <algorithm>
#include <array>

#include "converter/codegen/steps/packed_product.h"

namespace nnplay::converter::codegen {
namespace {

using schema::Cell;
using schema::GateOp;

/// The sequences that go through time together: one tile of the product.
constexpr int64_t kBlockRows = 4;
constexpr int64_t kCellStackBytes = 512;

constexpr std::array kCellNames = {"NNP_CELL_SIMPLE", "NNP_CELL_GRU", "NNP_CELL_GRU_RESET_FIRST",
                                   "NNP_CELL_LSTM", "NNP_CELL_COUPLED_LSTM"};

class RecurrentStep {
 public:
  RecurrentStep(StepWriter& writer, const schema::RecurrentT& operation)
      : writer_(writer),
        operation_(operation),
        x_(writer.read(operands::kX, "x")),
        weights_(writer.read(operands::recurrent::kWeights, "weights")),
        reset_weights_(writer.read(operands::recurrent::kResetWeights, "reset_weights")),
        bias_(writer.read(operands::recurrent::kBias, "bias")),
        peepholes_(writer.read(operands::recurrent::kPeepholes, "peepholes")),
        lengths_(writer.read(operands::recurrent::kLengths, "lengths")),
        first_h_(writer.read(operands::recurrent::kFirstH, "first_h")),
        first_c_(writer.read(operands::recurrent::kFirstC, "first_c")),
        h_(writer.write(operands::recurrent::kH, "h")),
        c_(writer.write(operands::recurrent::kC, "c")),
        y_(writer.write(operands::recurrent::kEachH, "y")),
        times_(x_.view.shape[1]),
        units_(h_.view.shape[2]),
        width_(x_.view.shape[3]),
        most_rows_(std::clamp<int64_t>(writer.bound(h_.view.shape[1]), 1, kBlockRows)) {
    writer.scratch(ElementType::F32, width_ * most_rows_, "sums");
    if (reset_weights_) writer.scratch(ElementType::F32, units_ * most_rows_, "reset");
    writer.use_stack(kCellStackBytes);
  }

  void write(size_t index) {
    const schema::Direction& direction = operation_.directions[index];
    direction_ = fmt::to_string(index);
    open_blocks(writer_, h_.view.shape[1], most_rows_);
    writer_.line("const float* table[{}] = {{0}};", most_rows_);
    if (!is_usual(direction)) declare_cell(direction);
    start_states();
    const std::string last = writer_.size(times_ - 1);
    direction.backwards() ? writer_.open("for (ptrdiff_t t = {}; t >= 0; --t)", last)
                          : writer_.open("for (ptrdiff_t t = 0; t <= {}; ++t)", last);
    multiply_states();
    update(direction);
    writer_.close(2);
  }

 private:
  /// Whether the cell has a kernel of its own, which compilers vectorise.
  bool is_usual(const schema::Direction& direction) const {
    const Cell cell = operation_.cell;
    return (cell == Cell::Gru || (cell == Cell::Lstm && direction.k().op() == GateOp::Tanh)) &&
           direction.f().op() == GateOp::Sigmoid && direction.g().op() == GateOp::Tanh &&
           operation_.clip <= 0 && !peepholes_;
  }

  void declare_cell(const schema::Direction& direction) {
    Fields fields = {{"kind", kCellNames.at(static_cast<size_t>(operation_.cell))},
                     {"units", units_},
                     {"clip", literal(operation_.clip)},
                     {"peepholes", address_of(writer_, peepholes_, {direction_})}};
    const auto add = [&](const std::string& name, const schema::GateFunction& function) {
      fields.emplace_back(
          name + ".op", spell(writer_, "(nnp_gate_op){} /* {} */", static_cast<int>(function.op()),
                              schema::EnumNameGateOp(function.op())));
      fields.emplace_back(name + ".alpha", literal(function.alpha()));
      fields.emplace_back(name + ".beta", literal(function.beta()));
    };
    add("f", direction.f());
    add("g", direction.g());
    add("k", direction.k());
    declare(writer_, "nnp_cell", "cell", fields);
  }

  void open_rows() { writer_.open("for (ptrdiff_t i = 0; i < rows; ++i)"); }
  std::string state(const Pointer& pointer) {
    return address_of(writer_, pointer, {direction_, "(first + i)"});
  }
  std::string at_time(const Pointer& pointer) {
    return writer_.address(pointer, {direction_, "t", "(first + i)"});
  }
  std::string length() { return writer_.at(lengths_, {"(first + i)"}); }
  void clear(const std::string& row) {
    put(writer_, "memset({}, 0, (size_t){} * sizeof(float));", row, units_);
  }
  void copy(const std::string& from, const std::string& to) {
    put(writer_, "memmove({}, {}, (size_t){} * sizeof(float));", to, from, units_);
  }

  void start_states() {
    open_rows();
    if (lengths_) {
      put(writer_, "if ({0} < 0 || {0} > {1}) {2}", length(), times_, writer_.fail(Failure::Index));
    }
    const auto start = [&](const Pointer& pointer, const Pointer& given) {
      if (!given) return clear(state(pointer));
      copy(state(given), state(pointer));
      if (!lengths_) return;
      writer_.open("if ({} == 0)", length());
      clear(state(pointer));
      writer_.close();
    };
    start(h_, first_h_);
    if (c_) start(c_, first_c_);
    writer_.close();
  }

  void multiply(const Pointer& weights, const schema::PackingT* packing, const Dim& first_column,
                const Dim& columns, const std::string& bias) {
    write_product(writer_, {.rows = "rows",
                            .weights = writer_.address(weights, {direction_}),
                            .most_rows = most_rows_,
                            .terms = units_,
                            .columns = columns,
                            .packing = packing,
                            .epilogue = {{"epilogue.bias", bias},
                                         {"epilogue.y", spell(writer_, "sums + {}", first_column)},
                                         {"epilogue.y_stride", width_}}});
  }

  void call_cell(std::string_view kernel, const std::string& result) {
    declare(writer_, "nnp_cell_state", "state",
            {{"x", at_time(x_)},
             {"s", spell(writer_, "sums + i * {}", width_)},
             {"h", state(h_)},
             {"c", state(c_)},
             {"y", result}});
    writer_.line("{}(&cell, &state);", kernel);
  }

  void multiply_states() {
    const Dim columns = reset_weights_ ? width_ - units_ : width_;
    writer_.line("for (ptrdiff_t i = 0; i < rows; ++i) table[i] = {};", state(h_));
    multiply(weights_, operation_.packing.get(), 0, columns,
             address_of(writer_, bias_, {direction_}));
    if (!reset_weights_) return;
    open_rows();
    call_cell("nnp_reset_cell", spell(writer_, "reset + i * {}", units_));
    writer_.line("table[i] = state.y;");
    writer_.close();
    writer_.open("/* The last gate is of the states that were reset. */");
    multiply(reset_weights_, operation_.reset_packing.get(), columns, units_, "");
    writer_.close();
  }

  void update(const schema::Direction& direction) {
    open_rows();
    if (lengths_) {
      writer_.open("if (t >= {})", length());
      if (y_) clear(at_time(y_));
      writer_.line("continue;");
      writer_.close();
    }
    if (!is_usual(direction)) {
      call_cell("nnp_update_cell", state(h_));
    } else if (c_) {
      put(writer_, "nnp_step_lstm({}, {}, sums + i * {}, {}, {});", units_, at_time(x_), width_,
          state(h_), state(c_));
    } else {
      put(writer_, "nnp_step_gru({}, {}, sums + i * {}, {});", units_, at_time(x_), width_,
          state(h_));
    }
    if (y_) copy(state(h_), at_time(y_));
    writer_.close();
  }

  StepWriter& writer_;
  const schema::RecurrentT& operation_;
  Pointer x_, weights_, reset_weights_, bias_, peepholes_, lengths_, first_h_, first_c_;
  Pointer h_, c_, y_;
  Dim times_;
  Dim units_;
  /// The floats in all of a cell's gates.
  Dim width_;
  int64_t most_rows_;
  /// The index of the one being written.
  std::string direction_;
};

}  // namespace

template <>
void write_step(StepWriter& writer, const schema::RecurrentT& operation) {
  RecurrentStep step(writer, operation);
  for (size_t index = 0; index < operation.directions.size(); ++index) step.write(index);
}

}  // namespace nnplay::converter::codegen
