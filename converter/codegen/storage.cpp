#include "converter/codegen/storage.h"

#include <algorithm>
#include <utility>

#include "converter/backend/plan/arena.h"
#include "converter/base/error.h"
#include "converter/codegen/code.h"

namespace nnplay::converter::codegen {
namespace {

/// No text of a user's can have this in it, since comment_text lets no control character through.
constexpr char kMark = '\1';
constexpr char kConstant = 'c';
constexpr char kBlock = 'b';
/// Enough for every type, and for the vectors of small processors.
constexpr int64_t kBlockAlignment = 16;
/// Offsets are `int` to a C compiler.
constexpr int64_t kMostBytes = INT32_MAX;

std::string mark(char kind, size_t index, ElementType type) {
  return fmt::format("{0}{1}{2}{3}{0}", kMark, kind,
                     static_cast<char>('A' + static_cast<int>(type)), index);
}

bool are_one_in_c(ElementType a, ElementType b) { return std::string_view(c_type(a)) == c_type(b); }

/// Memory that is also accessed as `type` takes that type, unless it is one of bytes.
void access_as(ElementType& declared, ElementType type) {
  if (size_of(type) == 1 || are_one_in_c(declared, type)) return;
  if (size_of(declared) > 1) {
    refuse("internal error: one buffer holds both {} and {}", name_of(declared), name_of(type));
  }
  declared = type;
}

std::string arena_name(ElementType type) { return fmt::format("arena_{}", name_of(type)); }

int64_t round_up(int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; }

}  // namespace

std::vector<std::byte> bytes_of(const Buffer& weights) {
  if (!weights.fill) return {weights.tensor.bytes().begin(), weights.tensor.bytes().end()};
  std::vector<std::byte> bytes(weights.bytes.value());
  std::byte* next = bytes.data();
  if (!bytes.empty()) weights.fill([&](int64_t size) { return std::exchange(next, next + size); });
  return bytes;
}

Storage::Storage(const Program& program, std::string prefix)
    : program_(program), prefix_(std::move(prefix)), lifetimes_(lifetimes_of(program)) {}

size_t Storage::add_constant(ElementType type, std::vector<std::byte> bytes) {
  constants_.push_back(
      {fmt::format("{}_weights{}", prefix_, constants_.size()), type, std::move(bytes)});
  return constants_.size() - 1;
}

std::string Storage::weights(int buffer, ElementType type) {
  const auto [place, added] = places_.try_emplace(buffer);
  if (added) place->second = add_constant(type, bytes_of(program_.buffers[buffer]));
  access_as(constants_[place->second].type, type);
  return mark(kConstant, place->second, type);
}

std::string Storage::table(ElementType type, std::vector<std::byte> bytes) {
  for (const size_t index : tables_) {
    const ConstantArray& known = constants_[index];
    if (known.type == type && known.bytes == bytes) return mark(kConstant, index, type);
  }
  return mark(kConstant, tables_.emplace_back(add_constant(type, std::move(bytes))), type);
}

std::string Storage::buffer(int buffer, ElementType type, int64_t size) {
  const auto [place, added] = places_.try_emplace(buffer, blocks_.size());
  // A variable may gather its value over all the iterations of a loop.
  const bool is_variable = program_.buffers[buffer].memory == Memory::Variable;
  if (added) {
    blocks_.push_back({type, size, is_variable ? Lifetime{0, INT32_MAX - 1} : lifetimes_[buffer]});
  }
  access_as(blocks_[place->second].type, type);
  return mark(kBlock, place->second, type);
}

std::string Storage::scratch(int step, ElementType type, int64_t size) {
  blocks_.push_back({type, size, {step, step}});
  return mark(kBlock, blocks_.size() - 1, type);
}

std::string Storage::add_member(Member member) {
  member.count = std::max<int64_t>(member.count, 1);
  const auto place = std::ranges::find_if(
      members_, [&](const Member& other) { return size_of(other.type) < size_of(member.type); });
  return "context->" + members_.insert(place, std::move(member))->name;
}

int64_t Storage::pack(const std::vector<Block*>& blocks, ElementType home) {
  int last = 0;
  for (const Lifetime& lifetime : lifetimes_) last = std::max(last, lifetime.last);
  std::vector<Tenant> tenants;
  tenants.reserve(blocks.size());
  for (const Block* block : blocks) {
    tenants.push_back({.size = round_up(block->size, kBlockAlignment),
                       .first = block->lifetime.first,
                       .last = std::min(block->lifetime.last, last)});
  }
  const std::vector<Dim> offsets = arrange_arena(tenants);
  int64_t end = 0;
  for (size_t i = 0; i < blocks.size(); ++i) {
    blocks[i]->home = home;
    blocks[i]->offset = offsets[i].value();
    end = std::max(end, blocks[i]->offset + blocks[i]->size);
  }
  return end;
}

void Storage::plan() {
  std::map<ElementType, std::vector<Block*>> arrays;
  std::vector<Block*> bytes;
  for (Block& block : blocks_) {
    const ElementType type =
        are_one_in_c(block.type, ElementType::U16) ? ElementType::U16 : block.type;
    (size_of(type) == 1 ? bytes : arrays[type]).push_back(&block);
  }
  std::map<ElementType, int64_t> sizes;
  for (const auto& [type, blocks] : arrays) sizes[type] = pack(blocks, type);
  if (!bytes.empty()) {
    const auto largest =
        std::ranges::max_element(sizes, {}, [](const auto& x) { return x.second; });
    const ElementType host = largest == sizes.end() ? ElementType::U8 : largest->first;
    arrays[host].insert(arrays[host].end(), bytes.begin(), bytes.end());
    sizes[host] = pack(arrays[host], host);
  }
  for (const auto& [type, size] : sizes) {
    add_member({type, arena_name(type), round_up(size, size_of(type)) / size_of(type), {}});
  }
  if (members_.empty()) add_member({ElementType::U8, "unused", 1, "C has no empty structs"});
  if (context_bytes() > kMostBytes) {
    refuse(
        "the context would take {} bytes, and the limit is 2 GiB; choose smaller sizes with "
        "--shape or --dim, or use the player",
        context_bytes());
  }
}

std::string Storage::address_of_block(size_t index, ElementType type) const {
  const Block& block = blocks_[index];
  std::string address = "context->" + arena_name(block.home);
  if (!are_one_in_c(block.home, type)) address = fmt::format("({} *){}", c_type(type), address);
  return block.offset == 0 ? address
                           : fmt::format("{} + {}", address, block.offset / size_of(type));
}

std::string Storage::resolve(std::string_view text) const {
  std::string result;
  for (size_t begin = text.find(kMark); begin != text.npos; begin = text.find(kMark)) {
    const size_t end = text.find(kMark, begin + 1);
    const auto type = static_cast<ElementType>(text[begin + 2] - 'A');
    const size_t index = std::stoul(std::string(text.substr(begin + 3, end - begin - 3)));
    result += text.substr(0, begin);
    if (text[begin + 1] == kBlock) {
      result += address_of_block(index, type);
    } else {
      const ConstantArray& array = constants_[index];
      if (!are_one_in_c(array.type, type)) result += fmt::format("(const {} *)", c_type(type));
      result += array.address();
    }
    text.remove_prefix(end + 1);
  }
  return result.append(text);
}

int64_t Storage::constant_bytes() const {
  int64_t total = 0;
  for (const ConstantArray& array : constants_) total += array.count() * size_of(array.type);
  return total;
}

int64_t Storage::context_bytes() const {
  int64_t total = 0;
  for (const Member& member : members_) total += member.count * size_of(member.type);
  return round_up(total, size_of(members_.front().type));
}

}  // namespace nnplay::converter::codegen
