#include "ort_api/memory.h"

#include <fmt/format.h>

#include <cstdlib>

struct OrtArenaCfg {};
struct OrtPrepackedWeightsContainer {};

namespace nnplay::ort {
namespace {

void* allocate_aligned(OrtAllocator* /*self*/, size_t size) {
  constexpr size_t kAlignment = 64;
  void* memory = nullptr;
  return posix_memalign(&memory, kAlignment, size) == 0 ? memory : nullptr;
}

/// It has no state, so every allocator that a client creates is this one.
OrtAllocator* own_allocator() {
  static OrtAllocator allocator{.version = ORT_API_VERSION,
                                .Alloc = allocate_aligned,
                                .Free = [](OrtAllocator*, void* memory) { std::free(memory); },
                                .Info = [](const OrtAllocator*) { return cpu_memory(); },
                                .Reserve = allocate_aligned};
  return &allocator;
}

OrtMemoryInfo* new_memory_info(const OrtMemoryInfo& info) {
  if (info.name != cpu_memory()->name) {
    reject(fmt::format(R"(nnplay has no memory "{}"; use "Cpu")", info.name));
  }
  return new OrtMemoryInfo(info);
}

void add_memory_infos(OrtApi& api) {
  using Info = const OrtMemoryInfo*;
  implement(api.CreateMemoryInfo,
            [](const char* name, OrtAllocatorType allocator, int id, OrtMemType type,
               OrtMemoryInfo** out) { *out = new_memory_info({name, allocator, id, type}); });
  implement(api.CreateMemoryInfo_V2,
            [](const char* name, auto /*device*/, auto /*vendor*/, int32_t id, auto /*type*/,
               auto /*alignment*/, OrtAllocatorType allocator,
               OrtMemoryInfo** out) { *out = new_memory_info({name, allocator, id}); });
  implement(api.CreateCpuMemoryInfo,
            [](OrtAllocatorType allocator, OrtMemType type, OrtMemoryInfo** out) {
              *out = new OrtMemoryInfo{.allocator_type = allocator, .type = type};
            });
  implement(api.CompareMemoryInfo, [](Info a, Info b, int* out) { *out = *a == *b ? 0 : -1; });
  implement(api.MemoryInfoGetName, [](Info info, const char** out) { *out = info->name.c_str(); });
  implement(api.MemoryInfoGetId, [](Info info, int* out) { *out = info->id; });
  implement(api.MemoryInfoGetMemType, [](Info info, OrtMemType* out) { *out = info->type; });
  implement(api.MemoryInfoGetType, [](Info info, auto* out) { *out = info->allocator_type; });
  implement(api.MemoryInfoGetDeviceType,
            [](Info, auto* out) { *out = OrtMemoryInfoDeviceType_CPU; });
  implement(api.MemoryInfoGetDeviceMemType, [](Info) { return OrtDeviceMemoryType_DEFAULT; });
  implement(api.MemoryInfoGetVendorId, [](Info) { return 0U; });
  release_by_delete(api.ReleaseMemoryInfo);
}

}  // namespace

const OrtMemoryInfo* cpu_memory() {
  static const auto* const info = new OrtMemoryInfo;
  return info;
}

bool is_own(const OrtAllocator* allocator) { return allocator == own_allocator(); }

void* allocate(OrtAllocator* allocator, size_t size) {
  if (allocator == nullptr) reject("the allocator is null");
  void* memory = allocator->Alloc(allocator, size);
  if (memory == nullptr && size > 0) throw std::bad_alloc();
  return memory;
}

char* allocate_text(OrtAllocator* allocator, std::string_view text) {
  auto* copy = static_cast<char*>(allocate(allocator, text.size() + 1));
  copy[text.copy(copy, text.size())] = '\0';
  return copy;
}

void add_memory(OrtApi& api) {
  add_memory_infos(api);
  implement(api.GetAllocatorWithDefaultOptions, [](OrtAllocator** out) { *out = own_allocator(); });
  const auto give_own = [](auto* /*owner*/, auto* /*info*/, OrtAllocator** out) {
    *out = own_allocator();
  };
  implement(api.CreateAllocator, give_own);
  implement(api.GetSharedAllocator, give_own);
  implement(api.AllocatorAlloc, [](OrtAllocator* allocator, size_t size, void** out) {
    *out = allocate(allocator, size);
  });
  implement(api.AllocatorFree,
            [](OrtAllocator* allocator, void* memory) { allocator->Free(allocator, memory); });
  implement(api.AllocatorGetInfo, [](const OrtAllocator* allocator, const OrtMemoryInfo** out) {
    *out = allocator->Info(allocator);
  });

  // A player plans its own arena, and the weights are packed already.
  implement(api.CreateArenaCfg,
            [](size_t, int, int, int, OrtArenaCfg** out) { *out = new OrtArenaCfg; });
  implement(api.CreateArenaCfgV2,
            [](auto*, auto*, size_t, OrtArenaCfg** out) { *out = new OrtArenaCfg; });
  create_default(api.CreatePrepackedWeightsContainer);
  release_by_delete(api.ReleaseArenaCfg, api.ReleasePrepackedWeightsContainer);
  accept(api.ReleaseAllocator, api.CreateAndRegisterAllocator, api.CreateAndRegisterAllocatorV2,
         api.RegisterAllocator, api.UnregisterAllocator);
}

}  // namespace nnplay::ort
