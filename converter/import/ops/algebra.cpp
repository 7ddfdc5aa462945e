// Einsum, as a series of matrix products, and Det, as Gaussian elimination.
#include <algorithm>
#include <limits>

#include "converter/import/expansion/call.h"

namespace nnplay::converter {
namespace {

// ---- Einsum ----

/// One character for each axis. Those of an ellipsis are control codes, counted from its end so
/// that they line up as in broadcasting.
using Labels = std::string;

struct Term {
  Value value;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// Those of `labels` that are in `others`, or that are not.
Labels among(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}
Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

Labels ellipsis_labels(int64_t count) {
  Labels labels;
  for (; count > 0; --count) labels += static_cast<char>(count);
  return labels;
}

Labels parse_labels(const std::string& text, int64_t ellipsis_axes) {
  Labels labels = text;
  const size_t dots = labels.find("...");
  if (dots != Labels::npos) labels.erase(dots, 3);
  if (!std::all_of(labels.begin(), labels.end(), is_letter)) {
    invalid("\"{}\" in its equation is not letters with at most one \"...\"", text);
  }
  return dots == Labels::npos ? labels : labels.insert(dots, ellipsis_labels(ellipsis_axes));
}

std::vector<Term> parse_inputs(const std::string& text, const std::vector<Value>& inputs) {
  if (std::count(text.begin(), text.end(), ',') + 1 != std::ssize(inputs)) {
    invalid("\"{}\" in its equation does not name {} inputs", text, inputs.size());
  }
  std::vector<Term> terms;
  size_t start = 0;
  for (const Value input : inputs) {
    const std::string part = text.substr(start, text.find(',', start) - start);
    start += part.size() + 1;
    const int64_t letters = std::count_if(part.begin(), part.end(), is_letter);
    terms.push_back({input, parse_labels(part, input.rank() - letters)});
    if (std::ssize(terms.back().labels) != input.rank()) {
      invalid("\"{}\" in its equation does not fit the input {}", part, to_string(input.shape()));
    }
  }
  return terms;
}

/// `text` is what follows the arrow. Without one, the result has the ellipsis and then the letters
/// that occur once, in ASCII order.
Labels parse_output(const std::optional<std::string>& text, const std::vector<Term>& terms) {
  Labels all;
  for (const Term& term : terms) all += term.labels;
  std::sort(all.begin(), all.end());
  int64_t ellipsis_axes = 0;
  Labels single;
  for (const char label : all) {
    if (!is_letter(label)) ellipsis_axes = static_cast<unsigned char>(label);
    if (is_letter(label) && all.find(label) == all.rfind(label)) single += label;
  }
  Labels output = parse_labels(text.value_or("..." + single), ellipsis_axes);
  for (const char label : output) {
    if (!has(all, label) || output.find(label) != output.rfind(label)) {
      invalid("'{}' in its equation's result is repeated, or is in no input", label);
    }
  }
  return output;
}

Axes axes_of(const Term& term, const Labels& labels) {
  Axes axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  return axes;
}

Shape extents_of(const Term& term, const Labels& labels) {
  Shape shape;
  for (const char label : labels) {
    shape.push_back(has(term.labels, label) ? term.value.shape()[term.labels.find(label)] : 1);
  }
  return shape;
}

/// The term with its axes in the order of `labels`, and an axis of 1 for each that it lacks.
Value arranged(const Term& term, const Labels& labels) {
  return reshape(transpose(term.value, axes_of(term, among(labels, term.labels))),
                 extents_of(term, labels));
}

/// Replaces each pair of axes that share a label by their diagonal.
Term on_diagonals(Term term) {
  for (const char label : Labels(term.labels)) {
    const auto first = static_cast<int>(term.labels.find(label));
    const auto second = static_cast<int>(term.labels.rfind(label));
    if (first == second) continue;
    const Dim extent = require_equal(term.value.graph(), term.value.extent(first),
                                     term.value.extent(second), "extents of a diagonal's axes");
    const Value square = merge_axes(move_axis(term.value, second, first + 1), first, first + 2);
    term.value = slice(square, first, 0, extent, extent + 1);
    term.labels.erase(second, 1);
  }
  return term;
}

Term summed_to(const Term& term, const Labels& kept) {
  return {reduce(ReduceOp::Sum, term.value, axes_of(term, without(term.labels, kept)), false),
          among(term.labels, kept)};
}

/// The product of two terms, summed over every label that is not `kept`.
Term contracted(Term a, Term b, const Labels& kept) {
  a = summed_to(a, kept + b.labels);
  b = summed_to(b, kept + a.labels);
  const Labels shared = among(a.labels, b.labels);
  const Labels batch = among(shared, kept);
  const Labels inner = without(shared, kept);
  const Labels rows = without(a.labels, shared);
  const Labels columns = without(b.labels, shared);
  const Labels labels = batch + rows + columns;
  if (inner.empty()) return {arranged(a, labels) * arranged(b, labels), labels};

  const Shape depth = broadcast_shapes(a.value.graph(), extents_of(a, inner), extents_of(b, inner));
  const auto matrices = [&](const Term& term, const Labels& outer, bool inner_first) {
    const Shape leading = extents_of(term, batch);
    const Shape down = inner_first ? depth : extents_of(term, outer);
    const Shape across = inner_first ? extents_of(term, outer) : depth;
    const Value x = arranged(term, batch + (inner_first ? inner + outer : outer + inner));
    return reshape(broadcast_to(x, joined(leading, joined(down, across))),
                   joined(leading, {element_count(down), element_count(across)}));
  };
  const Value y = matmul(matrices(a, rows, false), matrices(b, columns, true));
  return {split_axis(split_axis(y, -2, extents_of(a, rows)), -1, extents_of(b, columns)), labels};
}

/// The labels that must outlive the product of terms `first` and `second`.
Labels needed_after(const std::vector<Term>& terms, size_t first, size_t second, Labels output) {
  for (size_t i = 0; i < terms.size(); ++i) {
    if (i != first && i != second) output += terms[i].labels;
  }
  return output;
}

/// The two terms whose product is the smallest at typical sizes.
std::pair<size_t, size_t> cheapest_pair(const std::vector<Term>& terms, const Labels& output) {
  std::pair<size_t, size_t> best = {0, 1};
  double least = std::numeric_limits<double>::infinity();
  for (size_t second = 1; second < terms.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      const Term& a = terms[first];
      const Term& b = terms[second];
      const Labels kept = needed_after(terms, first, second, output);
      double size = 1;
      for (const Dim& extent : joined(extents_of(a, among(a.labels, kept)),
                                      extents_of(b, among(without(b.labels, a.labels), kept)))) {
        size *= static_cast<double>(extent.typical());
      }
      if (size < least) best = {first, second};
      least = std::min(least, size);
    }
  }
  return best;
}

Results einsum(const Call& call) {
  // Choosing the order of the products takes time as the fourth power of their number.
  constexpr int kMostTerms = 32;
  if (call.input_count() > kMostTerms) {
    refuse("it has {} inputs, and the limit is {}; split it", call.input_count(), kMostTerms);
  }
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<Term> terms = parse_inputs(equation.substr(0, arrow), call.inputs());
  const Labels output = parse_output(
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), terms);

