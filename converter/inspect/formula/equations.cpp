#include "converter/inspect/formula/equations.h"

#include <algorithm>
#include <map>
#include <optional>

namespace nnplay::converter::formula {
namespace {

using Kind = Term::Kind;

/// Some ten pages.
constexpr size_t kMostTerms = 2000;
/// Calls that lie deeper inside each other are hard to follow.
constexpr int kDeepestCalls = 4;

struct Use {
  int by_terms = 0;
  int by_results = 0;
  bool named = false;

  bool needed() const { return by_terms + by_results > 0; }
};

std::vector<Use> count_uses(const Algebra& algebra, const std::vector<Result>& results) {
  std::vector<Use> uses(algebra.size());
  for (const Result& result : results) ++uses[result.value].by_results;
  size_t terms = results.size();
  for (auto x = static_cast<Expression>(algebra.size()); x-- > 0;) {
    if (!uses[x].needed()) continue;
    for (const Expression operand : algebra[x].operands) ++uses[operand].by_terms;
    terms += algebra[x].operands.size();
  }
  if (terms > kMostTerms) decline_as_too_large();
  return uses;
}

/// Names what is used twice, and what another term should not spell out.
void choose_named(const Algebra& algebra, std::vector<Use>& uses) {
  std::vector<int> depths(uses.size());
  for (Expression x = 0; x < uses.size(); ++x) {
    const Term& term = algebra[x];
    if (term.operands.empty()) continue;
    int depth = 0;
    for (const Expression operand : term.operands) depth = std::max(depth, depths[operand]);
    if (term.kind == Kind::Call) ++depth;
    Use& use = uses[x];
    use.named = use.by_terms + use.by_results > 1 ||
                (use.by_terms > 0 && (term.stands_alone || depth >= kDeepestCalls));
    depths[x] = use.named ? 0 : depth;
  }
}

/// Numbers the layers of each stem from 1, and the named values of each layer from 0.
std::map<Expression, std::string> make_names(const Algebra& algebra, const std::vector<Use>& uses,
                                             const std::set<std::string>& taken,
                                             const Spelling& spelling) {
  std::map<size_t, Expressions> layers;
  for (Expression x = 0; x < uses.size(); ++x) {
    if (uses[x].named) layers[algebra[x].layer].push_back(x);
  }
  std::map<char, int64_t> numbers;
  std::map<Expression, std::string> names;
  for (const auto& [layer, values] : layers) {
    const char stem = algebra.stems()[layer];
    int64_t& number = ++numbers[stem];
    while (taken.contains(stem + std::to_string(number))) ++number;
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      names[values[i]] =
          spelling.hidden(stem, number, values.size() > 1 ? std::optional(i) : std::nullopt);
    }
  }
  return names;
}

Phrase spell(const Term& term, const std::vector<Phrase>& phrases, const Spelling& spelling) {
  if (term.kind == Kind::Number) return spelling.number(term.constant);
  if (term.kind == Kind::Symbol) return {spelling.label(term.label)};
  std::vector<Phrase> operands(term.operands.size());
  std::ranges::transform(term.operands, operands.begin(), [&](Expression x) { return phrases[x]; });
  return term.kind == Kind::Sum ? spelling.sum(term, operands)
                                : spelling.call(term.function, operands);
}

}  // namespace

std::vector<std::string> write_equations(const Algebra& algebra, const std::vector<Result>& results,
                                         const std::set<std::string>& taken,
                                         const Spelling& spelling) {
  std::vector<Use> uses = count_uses(algebra, results);
  choose_named(algebra, uses);
  const std::map<Expression, std::string> names = make_names(algebra, uses, taken, spelling);

  std::vector<std::string> equations;
  std::vector<Phrase> phrases(uses.size());
  for (Expression x = 0; x < uses.size(); ++x) {
    if (!uses[x].needed()) continue;
    phrases[x] = spell(algebra[x], phrases, spelling);
    if (!uses[x].named) continue;
    equations.push_back(spelling.equation(names.at(x), phrases[x].text));
    phrases[x] = {names.at(x)};
  }
  for (const Result& result : results) {
    equations.push_back(
        spelling.equation(spelling.label(result.label), phrases[result.value].text));
  }
  return equations;
}

}  // namespace nnplay::converter::formula
