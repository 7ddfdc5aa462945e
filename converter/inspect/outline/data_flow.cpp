// A read holds the results of the latest writes of its bytes, on each path that leads to it. A
// buffer is a set of accesses that this ties together.
#include "converter/inspect/outline/data_flow.h"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace nnplay::converter {
namespace {

bool in_arena(const Access& access) {
  return access.operand->memory == ProgramOutline::Memory::Arena;
}

/// Whether `write` supplies any of the bytes that `read` still misses, which it then does not.
bool supplies(const Access& write, const Access& read, ByteRuns& missing) {
  if (!write.writes || write.operand->memory != read.operand->memory) return false;
  // States and variables change their sizes, so each counts as a whole that nothing replaces.
  if (!in_arena(read)) return write.operand->index == read.operand->index;
  const ByteRange& hull = write.footprint.hull();
  if (!hull.meets(read.footprint.hull()) || !subtract_runs(missing, write.footprint.runs())) {
    return false;
  }
  // Made-up sizes need not agree, so such a read may reach past its buffer into older ones.
  if ((read.varies || write.varies) && hull.begin == read.footprint.hull().begin) missing.clear();
  return true;
}

std::set<const Access*> writes_reaching(const std::vector<FlowSegment>& segments, size_t segment,
                                        size_t position) {
  struct Path {
    size_t segment;
    size_t position;
    ByteRuns missing;
  };
  const Access& read = segments[segment].accesses[position];
  std::set<const Access*> found;
  std::set<size_t> visited;
  std::vector<Path> paths = {
      {segment, position, in_arena(read) ? read.footprint.runs() : ByteRuns{{0, 1}}}};
  while (!paths.empty()) {
    Path path = std::move(paths.back());
    paths.pop_back();
    while (path.position > 0 && !path.missing.empty()) {
      const Access& earlier = segments[path.segment].accesses[--path.position];
      if (supplies(earlier, read, path.missing)) found.insert(&earlier);
    }
    if (path.missing.empty()) continue;
    for (const size_t before : segments[path.segment].predecessors) {
      if (!visited.insert(before).second) continue;
      paths.push_back({before, segments[before].accesses.size(), path.missing});
    }
  }
  return found;
}

/// Disjoint sets of accesses.
class AccessSets {
 public:
  const Access* root(const Access* access) {
    while (parents_.contains(access)) {
      const Access*& parent = parents_[access];
      if (parents_.contains(parent)) parent = parents_[parent];
      access = parent;
    }
    return access;
  }

  void unite(const Access* x, const Access* y) {
    x = root(x);
    y = root(y);
    if (x != y) parents_[x] = y;
  }

 private:
  std::unordered_map<const Access*, const Access*> parents_;
};

/// A step that writes over its operand goes on in that operand's buffer.
void unite_in_place(const std::vector<Access>& accesses, size_t position, AccessSets& sets) {
  const Access& write = accesses[position];
  for (size_t i = position; i > 0 && accesses[i - 1].step == write.step; --i) {
    const Access& other = accesses[i - 1];
    if (other.footprint.hull().meets(write.footprint.hull())) sets.unite(&write, &other);
  }
}

std::vector<ProgramOutline::Buffer> gather_buffers(const std::vector<FlowSegment>& segments,
                                                   AccessSets& sets) {
  std::vector<ProgramOutline::Buffer> buffers;
  std::unordered_map<const Access*, size_t> numbers;
  const size_t last_step = std::max<size_t>(segments.back().end_step, 1) - 1;
  for (const FlowSegment& segment : segments) {
    for (const Access& access : segment.accesses) {
      if (!in_arena(access)) continue;
      const uint64_t begin = std::max<int64_t>(access.footprint.hull().begin, 0);
      const uint64_t end = access.footprint.hull().end;
      const size_t step = std::min(access.step, last_step);
      const auto [entry, added] = numbers.try_emplace(sets.root(&access), buffers.size());
      if (added) buffers.push_back({.offset = begin, .first_step = step});
      access.operand->index = entry->second;
      ProgramOutline::Buffer& buffer = buffers[entry->second];
      const uint64_t top = std::max(buffer.offset + buffer.bytes, end);
      buffer.offset = std::min(buffer.offset, begin);
      buffer.bytes = top - buffer.offset;
      buffer.last_step = step;
      buffer.varies = buffer.varies || access.varies;
    }
  }
  return buffers;
}

/// What a loop uses but does not make is needed again in its next round.
void extend_over_loops(const std::vector<FlowSegment>& segments,
                       std::vector<ProgramOutline::Buffer>& buffers) {
  for (size_t head = 0; head < segments.size(); ++head) {
    const size_t start = segments[head].first_step;
    for (const size_t tail : segments[head].predecessors) {
      if (tail < head || segments[tail].end_step == start) continue;
      for (ProgramOutline::Buffer& buffer : buffers) {
        if (buffer.first_step >= start || buffer.last_step < start) continue;
        buffer.last_step = std::max(buffer.last_step, segments[tail].end_step - 1);
      }
    }
  }
}

}  // namespace

std::vector<ProgramOutline::Buffer> trace_data_flow(const std::vector<FlowSegment>& segments) {
  using enum ProgramOutline::Memory;
  if (segments.empty()) return {};
  AccessSets sets;
  for (size_t segment = 0; segment < segments.size(); ++segment) {
    const std::vector<Access>& accesses = segments[segment].accesses;
    for (size_t position = 0; position < accesses.size(); ++position) {
      const Access& access = accesses[position];
      if (access.writes) unite_in_place(accesses, position, sets);
      const ProgramOutline::Memory memory = access.operand->memory;
      if (access.writes || memory == Weights || memory == Input) continue;
      std::set<size_t> writers;
      for (const Access* write : writes_reaching(segments, segment, position)) {
        writers.insert(write->step);
        sets.unite(&access, write);
      }
      access.operand->writers.assign(writers.begin(), writers.end());
    }
  }
  std::vector<ProgramOutline::Buffer> buffers = gather_buffers(segments, sets);
  extend_over_loops(segments, buffers);
  return buffers;
}

}  // namespace nnplay::converter
