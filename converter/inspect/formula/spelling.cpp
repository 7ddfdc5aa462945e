#include "converter/inspect/formula/spelling.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "converter/inspect/formula/functions.h"

namespace nnplay::converter::formula {
namespace {

using Binding = Phrase::Binding;

/// About how much LaTeX fills a line of a page.
constexpr size_t kLatexLine = 100;

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::string in_hex(char c) { return fmt::format("\\x{:02x}", static_cast<unsigned char>(c)); }

/// Only ASCII is left, since TeX's engines differ on the rest.
std::string latex_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (static_cast<unsigned char>(c) > '~') {
      escaped += latex_text(in_hex(c));
    } else if (c == '_') {
      escaped += "\\_";
    } else if (is_letter(c) || is_digit(c) || c == '.' || c == '/' || c == ':') {
      escaped += c;
    } else {
      escaped += fmt::format("\\symbol{{{}}}", int{c});
    }
  }
  return escaped;
}

std::string joined(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) text.append(i > 0 ? separator : "").append(pieces[i]);
  return text;
}

/// In parentheses, if it binds less tightly than this.
std::string bound(const Phrase& phrase, Binding binding) {
  return phrase.binding < binding ? "(" + phrase.text + ")" : phrase.text;
}

/// Breaks a long line before a sign or after a comma, where no braces are open.
std::string wrapped(const std::string& line) {
  std::string text;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    depth += line[i] == '{' ? 1 : line[i] == '}' ? -1 : 0;
    if (depth == 0 && i - start > kLatexLine && line[i] == ' ' &&
        (line[i - 1] == ',' || line[i + 1] == '+' || line[i + 1] == '-')) {
      text += " \\\\\n  &\\qquad";
      start = i;
    }
    text += line[i];
  }
  return text;
}

std::string latex_call(std::string_view function, const std::string& operands) {
  if (function == "sqrt") return "\\sqrt{" + operands + "}";
  if (function == "abs") return "\\lvert " + operands + "\\rvert";
  if (function == "sigmoid") return "\\sigma(" + operands + ")";
  return "\\operatorname{" + latex_text(function) + "}(" + operands + ")";
}

}  // namespace

std::string quoted_if_needed(std::string_view name) {
  if (!name.empty() && is_letter(name[0]) && !is_function(name) && name != "inf" && name != "nan" &&
      std::ranges::all_of(name, [](char c) { return is_letter(c) || is_digit(c); })) {
    return std::string(name);
  }
  std::string quoted = "\"";
  for (const char c : name) {
    const bool plain = static_cast<unsigned char>(c) >= ' ' && c != '\x7f' && c != '"' && c != '\\';
    quoted += plain ? std::string(1, c) : in_hex(c);
  }
  return quoted + '"';
}

std::string Spelling::subscript(const std::vector<int64_t>& indices) const {
  if (indices.empty()) return "";
  std::vector<std::string> numbers(indices.size());
  std::ranges::transform(indices, numbers.begin(), [](int64_t i) { return std::to_string(i); });
  return latex_ ? "_{" + joined(numbers, ",") + "}" : "[" + joined(numbers, ",") + "]";
}

std::string Spelling::label(const Label& label) const {
  std::string name = quoted_if_needed(label.name);
  if (latex_ && (name.size() > 1 || name == "_")) name = "\\texttt{" + latex_text(name) + "}";
  return name + (label.primed ? "'" : "") + subscript(label.indices);
}

std::string Spelling::hidden(char stem, int64_t number, std::optional<int64_t> index) const {
  const std::string name =
      latex_ ? fmt::format("{}^{{({})}}", stem, number) : fmt::format("{}{}", stem, number);
  return index ? name + subscript({*index}) : name;
}

