// A diagram as a page: the files of page/, and the diagram in JSON for their scripts to draw.
#include <algorithm>
#include <map>

#include "cli/console/json.h"
#include "cli/console/text.h"
#include "cli/diagram/diagram.h"

namespace nnplay::cli {
namespace {

/// Metadata may be a dictionary of megabytes.
constexpr size_t kLongestValue = 2000;

Json facts_to_json(const std::vector<Fact>& facts) {
  Json::array_t rows;
  for (const auto& [label, value] : facts) {
    size_t end = std::min(value.size(), kLongestValue);
    while (end > 0 && end < value.size() && is_continuation(value[end])) --end;
    std::string text = printable_lines(std::string_view(value).substr(0, end));
    if (end < value.size()) text += "\n… " + format_bytes(value.size()) + " in all";
    rows.push_back(Json::array({printable(label), text}));
  }
  return rows;
}

Json texts_to_json(const std::vector<std::string>& texts) {
  Json::array_t list;
  for (const std::string& text : texts) list.emplace_back(printable(text));
  return list;
}

Json boxes_to_json(const std::vector<Box>& boxes) {
  Json::array_t list;
  for (const Box& box : boxes) {
    list.push_back({{"role", box.role},
                    {"title", printable(box.title)},
                    {"name", printable(box.name)},
                    {"shape", printable(box.shape)},
                    {"scope", printable(box.scope)},
                    {"nodes", texts_to_json(box.nodes)},
                    {"backend", box.backend},
                    {"facts", facts_to_json(box.facts)},
                    {"sources", box.sources},
                    {"follows", or_null(box.follows)},
                    {"origins", box.origins},
                    {"buffers", box.buffers},
                    {"step", or_null(box.step)},
                    {"time", or_null(box.time_us)}});
  }
  return list;
}

Json diagram_to_json(const Diagram& diagram) {
  Json::array_t buffers;
  for (const ProgramOutline::Buffer& buffer : diagram.buffers) {
    buffers.push_back({{"offset", buffer.offset},
                       {"bytes", buffer.bytes},
                       {"first", buffer.first_step},
                       {"last", buffer.last_step},
                       {"varies", buffer.varies}});
  }
  return {{"name", printable(diagram.name)},
          {"figures", facts_to_json(diagram.figures)},
          {"notes", texts_to_json(diagram.notes)},
          {"metadata", facts_to_json(diagram.metadata)},
          {"before", boxes_to_json(diagram.before)},
          {"after", boxes_to_json(diagram.after)},
          {"buffers", buffers}};
}

/// Without a '<', nothing in it can end its <script> element or open a comment.
std::string as_script_data(const Json& json) {
  return join(split(format_json(json), '<'), "\\u003c");
}

}  // namespace

std::string to_html(const Diagram& diagram) {
  std::map<std::string, std::string> parts = {
#include "cli/diagram/page.inc"
  };
  parts["diagram.json"] = as_script_data(diagram_to_json(diagram)) + '\n';
  // A line "@NAME" of page.html stands for that part.
  std::string page;
  for (const std::string& line : split(parts.at("page.html"), '\n')) {
    page += line.starts_with('@') ? parts.at(line.substr(1)) : line + '\n';
  }
  return page;
}

}  // namespace nnplay::cli
