// The `map` step: runs a short element-wise program on one L1-sized tile after another.
//
// Each instruction is one call of a kernel over the tile. Reads are used where they lie and the
// last instruction stores straight to y, unless map_slot.h has to stage them. Programs on
// quantised tensors may take one of the short ways of map_bytes.h.
#include "kernels/map.h"

#include <atomic>
#include <vector>

#include "schema/division.h"
#include "schema/map_op.h"
#include "src/steps/contract.h"
#include "src/steps/elementwise/map_bytes.h"
#include "src/steps/elementwise/map_call.h"
#include "src/steps/elementwise/map_fusion.h"
#include "src/steps/elementwise/map_slot.h"
#include "src/steps/elementwise/tiling.h"
#include "src/steps/loops.h"

namespace nnplay::player {
namespace {

#define NNP_AGREES(name, number) static_assert(static_cast<int>(MapOp::name) == (number));
NNP_FUNCTIONS(NNP_AGREES)
#undef NNP_AGREES
#define NNP_AGREES(name, number) static_assert(static_cast<int>(ElementType::name) == (number));
NNP_ELEMENTS(NNP_AGREES)
#undef NNP_AGREES
static_assert(NNP_FUNCTION_END == static_cast<int>(MapOp::MAX) + 1);

using Access = MapSlot::Access;
using Instruction = schema::MapInstruction;

/// Elements in a tile. The four or five slots of floats that are in use at a time then fit in L1.
constexpr int64_t kTileArea = 1024;
/// A lone instruction on tensors in place keeps nothing in L1, so only the calls count.
constexpr int64_t kDirectTileArea = 8192;

/// Rough costs of an element, for the split over threads.
constexpr double kNsPerAccess = 0.08;
constexpr double kNsPerArithmetic = 0.05;
constexpr double kNsPerCurve = 0.4;
constexpr double kNsPerLookUp = 0.15;

bool is_curve(MapOp op) {
  return (op >= MapOp::Sqrt && op <= MapOp::Atanh) || op == MapOp::Elu || op == MapOp::Sigmoid ||
         (op >= MapOp::Silu && op <= MapOp::Softplus) || (op >= MapOp::Div && op <= MapOp::Pow);
}

/// Of an element that the vector code leaves to the C library, or that is a denormal.
double worst_ns_of(const Instruction& instruction) {
  constexpr double kWorstArithmetic = 5;
  constexpr double kWorstCurve = 100;
  // fmod takes a step for each bit by which the exponents differ.
  constexpr double kWorstFloatRemainder = 1000;
  constexpr double kWorstDoubleRemainder = 8000;
  const MapOp op = instruction.op();
  if ((op == MapOp::Rem || op == MapOp::Mod) && is_float(instruction.type())) {
    return instruction.type() == ElementType::F64 ? kWorstDoubleRemainder : kWorstFloatRemainder;
  }
  return is_curve(op) ? kWorstCurve : kWorstArithmetic;
}

/// Whether it is on uint32, and int32 gives the same bits. That lane is half as wide.
bool ignores_sign(const Instruction* instruction) {
  using enum MapOp;
  const MapOp op = instruction->op();
  return instruction->type() == ElementType::U32 &&
         (op == Add || op == Sub || op == Mul || op == And || op == Or || op == Xor);
}

/// Whether a result in a lane may be more than its type can hold.
bool needs_wrap(const Instruction& instruction) {
  using enum MapOp;
  const MapOp op = instruction.op();
  const bool stays_in_type = op == Identity || op == Cast || op == Min || op == Max || op == And ||
                             op == Or || op == Xor || op == Select || is_comparison(op);
  return !stays_in_type && lane_of(instruction.result_type()) != instruction.result_type();
}

Instruction as_signed(const Instruction& old) {
  return {old.op(), ElementType::I32, ElementType::I32, old.result(), old.x(), old.y(), 0, 0, 0};
}

Instruction with_result(const Instruction& old, uint8_t result) {
  return {old.op(), old.type(), old.result_type(), result,    old.x(),
          old.y(),  old.z(),    old.alpha(),       old.beta()};
}

class MapStep final : public Step {
 public:
  [[gnu::cold]] explicit MapStep(const schema::Map& map) : map_(map), output_(map.slots()) {
    require(map.slots() <= kMaxMapSlots, "a map has at most 32 slots");
    require(map.code()->size() >= 1 && map.code()->size() <= kMaxMapInstructions,
            "a map has from 1 to 64 instructions");
    size_t calls = 0;
    for (const Instruction* instruction : *map.code()) {
      check_instruction(*instruction);
      calls += needs_wrap(*instruction) ? 2 : 1;
    }
    is_signless_ = std::all_of(map.code()->begin(), map.code()->end(), ignores_sign);
    for (const Instruction* instruction : *map.code()) worst_ns_ += worst_ns_of(*instruction);
    code_.reserve(calls);
    calls_.reserve(calls);
    reads_.reserve(map.slots());
    slots_.resize(map.slots() + 1);
  }