Phrase Spelling::number(double value) const {
  if (std::isnan(value)) return {latex_ ? "\\mathrm{NaN}" : "nan"};
  if (value < 0) return {"-" + number(-value).text, Binding::Sum};
  if (std::isinf(value)) return {latex_ ? "\\infty" : "inf"};
  using Floats = std::numeric_limits<float>;
  const bool as_float = !doubles_ && value <= Floats::max() && value >= Floats::denorm_min();
  const std::string digits =
      as_float ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  const size_t e = digits.find('e');
  if (!latex_ || e == std::string::npos) return {digits};
  return {fmt::format("{} \\cdot 10^{{{}}}", digits.substr(0, e), std::stoi(digits.substr(e + 1))),
          Binding::Product};
}

Phrase Spelling::sum(const Term& sum, const std::vector<Phrase>& operands) const {
  std::string text;
  const auto append = [&](double signed_value, const std::string& term) {
    const bool negative = signed_value < 0;
    text += (text.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ")) + term;
  };
  // 1 - z, and not -z + 1.
  const bool constant_leads = operands.size() == 1 && sum.factors[0] < 0 && sum.constant > 0;
  if (constant_leads) append(sum.constant, number(sum.constant).text);
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::string factor = number(std::abs(sum.factors[i])).text;
    const std::string operand = bound(operands[i], Binding::Product);
    const bool spaced = !is_digit(operand[0]) && operand[0] != '(';
    const std::string between = !spaced ? times() : latex_ ? "\\," : " ";
    append(sum.factors[i],
           factor == "1" ? operand : fmt::format("{}{}{}", factor, between, operand));
  }
  const bool has_constant = sum.constant != 0;
  if (has_constant && !constant_leads) append(sum.constant, number(std::abs(sum.constant)).text);
  const bool one_term = operands.size() == 1 && !has_constant && sum.factors[0] > 0;
  return {text, one_term ? Binding::Product : Binding::Sum};
}

Phrase Spelling::call(std::string_view function, const std::vector<Phrase>& operands) const {
  static const std::map<std::string_view, std::string_view> relations = {
      {"==", "="}, {"!=", "\\ne"}, {"<", "<"}, {"<=", "\\le"}};
  const Phrase& x = operands.front();
  const Phrase& y = operands.back();
  if (function == kHold) return x;
  if (function == "*") {
    return {bound(x, Binding::Product) + times() + bound(y, Binding::Product), Binding::Product};
  }
  if (function == "/") {
    if (latex_) return {"\\frac{" + x.text + "}{" + y.text + "}", Binding::Product};
    return {bound(x, Binding::Product) + " / " + bound(y, Binding::Power), Binding::Product};
  }
  if (function == "^") {
    const std::string base = bound(x, Binding::Whole);
    return {latex_ ? "{" + base + "}^{" + y.text + "}" : base + "^" + bound(y, Binding::Whole),
            Binding::Power};
  }
  if (const auto relation = relations.find(function); relation != relations.end()) {
    return {latex_ ? fmt::format("[{} {} {}]", x.text, relation->second, y.text)
                   : fmt::format("({} {} {})", x.text, function, y.text)};
  }
  std::vector<std::string> texts(operands.size());
  std::ranges::transform(operands, texts.begin(), &Phrase::text);
  const std::string list = joined(texts, ", ");
  return {latex_ ? latex_call(function, list) : fmt::format("{}({})", function, list)};
}

std::string Spelling::equation(const std::string& left, const std::string& right) const {
  return latex_ ? left + " &= " + wrapped(right) : left + " = " + right;
}

std::string Spelling::page(const std::vector<std::string>& remarks,
                           const std::vector<std::string>& equations) const {
  std::string text;
  for (const std::string& remark : remarks) text += (latex_ ? "% " : "# ") + remark + "\n";
  if (equations.empty()) return text;
  if (!latex_) return text + joined(equations, "\n") + "\n";
  return text + "\\begin{align*}\n" + joined(equations, " \\\\\n") + "\n\\end{align*}\n";
}

}  // namespace nnplay::converter::formula
