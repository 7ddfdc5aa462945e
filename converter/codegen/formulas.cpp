// The element-wise formulas as C expressions. Their text is that which the portable kernels
// compile.
#include "kernels/portable/formulas.h"

#include <map>

#include "converter/base/error.h"
#include "converter/codegen/library.h"
#include "converter/codegen/step_writer.h"

namespace nnplay::converter::codegen {
namespace {

/// The formula as it is spelt, with T for the type and M(exp) for the function exp.
std::string formula_text(schema::MapOp op) {
#define NNP_CASE(name, formula) \
  case schema::MapOp::name: return #formula;
  switch (op) {
    NNP_FLOAT_FORMULAS(NNP_CASE, T, M)
    default: refuse("internal error: {} is not a function of floats", schema::EnumNameMapOp(op));
  }
}

/// For float32, the same with no branch in it, where the formula has one that stops vectorising.
const char* branchless_text(schema::MapOp op) {
  using enum schema::MapOp;
  switch (op) {
    case Clamp: return "nnp_limit(x, alpha, beta)";
    case LeakyRelu: return "nnp_choose(x < 0, alpha * x, x)";
    case PRelu: return "nnp_choose(x < 0, x * y, x)";
    case Sigmoid: return "nnp_sigmoid(x)";
    case Silu: return "x * nnp_sigmoid(alpha * x)";
    case HardSigmoid: return "nnp_limit(alpha * x + beta, 0, 1)";
    case HardSwish: return "x * nnp_limit(alpha * x + beta, 0, 1)";
    case Gelu: return "x / 2 * (1 + nnp_erf(x * 0.707106781f))";
    case Quantize: return "nnp_nearest_byte(x / alpha, beta)";
    default: return nullptr;
  }
}

std::string math_function(const std::string& name, ElementType type) {
  if (type == ElementType::F64) return name;
  // The portable versions have no branches, so loops over them become vector code.
  const std::string portable = "nnp_" + name;
  return Library::defines(portable) ? portable : name + "f";
}

std::string operand(float value) {
  const std::string text = literal(value);
  return text.starts_with('-') ? "(" + text + ")" : text;
}

}  // namespace

std::string float_formula(Library& library, schema::MapOp op, ElementType type, float alpha,
                          float beta, const std::string& x, const std::string& y) {
  const std::map<std::string, std::string> words = {
      {"x", x}, {"y", y}, {"alpha", operand(alpha)}, {"beta", operand(beta)}, {"T", c_type(type)}};
  const char* branchless = type == ElementType::F32 ? branchless_text(op) : nullptr;
  std::string text = branchless != nullptr ? branchless : formula_text(op);
  for (size_t at = text.find("M("); at != std::string::npos; at = text.find("M(", at)) {
    const size_t end = text.find(')', at);
    text.replace(at, end + 1 - at, math_function(text.substr(at + 2, end - at - 2), type));
  }
  return library.use(with_identifiers(text, [&](const std::string& word) {
    const auto known = words.find(word);
    return known == words.end() ? word : known->second;
  }));
}

}  // namespace nnplay::converter::codegen