  void bind(Binder& binder) override {
    require(binder.read_count() <= map_.slots(), "a map needs a slot for each read");
    reads_.clear();
    for (int i = 0; i < binder.read_count(); ++i) reads_.push_back(binder.read(operands::Read{i}));
    y_ = binder.write(operands::kY);
    check_types();
    if (is_signless_) {
      y_.type = ElementType::I32;
      for (Tensor& x : reads_) x.type = x.type == ElementType::U32 ? y_.type : x.type;
    }
    arrange_axes(y_, reads_);

    spell_out_code(false);
    in_bytes_ = suits_byte_lanes(binder.kernels(), code_, reads_, y_);
    if (!in_bytes_) spell_out_code(true);
    // A table has an entry for every byte, whether it is met or not.
    looks_up_ = !in_bytes_ && !map_.checks_divisors() && suits_a_table(code_, reads_, y_);
    if (looks_up_ && !has_table_) {
      table_ = tabulate(binder.kernels(), code_, reads_[0].type, y_.type);
      has_table_ = true;
    }
    if (!looks_up_) join_byte_casts(code_, reads_, y_);
    byte_sum_ = as_byte_sum(code_);
    if (looks_up_ || byte_sum_) {
      tiling_ = Tiling(y_, kDirectTileArea, false);
    } else {
      fuse_pairs(binder.kernels(), code_, in_bytes_);
      const bool direct = is_direct();
      // A lone instruction has at most one buffer to keep in L1 for each tensor.
      const int64_t scale = in_bytes_ ? 4 : code_.size() == 1 ? 2 : 1;
      tiling_ = Tiling(y_, direct ? kDirectTileArea : kTileArea * scale,
                       std::ranges::any_of(reads_, is_transposed));
      place_slots(binder, direct);
      // Tiles and staging come and go as a tensor grows, so this asks for the most they could take.
      if (binder.has_states())
        binder.need_scratch((output_ + 2) *
                            buffer_bytes(std::min(y_.elements(), kTileArea * scale)));
      compile(binder.kernels());
    }
    split_ = Split(tiling_.count(), ns_per_tile(), binder.threads(), worst_ns_per_tile());
  }

  void run(const Frame& frame) override {
    if (looks_up_ || byte_sum_) {
      frame.parallel_for(split_.tasks, [&](int64_t task, int) {
        run_on_bytes(frame, split_.begin(task), split_.end(task));
      });
      return;
    }
    if (!(tiling_.count() == 1 && !stages_ ? run_whole(frame) : run_tasks(frame))) {
      throw Error(NNP_INVALID_INPUT, "an integer is divided by zero");
    }
  }

  [[gnu::cold]] std::string describe() const override {
    std::string text;
    for (const Instruction* instruction : *map_.code()) {
      if (!text.empty()) text += ' ';
      text += schema::EnumNameMapOp(instruction->op());
    }
    return text;
  }

  int64_t flops() const override {
    return static_cast<int64_t>(static_cast<uint64_t>(y_.elements()) * map_.code()->size());
  }

