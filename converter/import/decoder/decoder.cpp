// The model is expanded between inputs that are made here: states for its caches, which all have
// one length, a mask of ones, and positions that count on from that length.
//
// A merged decoder has a branch for its first step and one for the others. Only the second is
// played. Of the first, all that is kept makes the keys and values of the encoder's output, and it
// is given no rows of that once the cache has entries.
#include "converter/import/decoder/decoder.h"

#include <algorithm>

#include "converter/import/boundary/boundary.h"
#include "converter/import/decoder/ports.h"
#include "converter/import/decoder/ragged.h"
#include "converter/import/expansion/expansion.h"
#include "converter/import/onnx/census.h"
#include "converter/ir/graph/sequence_primitives.h"

namespace nnplay::converter {
namespace {

using Role = DecoderRole;

/// The lengths to plan for.
constexpr int64_t kTypicalPrompt = 128;
constexpr int64_t kTypicalPast = 256;

class DecoderBuilder {
 public:
  /// `sizes` are those of the caches' other dynamic axes, by name, as far as they are known.
  DecoderBuilder(const OnnxModel& model, const DecoderPorts& ports, Evaluator evaluator,
                 const ConvertOptions& options, std::map<std::string, Dim> sizes)
      : model_(model),
        ports_(ports),
        options_(options),
        built_{std::make_shared<Graph>(evaluator)},
        graph_(*built_.graph),
        sizes_(std::move(sizes)),
        operands_(model.inputs.size()),
        states_(model.inputs.size()) {}

  ExpandedModel build(const std::function<void(double)>& progress) {
    add_tokens();
    for (int i = 0; i < std::ssize(operands_); ++i) add_given_input(i);
    for (int i = 0; i < std::ssize(operands_); ++i) add_cache(i);
    if (options_.ragged) pad_rows();

    Placement placement(model_, options_);
    Expansion expansion(model_, take_census(model_.graph->nodes(), model_.functions), placement,
                        progress);
    expansion.own_cache = Expansion::OwnCache{};
    if (ragged_) expansion.own_cache = {not_equal(ragged_->are_real, 0.0), ragged_->positions};
    Node& last_of_inputs = *graph_.sink().previous();
    if (ports_.has(Role::CrossCache)) fill_cross_caches(expansion);
    const Results results = expand(expansion, true);
    if (ports_.has(Role::UsesCache)) hide_future();
    if (ragged_) check_rows(last_of_inputs, expansion.own_cache->is_heeded);
    add_results(results);
    built_.notices = placement.notices();
    return built_;
  }

  /// The axes of caches whose sizes were not known, and the symbols that stood for them.
  const std::map<std::string, Dim>& unknown_axes() const { return unknown_; }

 private:
  Role role(int input) const {
    return options_.constants.contains(model_.inputs[input].name) ? Role::Other
                                                                  : ports_.inputs[input].role;
  }

  Value add_port(const std::string& name, TensorType type, std::vector<std::string> axis_names) {
    built_.interface.inputs.push_back({name, std::move(axis_names)});
    const Value value = graph_.add_input(std::move(type));
    graph_.source().output_name(value.index) = name;
    return value;
  }

  void add_tokens() {
    const int index = ports_.find(Role::Tokens);
    const Declaration& input = model_.inputs[index];
    const std::string name = input.shape->size() == 2 ? "input_ids" : input.name;
    const std::vector<SizeRange> ranges = axis_ranges(input, options_);
    Shape shape;
    std::vector<std::string> names;
    for (const auto& [least, most] : ranges) {
      if (most < std::max<int64_t>(least, 1))
        refuse("--decoder: \"{}\" must have a token or more", input.name);
      names.push_back((*input.shape)[shape.size()].name);
      shape.push_back(graph_.add_symbol({.name = fmt::format("{}[{}]", name, shape.size()),
                                         .min = std::max<int64_t>(least, 1),
                                         .max = most,
                                         .typical = shape.empty() ? 1 : kTypicalPrompt,
                                         .from_data = false}));
    }
    batch_ = shape[0];
    count_ = shape[1];
    batch_name_ = names[0];
    graph_.cursor.origins = {name};
    operands_[index] = widened(add_port(name, {element_type_of(input.onnx_type), shape}, names));
  }

