// What an Expansion does when a rank depends on the inputs: it forks, or else chooses.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "converter/base/invalid_model.h"
#include "converter/import/expansion/expansion.h"
#include "converter/import/expansion/fork.h"
#include "converter/import/expansion/subgraphs.h"

namespace nnplay::converter {
namespace {

/// So a node is expanded at most 16 times for one run of it. docs/limits.md states both.
constexpr int kDeepestFork = 4;
constexpr int kMostForks = 256;
/// Each open question can double the trials, of which a real model needs two or three for each.
constexpr int64_t kMostTrials = 1000;

/// Puts `value` in `place` while it lives.
template <class T>
class Swapped {
 public:
  Swapped(T& place, T& value) : place_(place), value_(value) { std::swap(place_, value_); }
  Swapped(const Swapped&) = delete;
  Swapped& operator=(const Swapped&) = delete;
  ~Swapped() { std::swap(place_, value_); }

 private:
  T& place_;
  T& value_;
};

bool follows_any(const Node& node, const std::unordered_set<const Node*>& nodes) {
  return std::ranges::any_of(node.inputs(), [&](Value x) { return nodes.contains(x.node); });
}

}  // namespace

void Expansion::refuse_undecided(const Undecided& question) {
  refuse(
      "node \"{}\": its result's rank or type depends on the inputs, and the model is valid with "
      "either; decide it with --shape, --dim or --const",
      question.node->origins[0]);
}

bool Expansion::can_fork() const {
  return may_fork && assumed_.depth < kDeepestFork && forks_ < kMostForks;
}

std::optional<Expansion::Decision> Expansion::decision(const Undecided& question) const {
  for (const Dim& fact : assumed_.facts) {
    if (fact == question.condition || fact == negation(question.condition)) {
      return Decision{.then = fact == question.condition, .is_certain = true};
    }
  }
  const auto found = assumed_.decisions.find(question.key());
  return found == assumed_.decisions.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Expansion::Undecided> Expansion::try_node(Scope& scope, Node& node) {
  try {
    expand_in(scope, node);
    return std::nullopt;
  } catch (const Undecided& question) {
    return question;
  }
}

void Expansion::advance(Scope& scope) {
  Node& node = *scope.nodes[scope.next];
  const Node* before = scope.graph.sink().previous();
  std::optional<Undecided> question = try_node(scope, node);
  const auto forks_here = [&] {
    return question && can_fork() &&
           (!question->condition.from_data() || question->graph == &scope.graph);
  };
  // The sides of a fork must keep one order.
  if (forks_here() && scope.outer == nullptr) {
    discard_after(scope.graph, before);
    expand_independent(scope);
    before = scope.graph.sink().previous();
    question = try_node(scope, node);
  }
  if (!question) {
    ++scope.next;
    return;
  }
  // What the node has added so far stays for the fork, if it may define the condition's symbols.
  if (!question->condition.from_data()) discard_after(scope.graph, before);
  if (forks_here()) {
    const Outcome outcome = fork(*question, scope);
    if (outcome == Outcome::Joined) return;
    if (outcome == Outcome::Apart && !is_model(scope)) throw Undecided{*question};
    if (outcome == Outcome::OneIsValid) return discard_after(scope.graph, before);
  }
  discard_after(scope.graph, before);
  choose(*question, scope);
}

void Expansion::expand_independent(Scope& scope) {
  const auto first = scope.nodes.begin() + static_cast<ptrdiff_t>(scope.next);
  std::vector<Node*> done;
  std::vector<Node*> followers = {*first};
  std::vector<Node*> waiting;
  std::unordered_set<const Node*> following = {*first};
  std::unordered_set<const Node*> held;
  for (Node* node : std::span(first + 1, scope.nodes.end())) {
    const Node* before = scope.graph.sink().previous();
    const bool is_held = follows_any(*node, held);
    if (!is_held && follows_any(*node, following)) {
      following.insert(followers.emplace_back(node));
    } else if (is_held || try_node(scope, *node)) {
      discard_after(scope.graph, before);
      held.insert(waiting.emplace_back(node));
    } else {
      done.push_back(node);
    }
  }
  std::ranges::copy(waiting, std::ranges::copy(followers, std::ranges::copy(done, first).out).out);
  scope.next += done.size();
}

Expansion::Outcome Expansion::fork(const Undecided& question, Scope& scope) {
  ++forks_;
  Fork fork(scope, question.condition, is_model(scope));
  std::array assumed = {assumed_, assumed_};
  for (const bool then : {false, true}) {
    ++assumed[then].depth;
    assumed[then].facts.push_back(then ? question.condition : negation(question.condition));
    // The node may read its condition again, into a symbol of which the fact says nothing.
    if (question.condition.from_data()) assumed[then].decisions[question.key()] = {then};
  }
  const bool likely = question.likely;
  do {
    // The unlikely side goes first, so that a fault that both have is reported for the other.
    const bool then = fork.side(likely).next < fork.side(!likely).next ? likely : !likely;
    if (fork.side(then).is_done()) return Outcome::Apart;
    try {
      const Swapped in_force(assumed_, assumed[then]);
      const bool is_first = fork.side(then).next == scope.next;
      advance(fork.side(then));
      if (is_first && fork.side(then).next != scope.next) assumed_.decisions.erase(question.key());
    } catch (const ConvertError& error) {
      if (then == likely && dynamic_cast<const InvalidModel*>(&error) == nullptr) throw;
      assumed_.decisions[question.key()] = {!then, error.what()};
      return Outcome::OneIsValid;
    } catch (const Undecided&) {
      return Outcome::Apart;
    }
  } while (fork.side(true).next == scope.next || !fork.can_join());

  // A side that has ruled out more than the other cannot stand in for it.
  fork.join(std::ranges::all_of(assumed[0].decisions, [&](const auto& entry) {
    const auto other = assumed[1].decisions.find(entry.first);
    return other != assumed[1].decisions.end() && other->second.then == entry.second.then;
  }));
  return Outcome::Joined;
}

std::optional<bool> Expansion::has_declared_ranks(Scope& scope) const {
  if (!is_model(scope)) return std::nullopt;
  const Results results = scope.inputs_of(scope.source.sink());
  std::optional<bool> agrees;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& shape = model_.outputs[i].shape;
    if (!shape || !results[i].value || results[i].rank) continue;
    agrees = agrees.value_or(true) && std::ssize(*shape) == results[i].value.rank();
  }
  return agrees;
}

void Expansion::choose(const Undecided& question, Scope& scope) {
  enum Verdict { kInvalid, kOtherRanks, kValid, kDeclaredRanks };
  struct Trial {
    /// With the decisions that were made further on, so that they need not be tried again.
    Assumptions assumed;
    Verdict verdict = kInvalid;
    std::string fault =
        "it gives a tensor of another rank than the file was converted for; convert for these "
        "inputs with --shape or --dim";
  };
  const auto attempt = [&](bool then) {
    if (++trials_ > kMostTrials) refuse_undecided(question);
    const Node* before = scope.graph.sink().previous();
    const size_t first = scope.next;
    Trial trial{assumed_};
    trial.assumed.decisions[question.key()] = {then};
    trial.assumed.depth = kDeepestFork;
    try {
      const Swapped in_force(assumed_, trial.assumed);
      while (!scope.is_done()) advance(scope);
      const std::optional<bool> declared = has_declared_ranks(scope);
      trial.verdict = !declared ? kValid : *declared ? kDeclaredRanks : kOtherRanks;
    } catch (const InvalidModel& error) {
      trial.fault = error.what();
    } catch (const Undecided&) {
      trial.verdict = kOtherRanks;  // valid so far; the question returns if this branch is chosen
    }
    discard_after(scope.graph, before);
    scope.next = first;
    return trial;
  };
  Trial chosen = attempt(question.likely);
  const bool settled = question.must_choose
                           ? chosen.verdict >= kValid
                           : chosen.verdict == kDeclaredRanks && !question.condition.from_data();
  Trial other = settled ? Trial{} : attempt(!question.likely);
  if (other.verdict > chosen.verdict) std::swap(chosen, other);
  if (chosen.verdict == kInvalid) invalid("{}", chosen.fault);
  const bool wins = other.verdict == kInvalid ||
                    (chosen.verdict == kDeclaredRanks && other.verdict != kDeclaredRanks);
  if (!wins && !question.must_choose) throw Undecided{question};
  if (settled || other.verdict != kInvalid) node_with_guess = question.node;
  assumed_.decisions = chosen.assumed.decisions;
  assumed_.decisions[question.key()].reason = other.fault;
}

}  // namespace nnplay::converter
