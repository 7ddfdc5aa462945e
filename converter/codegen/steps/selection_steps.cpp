// The steps that choose among elements by their values: Sort, NonZero, Nms and Trees.
#include "converter/codegen/steps/kernel_calls.h"

namespace nnplay::converter::codegen {
namespace {

using enum ElementType;

std::string key_of(ElementType type, const std::string& element) {
  if (type == U64) return element;
  return fmt::format("nnp_key_of_{}({})", is_float(type) ? "real" : "integer", element);
}

}  // namespace

template <>
void write_step(StepWriter& writer, const schema::SortT& operation) {
  Pointer x = writer.read(operands::kX, "x");
  Pointer y = writer.write(operands::kY, "y");
  merge_axes({&y.view, &x.view}, y.view.rank() - 1);
  const int axis = y.view.rank() - 1;
  const Dim count = x.view.shape[axis];
  const Dim width = x.view.shape[axis + 1];
  writer.scratch(U64, count * width, "keys");
  writer.scratch(I32, count, "heap");

  const Indices rows = writer.loops(part_of(y.view.shape, 0, axis));
  writer.line("nnp_queue queue = {{keys, (ptrdiff_t){}, heap, 0}};", writer.size(width));
  writer.loop("item", count);
  writer.loop("key", width);
  writer.line("keys[item * queue.width + key] = {}{};", operation.descending ? "~" : "",
              key_of(x.view.type, writer.at(x, followed(rows, {"item", "key"}))));
  writer.close();
  writer.line("heap[queue.count++] = (int32_t)item;");
  writer.close();
  writer.line("nnp_queue_start(&queue);");
  writer.loop("place", y.view.shape[axis]);
  writer.line("{} = nnp_queue_next(&queue);", writer.at(y, followed(rows, {"place"})));
  writer.close();
  writer.close_loops(rows);
}

template <>
void write_step(StepWriter& writer, const schema::NonZeroT& /*operation*/) {
  const Pointer mask = writer.read(operands::kX, "mask");
  const Pointer positions = writer.write(operands::selection::kSelected, "positions");
  writer.write(operands::selection::kCount, "count");
  writer.line("ptrdiff_t found = 0;");
  writer.loop("i", mask.view.shape[0]);
  writer.open("if ({})", writer.at(mask, {"i"}));
  writer.line("{} = i;\n++found;", writer.at(positions, {"found"}));
  writer.close(2);
  writer.line("*count = found;");
}

template <>
void write_step(StepWriter& writer, const schema::NmsT& operation) {
  const Pointer boxes = writer.read(operands::nms::kBoxes, "boxes");
  const Pointer scores = writer.read(operands::nms::kScores, "scores");
  writer.read(operands::nms::kMostOverlap, "most_overlap");
  const Pointer floor = writer.read(operands::nms::kScoreFloor, "score_floor");
  const Pointer selected = writer.write(operands::selection::kSelected, "selected");
  writer.write(operands::selection::kCount, "count");
  const Dim candidates = scores.view.shape[2];
  const Dim most_kept = selected.view.shape[2];
  writer.scratch(U64, candidates, "keys");
  writer.scratch(I32, candidates, "heap");
  writer.scratch(F32, 4 * most_kept, "edges");

  writer.line("ptrdiff_t rows = 0;");
  writer.loop("image", scores.view.shape[0]);
  writer.loop("category", scores.view.shape[1]);
  writer.line("nnp_queue queue = {{keys, 1, heap, 0}};");
  writer.loop("box", candidates);
  writer.line("const float score = {};", writer.at(scores, {"image", "category", "box"}));
  if (floor) writer.line("if (!(score > *score_floor)) continue;");
  writer.line("keys[box] = ~nnp_key_of_real(score);\nheap[queue.count++] = (int32_t)box;");
  writer.close();
  writer.line("nnp_queue_start(&queue);");
  writer.open("for (ptrdiff_t kept = 0; kept < {} && queue.count > 0;)", writer.size(most_kept));
  const std::string box = writer.address(boxes, {"image", "box"});
  writer.line(R"(const ptrdiff_t box = nnp_queue_next(&queue);
nnp_box_edges({}, {}, {:d}, edges + 4 * kept);
if (nnp_is_suppressed(edges, kept, *most_overlap)) continue;
selected[3 * rows] = image;
selected[3 * rows + 1] = category;
selected[3 * rows + 2] = box;
++rows;
++kept;)",
              box, writer.size(boxes.view.strides[2]), operation.centred);
  writer.close(3);
  writer.line("*count = rows;");
}

template <>
void write_step(StepWriter& writer, const schema::TreesT& operation) {
  const Pointer x = writer.read(operands::kX, "x");
  const Pointer values = writer.read(operands::trees::kValues, "values");
  const Pointer y = writer.write(operands::kY, "y");
  writer.table(U32, std::as_bytes(std::span(operation.columns)), "columns");
  writer.table(U32, std::as_bytes(std::span(operation.nodes)), "nodes");
  writer.table(U32, std::as_bytes(std::span(operation.first_targets)), "first_targets");
  writer.scratch(U32, 1 + std::ssize(operation.columns), "keys");

  writer.loop("row", x.view.shape[0]);
  writer.loop("column", std::ssize(operation.columns));
  writer.line("keys[1 + column] = nnp_tree_key({}, columns[2 * column + 1]);",
              writer.at(x, {"row", "(ptrdiff_t)columns[2 * column]"}));
  writer.close();
  writer.loop("target", y.view.shape[1]);
  writer.line("{} = {};", writer.at(y, {"row", "target"}), operation.maximum ? "-INFINITY" : "0");
  writer.close();

  writer.loop("tree", std::ssize(operation.first_targets));
  writer.line(R"(/* A node is its column, its threshold and the first of its two children. */
const uint32_t* node = nodes + 3 * tree;
while (node[0] != 0) node = nodes + 3 * (node[2] + (keys[node[0]] > node[1]));)");
  writer.loop("i", values.view.shape[1]);
  const char* type = c_type(y.view.type);
  writer.line("const ptrdiff_t target = (ptrdiff_t)first_targets[tree] + i;");
  writer.line("const {} value = {};", type, writer.at(values, {"(ptrdiff_t)node[1]", "i"}));
  const std::string target = writer.at(y, {"row", "target"});
  operation.maximum ? writer.line("if ({0} < value) {0} = value;", target)
                    : writer.line("{} += value;", target);
  writer.close(3);
}

}  // namespace nnplay::converter::codegen