  for (Term& term : terms) term = on_diagonals(term);
  while (terms.size() > 1) {
    const auto [first, second] = cheapest_pair(terms, output);
    // Weights go on the right, where they are packed at conversion.
    if (is_constant(terms[first].value)) std::swap(terms[first], terms[second]);
    terms[first] =
        contracted(terms[first], terms[second], needed_after(terms, first, second, output));
    terms.erase(terms.begin() + static_cast<ptrdiff_t>(second));
  }
  return {arranged(summed_to(terms[0], output), output)};
}

// ---- Det ----

/// Each round moves the row with the largest first element to the top, and clears the column below.
Results det(const Call& call) {
  Graph& graph = call.graph();
  Value a = call.input(0);
  const int64_t size =
      values_of({require_equal(graph, a.extent(-2), a.extent(-1), "extents of the matrices")})[0];
  const Shape batch = part_of(a.shape(), 0, a.rank() - 2);
  a = slice(slice(a, -2, 0, size), -1, 0, size);
  if (size <= 1) return {reduce(ReduceOp::Product, a, {-2, -1}, false)};
  // Vectors run along the batch, or along the rows of a few large matrices.
  const bool in_lanes = size <= 4 || element_count(batch).typical() >= size;
  const int row_axis = in_lanes ? 0 : 1;
  const int column_axis = row_axis + 1;
  a = reshape(a, {element_count(batch), size, size});
  if (in_lanes) a = move_axis(a, 0, -1);
  std::vector<Value> pivots;
  std::vector<Value> columns;
  for (int64_t rest = size - 1; rest >= 0; --rest) {
    // A pivot's column becomes zero in the other rows, and so stays where it is.
    const Value top = slice(a, row_axis, 0, 1);
    const Value best = reduce(ReduceOp::ArgMax, apply(MapOp::Abs, top), {column_axis});
    Shape shape = a.shape();
    shape[column_axis] = 1;
    const Value column = take_along(a, broadcast_to(best, shape), column_axis);
    const Value pivot = slice(column, row_axis, 0, 1);
    pivots.push_back(pivot);
    columns.push_back(best);
    // A pivot of zero or infinity would make a NaN of its own factor.
    const Value factors = select(equal(top, pivot), scalar_like(a, -1.0), top / -pivot);
    a = slice(column, row_axis, 1, rest) * factors + slice(a, row_axis, 1, rest);
  }
  // Each pair of pivots whose columns are out of order changes the sign.
  const Value order = cast(concat(columns, row_axis), ElementType::I32);
  const Value places = per_channel(iota(graph, size, ElementType::I32), 4 - row_axis);
  const Value swapped = both(less(swap_axes(order, row_axis, column_axis), order),
                             less(places, squeeze(places, {-1})));
  const Value swaps =
      reduce(ReduceOp::Sum, cast(swapped, ElementType::I32), {row_axis, column_axis});
  const Value product = reduce(ReduceOp::Product, concat(pivots, row_axis), {row_axis});
  const Value is_even = equal(apply(MapOp::And, swaps, scalar_like(swaps, 1.0)), 0.0);
  return {reshape(select(is_even, product, -product), batch)};
}

constexpr Operator kAlgebraRows[] = {
    {"Det", det, "The size of the matrices must be fixed."},
    {"Einsum", einsum},
};

}  // namespace

extern const Family kAlgebraOperators = {"Linear algebra", kAlgebraRows};

}  // namespace nnplay::converter