  /// Those that the caller still passes, or that --const freezes.
  void add_given_input(int index) {
    const Role own = role(index);
    if (own != Role::Other && own != Role::EncoderOutput &&
        !(own == Role::EncoderMask && options_.ragged))
      return;
    if (operands_[index].value) refuse("--decoder takes the tokens, so --const cannot freeze them");
    operands_[index] =
        add_input(graph_, model_, model_.inputs[index], options_, {}, built_.interface);
    if (own == Role::Other) return;
    Value& x = operands_[index].value;
    require_equal(graph_, x.extent(0), batch_, "batch sizes of the tokens and of the encoder");
    x = slice(x, 0, 0, batch_);
  }

  /// The most entries that --dim or --shape allow the caches of a kind, which all have one length.
  /// A bound on any of them counts, and so does one on the mask.
  int64_t bound_of(Role kind) const {
    int64_t most = kUnbounded;
    for (int i = 0; i < std::ssize(operands_); ++i) {
      const DecoderInput& input = ports_.inputs[i];
      if (input.role != kind && !(input.role == Role::Mask && kind == Role::Cache)) continue;
      const int axis = input.role == Role::Mask ? 1 : input.growing_axis;
      most = std::min(most, axis_ranges(model_.inputs[i], options_)[axis].max);
    }
    if (most < 1)
      refuse("--decoder: the cache would have no room; give its length a range, as 0..2048");
    return most;
  }

  /// Of an axis of a cache that does not grow.
  Dim extent_of(const Declaration& input, int axis) {
    const SizeRange range = axis_ranges(input, options_)[axis];
    const std::string& label = (*input.shape)[axis].name;
    if (range.min == range.max) return range.min;
    if (label.empty() ? axis == 0 : label == batch_name_) return batch_;
    const std::string name = label.empty() ? fmt::format("{}[{}]", input.name, axis) : label;
    if (sizes_.contains(name)) return sizes_.at(name);
    if (!unknown_.contains(name))
      unknown_[name] = graph_.add_symbol({.name = name, .min = 0, .from_data = false});
    return unknown_.at(name);
  }

  /// `length` is the symbol of the growing axis. The first state to have it makes it.
  Value add_growing_state(ReadState op, TensorType type, std::optional<Dim>& length,
                          int64_t bound) {
    op.index = state_count_++;
    for (int axis = 0; axis < std::ssize(type.shape); ++axis) {
      Symbol symbol{.name = fmt::format("{}[{}]", op.name, axis), .min = 0, .from_data = false};
      if (op.shared_axis == axis) {
        symbol.max = bound;
        symbol.typical = kTypicalPast;
        op.stored.push_back(graph_.add_symbol(symbol));
        if (!length) length = op.stored.back();
        type.shape[axis] = *length;
      } else {
        op.stored.push_back(type.shape[axis].is_constant() ? type.shape[axis]
                                                           : graph_.add_symbol(symbol));
      }
    }
    graph_.cursor.origins = {op.name};
    const Value value = add_state(graph_, op, type);
    value.node->output_name(0) = op.name;
    return value;
  }

  void add_cache(int index) {
    const auto [own, present, growing_axis] = ports_.inputs[index];
    if (present < 0) return;
    const Declaration& input = model_.inputs[index];
    if (role(index) != own)
      refuse("--decoder keeps \"{}\", so --const cannot freeze it", input.name);
    const ElementType declared = element_type_of(input.onnx_type);
    const bool is_halved = own != Role::Memory && declared == ElementType::F32 &&
                           (ports_.is_coarse || !CompactTypes::of(options_).flags().empty());
    TensorType type{is_halved ? ElementType::F16 : declared};
    ReadState op{.name = input.name};
    if (growing_axis >= 0) op.shared_axis = growing_axis;
    for (int axis = 0; axis < std::ssize(*input.shape); ++axis) {
      op.axis_names.push_back((*input.shape)[axis].name);
      type.shape.push_back(axis == growing_axis ? Dim(0) : extent_of(input, axis));
    }
    states_[index] = add_growing_state(op, type, own == Role::CrossCache ? frames_ : past_,
                                       growing_axis >= 0 ? bound_of(own) : 0);
    operands_[index] = {widened(states_[index]).value, declared};
  }