 private:
  void check_instruction(const Instruction& instruction) const {
    const MapOp op = instruction.op();
    require(op <= MapOp::MAX, "a map's function must be known");
    require(size_of(instruction.type()) != 0 && size_of(instruction.result_type()) != 0,
            "a map's types must be known");
    const ElementType result_type = is_comparison(op) ? ElementType::Bool : instruction.type();
    require(op == MapOp::Cast || instruction.result_type() == result_type,
            "a map's result must have the type that its function gives");
    require(
        std::max(instruction.result(), std::ranges::max(operands_of(instruction))) < map_.slots(),
        "a map's slots must exist");
  }

  /// Follows the type in each slot through the program.
  void check_types() const {
    std::array<ElementType, kMaxMapSlots> types{};
    for (size_t i = 0; i < reads_.size(); ++i) types[i] = reads_[i].type;
    ElementType last = ElementType::None;
    for (const Instruction* instruction : *map_.code()) {
      last = instruction->result_type();
      const auto operands = operands_of(*instruction);
      for (int i = 0; i < operand_count(instruction->op()); ++i) {
        const bool condition = instruction->op() == MapOp::Select && i == 0;
        const ElementType type = types[operands[i]];
        require(type == (condition ? ElementType::Bool : instruction->type()),
                "a map's operands must hold the instruction's type");
        require(operands[i] != instruction->result() ||
                    size_of(lane_of(type)) == size_of(lane_of(last)),
                "a map's result can replace an operand only if their lanes have one size");
      }
      require(instruction->result() >= reads_.size(), "a map must not overwrite a read");
      types[instruction->result()] = last;
    }
    require(last == y_.type, "a map's last result must have y's type");
  }

  /// If it `wraps`, adds what wraps each result to its type. The last needs none, since converting
  /// it to y does that.
  void spell_out_code(bool wraps) {
    code_.clear();
    size_t left = map_.code()->size();
    for (const Instruction* given : *map_.code()) {
      const Instruction instruction = is_signless_ ? as_signed(*given) : *given;
      if (--left == 0) {
        code_.push_back(with_result(instruction, output_));
        break;
      }
      code_.push_back(instruction);
      if (!wraps || !needs_wrap(instruction)) continue;
      const ElementType type = instruction.result_type();
      code_.emplace_back(MapOp::Cast, type, type, instruction.result(), instruction.result(), 0, 0,
                         0, 0);
    }
  }

  bool stays_in_bytes(size_t slot) const {
    if (in_bytes_) return slot == output_ || slot < reads_.size();
    if (slot == output_) return writes_bytes(code_.back());
    return std::ranges::any_of(code_, [&](const Instruction& instruction) {
      return reads_bytes(instruction) && instruction.x() == slot;
    });
  }

  /// Whether the code is one instruction on tensors in place.
  bool is_direct() const {
    bool direct = code_.size() == 1 && (stays_in_bytes(output_) || !MapSlot::stages_write(y_));
    for (size_t i = 0; direct && i < reads_.size(); ++i) {
      direct = stays_in_bytes(i) ||
               (!MapSlot::stages_read(reads_[i]) && !MapSlot::may_repeat(reads_[i]));
    }
    return direct;
  }

  /// Room for the widest lane, and a line more, so that the buffers do not share cache sets.
  static int64_t buffer_bytes(int64_t area) { return (divide_up(area * 8, 64) + 1) * 64; }

  /// Scratch holds the stager's spare buffer and then those of the slots.
  void place_slots(Binder& binder, bool direct) {
    const int64_t bytes = direct ? 0 : buffer_bytes(tiling_.rows() * tiling_.columns());
    int64_t end = bytes;
    stages_ = false;
    for (int i = 0; i <= output_; ++i) {
      MapSlot& slot = slots_[i];
      slot = stays_in_bytes(i)   ? MapSlot::for_bytes(i == output_ ? y_ : reads_[i])
             : i == output_      ? MapSlot::for_write(y_, tiling_)
             : i < reads_.size() ? MapSlot::for_read(reads_[i], tiling_)
                                 : MapSlot::temporary(tiling_);
      if (slot.access == Access::kInPlace) continue;
      stages_ = stages_ || slot.access != Access::kTemporary;
      slot.buffer = end;
      end += bytes;
    }
    binder.need_scratch(end);
  }

