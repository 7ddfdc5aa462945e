// nnplay operators: lists the ONNX operators that can be converted. Its text is docs/operators.md.
#include <fmt/core.h>

#include "cli/commands/commands.h"
#include "cli/console/json.h"

namespace nnplay::cli {
namespace {

void print_json(const OperatorCatalogue& catalogue) {
  Json::array_t operators;
  for (const auto& [family, domain, name, note] : catalogue.operators) {
    operators.push_back({{"name", name}, {"domain", domain}, {"family", family}, {"note", note}});
  }
  print_report({{"oldest_opset", catalogue.oldest_opset},
                {"newest_opset", catalogue.newest_opset},
                {"operators", operators}});
}

void print_markdown(const OperatorCatalogue& catalogue) {
  fmt::print(
      "# Operators\n\n"
      "<!-- Generated: nnplay operators > docs/operators.md -->\n\n"
      "nnplay converts these {} operators, at opsets {} to {} and each with its opset's meaning, "
      "and\n"
      "the functions that a model defines from them. A model that uses any other is refused, with "
      "a\n"
      "list of them all. [Adding an operator](adding-an-operator.md) takes one function.\n",
      catalogue.operators.size(), catalogue.oldest_opset, catalogue.newest_opset);
  // Each family's names run together, and the notes follow in a table.
  constexpr size_t kColumns = 100;
  for (auto op = catalogue.operators.begin(); op != catalogue.operators.end();) {
    const std::string& family = op->family;
    std::string names;
    std::string notes;
    for (size_t line = 0; op != catalogue.operators.end() && op->family == family; ++op) {
      if (!op->note.empty()) notes += fmt::format("| {} | {} |\n", op->name, op->note);
      const bool wraps = names.size() - line + op->name.size() + 3 > kColumns;
      if (!names.empty()) names += wraps ? ",\n" : ", ";
      if (wraps) line = names.size();
      names += op->name;
    }
    fmt::print("\n## {}\n\n{}\n", family, names);
    if (!notes.empty()) fmt::print("\n| operator | note |\n|---|---|\n{}", notes);
  }
}

void list_operators(const Arguments& arguments) {
  const OperatorCatalogue catalogue = operator_catalogue();
  arguments.has("--json") ? print_json(catalogue) : print_markdown(catalogue);
}

}  // namespace

Command operators_command() {
  return {.name = "operators",
          .summary = "List the ONNX operators that can be converted",
          .example = "nnplay operators | grep Norm",
          .options = {json_option()},
          .run = list_operators};
}

}  // namespace nnplay::cli