  void pad_rows() {
    const bool hides_padding = ports_.has(Role::Mask) && !ports_.has(Role::Memory) &&
                               role(ports_.find(Role::Mask)) == Role::Mask;
    if (!hides_padding && !ports_.has(Role::EncoderMask)) {
      refuse(
          "--ragged: the model has no \"attention_mask\" that hides padding from all its layers; "
          "leave it out, and batch prompts of one length");
    }
    graph_.cursor.origins = {"lengths"};
    const Value lengths = add_port("lengths",
                                   {ElementType::I64,
                                    {graph_.add_symbol({.name = "lengths[0]",
                                                        .min = batch_.min(),
                                                        .max = batch_.max(),
                                                        .from_data = false})}},
                                   {batch_name_});
    require_equal(graph_, lengths.extent(0), batch_, "numbers of lengths and of rows of tokens");
    // Then only the encoder's rows may differ.
    if (!hides_padding) return require_full_rows(lengths, count_);
    const int cache = ports_.find(Role::Cache);
    const std::string& label =
        (*model_.inputs[cache].shape)[ports_.inputs[cache].growing_axis].name;
    const Value mask = add_growing_state({.name = model_.inputs[ports_.find(Role::Mask)].name,
                                          .axis_names = {batch_name_, label},
                                          .shared_axis = 1},
                                         {ElementType::I64, {batch_, 0}}, past_, past_->max());
    Value& tokens = operands_[ports_.find(Role::Tokens)].value;
    graph_.cursor.origins = {"lengths"};
    ragged_.emplace(tokens, slice(lengths, 0, 0, batch_), mask);
    tokens = ragged_->tokens;
    write_state(mask, ragged_->are_real);
  }

  /// Null unless the player makes this input.
  Value made_input(int index, bool uses_cache) const {
    const Declaration& input = model_.inputs[index];
    const auto filled = [&](int64_t value, const Shape& shape) {
      return broadcast_to(constant(graph_, Tensor::of_integers({value}).reshaped({})), shape);
    };
    const Shape single(input.shape ? input.shape->size() : 0, 1);
    // The first step's branch has no past, whatever the cache holds.
    const Dim past = uses_cache ? *past_ : 0;
    switch (role(index)) {
      case Role::Mask:
        return ragged_ && uses_cache ? ragged_->are_real : filled(1, {batch_, past + count_});
      case Role::Positions:
        if (input.shape->size() == 1) return iota(graph_, count_) + past;
        return ragged_ ? slice(ragged_->positions, 1, *past_, count_)
                       : broadcast_to(iota(graph_, count_) + past, {batch_, count_});
      case Role::EncoderMask:
        return options_.ragged
                   ? Value{}
                   : filled(1, {batch_, uses_cache && all_frames_ ? *all_frames_
                                                                  : encoder_output().extent(1)});
      case Role::UsesCache: return filled(uses_cache ? 1 : 0, single);
      case Role::KeptLogits: return filled(0, single);
      default: return {};
    }
  }

  Value encoder_output() const {
    const int index = ports_.find(Role::EncoderOutput);
    if (index < 0)
      refuse(
          "--decoder: it found an encoder's mask, but no \"encoder_hidden_states\"; keep the cache "
          "with --state");
    return operands_[index].value;
  }

  Results expand(Expansion& expansion, bool uses_cache) {
    std::vector<Operand> operands = operands_;
    for (int i = 0; i < std::ssize(operands); ++i) {
      graph_.cursor.origins = {model_.inputs[i].name};
      const Value made = made_input(i, uses_cache);
      if (made) operands[i] = converted(made, element_type_of(model_.inputs[i].onnx_type));
    }
    return expansion.expand(*model_.graph, graph_, operands);
  }