  /// Staging casts to and from lanes, so a last Cast need only reach y's lane.
  Instruction shortened(const Instruction& last) const {
    // A wider number must be tested whole, and rounded once.
    const bool is_exact = lane_of(last.type()) == lane_of(y_.type) ||
                          (is_integer(y_.type) && y_.type != ElementType::Bool);
    if (last.op() != MapOp::Cast || !is_exact) return last;
    return {MapOp::Cast, last.type(), lane_of(y_.type), output_, last.x(), 0, 0, 0, 0};
  }

  /// Has the staging do all of a last Cast that stays in its lane, if it can.
  void stage_in_place_of(const Instruction& last) {
    const MapSlot& source = slots_[last.x()];
    if (last.op() != MapOp::Cast || lane_of(last.type()) != lane_of(y_.type) ||
        tiling_.rows() != 1 || source.step != 1)
      return;
    if (slots_[output_].access == Access::kStaged) stored_slot_ = last.x();
    loads_into_y_ = stored_slot_ == output_ && code_.size() == 1 &&
                    source.access == Access::kStaged && reads_.size() == 1;
  }

  void compile(const nnp_kernels& kernels) {
    calls_.clear();
    stored_slot_ = output_;
    loads_into_y_ = false;
    for (Instruction instruction : code_) {
      if (instruction.result() == output_ && !in_bytes_) {
        instruction = shortened(instruction);
        stage_in_place_of(instruction);
        if (stored_slot_ != output_ || loads_into_y_) break;
      }
      MapCall& call = calls_.emplace_back(kernels, instruction, in_bytes_);
      call.checks_divisor = map_.checks_divisors() && divides_integers(instruction);
      const auto view = [&](int index) {
        call.flat = call.flat && slots_[index].is_flat(tiling_);
        return nnp_map_operand{nullptr, slots_[index].row_stride, slots_[index].step};
      };
      call.block.result = view(call.result);
      for (int i = 0; i < 3; ++i) call.block.operand[i] = view(call.operands[i]);
      call.set_size(tiling_.rows(), tiling_.columns(), true);
    }
  }

  double ns_per_tile() const {
    double ns = kNsPerAccess * static_cast<double>(reads_.size() + 1);
    for (const Instruction* instruction : *map_.code()) {
      ns += is_curve(instruction->op()) ? kNsPerCurve : kNsPerArithmetic;
    }
    return (looks_up_ ? kNsPerLookUp : ns) *
           static_cast<double>(tiling_.rows() * tiling_.columns());
  }

  double worst_ns_per_tile() const {
    return ((looks_up_ ? 0 : worst_ns_) + Split::kWorstNsPerByte * size_of(y_.type)) *
           static_cast<double>(tiling_.rows() * tiling_.columns());
  }

  void run_on_bytes(const Frame& frame, int64_t begin, int64_t end) const {
    tiling_.for_each(begin, end, [&](const Tile& tile) {
      for (int64_t row = 0; row < tile.rows; ++row) {
        const auto row_of = [&](const Tensor& x) {
          return reinterpret_cast<uint8_t*>(tile.in(frame, x, 1)) + row * row_stride(x);
        };
        if (looks_up_) {
          frame.kernels->map->look_up(table_.data(), row_of(reads_[0]), row_of(y_), tile.columns);
          continue;
        }
        nnp_byte_sum sum = *byte_sum_;
        for (const int i : {0, 1}) sum.terms[i] = row_of(reads_[i]);
        sum.y = row_of(y_);
        frame.kernels->integer->add(&sum, tile.columns);
      }
    });
  }

