// A diagram in Graphviz's language. Users' text stands only in labels, never in an identifier.
#include <fmt/core.h>

#include <algorithm>

#include "cli/console/text.h"
#include "cli/diagram/diagram.h"

namespace nnplay::cli {
namespace {

/// A box with longer or more lines is too large to lay out well.
constexpr size_t kLongestLine = 64;
constexpr size_t kMostNodesNamed = 12;

/// Cuts a long text at its start, since ONNX's names tend to differ at their ends.
std::string shortened(const std::string& text) {
  size_t start = text.size();
  for (size_t kept = 0; start > 0 && kept < kLongestLine;) {
    if (!is_continuation(text[--start])) ++kept;
  }
  return start == 0 ? text : "…" + text.substr(start);
}

std::string dot_line(std::string_view text) {
  std::string line;
  for (const char byte : shortened(printable(text))) {
    if (byte == '"' || byte == '\\') line += '\\';
    line += byte;
    // Graphviz reads HTML's entities in every label.
    if (byte == '&') line += "amp;";
  }
  return line;
}

std::string dot_label(const Box& box) {
  std::vector<std::string> lines;
  const auto add = [&](const std::string& text) {
    if (!text.empty()) lines.push_back(dot_line(text));
  };
  add(box.step ? fmt::format("#{} {} ({})", *box.step, box.title, box.backend) : box.title);
  if (!box.step) add(box.name);
  const size_t named = std::min(box.nodes.size(), kMostNodesNamed);
  for (size_t i = 0; i < named; ++i) add(box.nodes[i]);
  if (named < box.nodes.size()) add(fmt::format("and {} more", box.nodes.size() - named));
  add(box.shape);
  if (!box.scope.empty()) add("in " + box.scope);
  if (box.time_us) add(format_duration(*box.time_us));
  return join(lines, "\\n");
}

std::string dot_cluster(const char* prefix, const char* label, const char* colour,
                        const std::vector<Box>& boxes) {
  if (boxes.empty()) return "";
  std::string text = fmt::format("  subgraph cluster_{} {{\n    label=\"{}\";\n", prefix, label);
  for (size_t i = 0; i < boxes.size(); ++i) {
    const Box& box = boxes[i];
    const bool is_port = box.role != "node" && box.role != "step";
    text += fmt::format("    {}{} [label=\"{}\", fillcolor=\"{}\"];\n", prefix, i, dot_label(box),
                        is_port ? "#eeeeee" : colour);
    for (const size_t source : box.sources) {
      text += fmt::format("    {0}{1} -> {0}{2}{3};\n", prefix, source, i,
                          source > i ? " [constraint=false]" : "");
    }
    if (box.follows && !box.sources.contains(*box.follows)) {
      text += fmt::format("    {0}{1} -> {0}{2} [style=dashed];\n", prefix, *box.follows, i);
    }
  }
  return text + "  }\n";
}

}  // namespace

std::string to_dot(const Diagram& diagram) {
  return fmt::format(
      "digraph model {{\n"
      "  graph [label=\"{}\", labelloc=t, fontname=Helvetica, color=gray];\n"
      "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=10];\n"
      "{}{}}}\n",
      dot_line(diagram.name), dot_cluster("before", "ONNX nodes", "#fdf0d5", diagram.before),
      dot_cluster("after", "Steps", "#dbeafe", diagram.after));
}

}  // namespace nnplay::cli