  void fill_cross_caches(Expansion& expansion) {
    Value& encoded = operands_[ports_.find(Role::EncoderOutput)].value;
    const Value whole = encoded;
    const Dim fresh = equal(*past_, 0) * whole.extent(1);
    encoded = slice(whole, 1, 0, fresh);
    const Node& before = *graph_.sink().previous();
    const Results first = expand(expansion, false);
    encoded = whole;
    // They are of the layers that are not played.
    for (Node* node : graph_.nodes()) {
      if (before.precedes(*node) && node->as<Check>())
        graph_.remove_control_edge(*node, graph_.sink());
    }
    all_frames_ = *frames_ + fresh;
    require(graph_, less(0, *all_frames_),
            "the first run after a reset needs the encoder's output");
    for (int i = 0; i < std::ssize(operands_); ++i) {
      const auto [own, present, axis] = ports_.inputs[i];
      if (own != Role::CrossCache) continue;
      graph_.cursor.origins = {model_.inputs[i].name};
      Shape shape = states_[i].shape();
      shape[axis] = fresh;
      const Value all = concat(
          {states_[i], cast(reshape(first[present].value, shape), states_[i].element())}, axis);
      write_state(states_[i], all);
      operands_[i].value = widened(all).value;
    }
  }

  /// A merged decoder's later steps were traced with one token, which needs no causal mask.
  void hide_future() {
    const Dim keys = *past_ + count_;
    int64_t found = 0;
    for (Node* node : graph_.nodes()) {
      graph_.cursor = {node, node->origins};
      if (const auto* op = node->as<Attention>();
          op && node->input(Attention::kKeys).extent(-2) == keys) {
        graph_.redefine(*node, Attention{op->scale, op->fill, past_, op->guard},
                        std::vector(node->inputs()));
        ++found;
      } else if (node->as<Softmax>() && node->output().rank() > 2 &&
                 node->output().extent(-1) == keys) {
        const Value scores = node->input(0);
        const Value is_seen =
            less_equal(iota(graph_, keys), unsqueeze(iota(graph_, count_) + *past_, {1}));
        graph_.update_edge({node, 0}, select(is_seen, scores, lowest_like(scores)));
        ++found;
      }
    }
    graph_.cursor = {&graph_.sink(), {}};
    const bool is_heeded =
        std::ranges::count(ports_.inputs, Role::Cache, &DecoderInput::role) <= 2 * found;
    if (!is_heeded) {
      require(
          graph_, equal(count_, 1),
          "this merged decoder takes one token at a time, not {}, as its attention was not found",
          {count_});
    }
  }

  void check_rows(const Node& last_of_inputs, bool is_heeded) {
    std::vector<Node*> nodes = graph_.nodes();
    std::erase_if(nodes, [&](const Node* node) { return !last_of_inputs.precedes(*node); });
    const int positions = ports_.find(Role::Positions);
    const bool skips_padding = (positions >= 0 && model_.inputs[positions].shape->size() == 2) ||
                               counts_by_mask(nodes, ragged_->are_real);
    if (!is_heeded && !skips_padding && !has_rotary_positions(nodes)) {
      refuse(
          "--ragged: the model's positions would count the padding; export it with "
          "\"position_ids\"");
    }
    ragged_->check(is_heeded ||
                   (skips_padding && masks_by_order_alone(nodes, count_, *past_ + count_)));
  }