  /// The short way for tiny tensors, where the bookkeeping of tiles would be most of the work.
  /// It and the two below return whether all divisors passed.
  bool run_whole(const Frame& frame) {
    MapPointers pointers;
    int i = 0;
    for (const Tensor& x : reads_) pointers[i++] = frame.at(x.address);
    for (; i < output_; ++i) pointers[i] = frame.scratch(0) + slots_[i].buffer;
    pointers[output_] = frame.at(y_.address);
    bool valid = true;
    for (MapCall& call : calls_) valid = valid && call.run(pointers);
    return valid;
  }

  bool run_tasks(const Frame& frame) const {
    std::atomic<bool> valid = true;
    frame.parallel_for(split_.tasks, [&](int64_t task, int thread) {
      if (!run_tiles(frame, split_.begin(task), split_.end(task), frame.scratch(thread))) {
        valid = false;
      }
    });
    return valid;
  }

  bool run_tiles(const Frame& frame, int64_t begin, int64_t end, std::byte* scratch) const {
    const MapStager stager{*frame.kernels, tiling_, scratch};
    MapPointers pointers;
    MapPointers staged_from;
    for (int i = 0; i <= output_; ++i) {
      pointers[i] = scratch + slots_[i].buffer;
      staged_from[i] = nullptr;
    }
    bool valid = true;
    tiling_.for_each(begin, end, [&](const Tile& tile) {
      const MapSlot& output = slots_[output_];
      std::byte* to = tile.in(frame, y_, output.size);
      if (output.access == Access::kInPlace) pointers[loads_into_y_ ? 0 : output_] = to;
      int i = 0;
      for (const Tensor& x : reads_) {
        const MapSlot& slot = slots_[i];
        std::byte* from = tile.in(frame, x, slot.size);
        if (slot.access == Access::kInPlace) {
          pointers[i] = from;
        } else if (slot.access == Access::kStaged || from != staged_from[i]) {
          stager.load(slot, x, tile, from, pointers[i]);
          staged_from[i] = from;
        }
        ++i;
      }
      for (MapCall call : calls_) {
        call.set_size(tile.rows, tile.columns, tile.columns == tiling_.columns());
        valid = valid && call.run(pointers);
      }
      if (valid && output.access == Access::kStaged)
        stager.store(y_, tile, pointers[stored_slot_], to);
    });
    return valid;
  }

  const schema::Map& map_;
  /// y counts as one more slot.
  const uint8_t output_;
  /// Of one element.
  double worst_ns_ = 0;
  /// Whether uint32 is computed on as int32.
  bool is_signless_ = false;
  /// Whether any tensor goes through a buffer.
  bool stages_ = false;
  /// Whether bytes are computed on as they are.
  bool in_bytes_ = false;
  /// Where a last Cast is left out: the slot that is staged into y, or that y is the read's buffer.
  uint8_t stored_slot_ = 0;
  bool loads_into_y_ = false;
  /// Whether y comes from `table_`, and no call is made.
  bool looks_up_ = false;
  bool has_table_ = false;
  ByteTable table_{};
  /// If it has a value, one kernel does all.
  std::optional<nnp_byte_sum> byte_sum_;
  /// What is run, whose last result is y's slot.
  std::vector<Instruction> code_;
  std::vector<MapCall> calls_;
  std::vector<MapSlot> slots_;
  std::vector<Tensor> reads_;
  Tensor y_;
  Tiling tiling_;
  Split split_;
};

void check_enums(const schema::Map& operation, const Vocabulary& vocabulary) {
  // Many steps can share one list, so this stops at the length past which the step is refused.
  for (uint32_t i = 0; i < std::min<uint32_t>(operation.code()->size(), kMaxMapInstructions); ++i) {
    const schema::MapInstruction& instruction = *operation.code()->Get(i);
    vocabulary.check(instruction.op());
    vocabulary.check(instruction.type());
    vocabulary.check(instruction.result_type());
  }
}

}  // namespace

template <>
Contract<schema::Map> contract() {
  return {construct<MapStep>, check_enums, bounded_by_memory};
}

}  // namespace nnplay::player