  void add_results(const Results& results) {
    OnnxModel others = model_;
    others.outputs = {model_.outputs[ports_.logits]};
    Results kept = {results[ports_.logits]};
    Value& logits = kept[0].value;
    graph_.cursor.origins = {others.outputs[0].name};
    if (logits && logits.rank() == 3) {
      logits = pick(logits, 1, logits.extent(1) - 1);
      auto& shape = others.outputs[0].shape;
      if (shape && shape->size() == 3) shape->erase(shape->begin() + 1);
    }
    for (int output = 0; output < std::ssize(results); ++output) {
      const bool is_state = std::ranges::count(ports_.inputs, output, &DecoderInput::present) > 0;
      if (output == ports_.logits || is_state) continue;
      others.outputs.push_back(model_.outputs[output]);
      kept.push_back(results[output]);
    }
    add_outputs(graph_, others, options_, kept, built_.interface);
    for (int i = 0; i < std::ssize(states_); ++i) {
      const auto [own, present, axis] = ports_.inputs[i];
      if (own != Role::Cache && own != Role::Memory) continue;
      graph_.cursor.origins = {model_.outputs[present].name};
      const Value next = results[present].value;
      if (own == Role::Cache && next && next.rank() > axis) {
        require_equal(graph_, next.extent(axis), *past_ + count_,
                      "lengths of the cache and of the tokens so far");
      }
      if (!next) refuse("--decoder: \"{}\" is no tensor", model_.outputs[present].name);
      write_state(states_[i], cast(next, states_[i].element()));
    }
  }

  const OnnxModel& model_;
  const DecoderPorts& ports_;
  const ConvertOptions& options_;
  ExpandedModel built_;
  Graph& graph_;
  std::map<std::string, Dim> sizes_;
  std::map<std::string, Dim> unknown_;
  /// For each input of the model: what it is given, and its state if it has one.
  std::vector<Operand> operands_;
  std::vector<Value> states_;
  int state_count_ = 0;
  std::string batch_name_;
  Dim batch_;
  /// The new tokens, and those before.
  Dim count_;
  std::optional<Dim> past_;
  /// Of the encoder's output in the cache: before this run, and in it.
  std::optional<Dim> frames_;
  std::optional<Dim> all_frames_;
  std::optional<RaggedRows> ragged_;
};

}  // namespace

Value all_logits(const Graph& graph) {
  const Value last = graph.sink().input(0);
  const auto* function = last.made_by<Elementwise>();
  return under_views(function != nullptr && function->op == MapOp::Cast ? last.node->input(0)
                                                                        : last);
}

std::map<int, Dim> required_sizes(const Graph& graph) {
  std::map<int, Dim> sizes;
  for (const Node* node : graph.nested_nodes()) {
    const auto* check = node->as<Check>();
    if (check == nullptr || check->arguments.size() < 2 ||
        check->condition != equal(check->arguments[0], check->arguments[1]))
      continue;
    for (const int side : {0, 1}) {
      const Dim& x = check->arguments[side];
      if (x.symbols().size() != 1 || x != Dim(*x.symbols()[0])) continue;
      const auto [known, is_new] =
          sizes.try_emplace(x.symbols()[0]->id, check->arguments[1 - side]);
      if (!is_new && !known->second.is_constant()) known->second = check->arguments[1 - side];
    }
  }
  return sizes;
}

ExpandedModel expand_decoder(const OnnxModel& model, Evaluator evaluator,
                             const ConvertOptions& options,
                             const std::function<void(double)>& progress) {
  const DecoderPorts ports = find_decoder_ports(model);
  if (!ports.fault.empty()) refuse("--decoder: {}", ports.fault);
  DecoderBuilder first(model, ports, evaluator, options, {});
  ExpandedModel expanded = first.build(progress);
  if (first.unknown_axes().empty()) return expanded;

  // Some exporters leave the size of a head open. The model's own checks tell it, in terms of the
  // tokens' symbols at most, which come first and so are the same again.
  const std::map<int, Dim> required = required_sizes(*expanded.graph);
  const Dim batch = expanded.graph->source().output(0).extent(0);
  std::map<std::string, Dim> sizes;
  for (const auto& [name, symbol] : first.unknown_axes()) {
    const auto found = required.find(symbol.symbols()[0]->id);
    if (found == required.end() ||
        !(found->second.is_constant() ||
          exact_div(found->second, batch).value_or(batch).is_constant())) {
      refuse(
          "--decoder: it cannot tell the size of the cache's axis \"{}\"; give it with --dim or "
          "--shape",
          name);
    }
    sizes[name] = found->second;
  }
  return DecoderBuilder(model, ports, evaluator, options, sizes).build(progress);
}

}  // namespace nnplay::converter
