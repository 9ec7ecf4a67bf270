// Whether a kernel takes a valid problem. The generator has the same rules in select/takes.rs: change both.
#pragma once

#include <algorithm>
#include <cinttypes>
#include <cstdint>

#include "tilegen/registry/entry.h"
#include "tilegen/registry/tensors.h"
#include "tilegen/registry/verdict.h"

namespace tilegen::registry {
namespace {

// A GPU, or an architecture that stands for one.
struct Target {
  int32_t architecture;
  int32_t multiprocessors;
  int32_t shared_memory;  // the most that a block can have
};

inline bool takes_format(Verdict& verdict, const Takes& takes, const tilegen_problem& problem, Role role) {
  const TensorRule& rule = takes.tensors[role];
  const tilegen_tensor& tensor = tensor_of(problem, role);
  const bool either = rule.layout == kEitherLayout;
  return verdict.require(tensor.element == rule.element, TILEGEN_REFUSED, "the %s is %s, and the kernel's is %s",
                         kTensorNames[role], kTypes[tensor.element].name, kTypes[rule.element].name) &&
         verdict.require(either ? tensor.layout <= TILEGEN_CHANNELS_FIRST : tensor.layout == rule.layout,
                         TILEGEN_REFUSED, "the %s is %s, and the kernel's is %s", kTensorNames[role],
                         kLayoutNames[tensor.layout],
                         either ? "channels_last or channels_first" : kLayoutNames[rule.layout]);
}

inline bool takes_triple(Verdict& verdict, const char* name, const int32_t (&built)[3], const int32_t (&given)[3]) {
  const bool same = built[0] == given[0] && built[1] == given[1] && built[2] == given[2];
  return verdict.require(built[0] == 0 || same, TILEGEN_REFUSED,
                         "the %s is %dx%dx%d, and the kernel is built for %dx%dx%d", name, given[0], given[1], given[2],
                         built[0], built[1], built[2]);
}

inline bool takes_groups(Verdict& verdict, const Entry& entry, const tilegen_problem& problem) {
  const int32_t group_k = problem.k / problem.groups, tile_n = entry.tile[1], group_c = problem.c / problem.groups;
  if (const auto [c, k] = entry.takes->group_channels; c != 0) {
    return verdict.require(group_c == c && group_k == k, TILEGEN_REFUSED,
                           "a group has %d input and %d output channels, and the kernel is built for %d and %d",
                           group_c, group_k, c, k);
  }
  switch (entry.takes->grouping) {
    case Grouping::none:
      return verdict.require(problem.groups == 1, TILEGEN_REFUSED, "there are %d groups, and the kernel takes 1",
                             problem.groups);
    case Grouping::single_group:
      return verdict.require(group_k % tile_n == 0, TILEGEN_REFUSED,
                             "a group has %d output channels, and the kernel needs a multiple of %d", group_k, tile_n);
    case Grouping::multiple_group:
      return verdict.require(tile_n % group_k == 0, TILEGEN_REFUSED,
                             "a group has %d output channels, and the kernel needs a divisor of %d", group_k, tile_n);
    case Grouping::depthwise:
      return verdict.require(problem.groups == problem.c && problem.groups == problem.k, TILEGEN_REFUSED,
                             "the kernel is depthwise, so groups (%d), c (%d) and k (%d) must be equal", problem.groups,
                             problem.c, problem.k);
    default:
      return true;
  }
}

inline bool takes_epilogue(Verdict& verdict, const Takes& takes, const tilegen_problem& problem) {
  const auto per_channel = [&](const char* name, int32_t type) {
    return verdict.require(type <= TILEGEN_BF16 || type == TILEGEN_F32, TILEGEN_REFUSED,
                           "the %s is %s, and must be f16, bf16 or f32; only the bias of s32 sums may be s32", name,
                           kTypes[type].name);
  };
  const bool is_quantised =
      problem.bias == TILEGEN_S32 && problem.accumulator == TILEGEN_S32 && problem.conv_kind != TILEGEN_WGRAD;
  const bool linear =
      problem.bias == TILEGEN_NO_TYPE && problem.scale == TILEGEN_NO_TYPE && problem.activation == TILEGEN_NONE;
  return verdict.require(linear || takes.full_epilogue, TILEGEN_REFUSED,
                         "the kernel has alpha and beta, but no bias, scale or activation") &&
         (is_quantised || per_channel("bias", problem.bias)) && per_channel("scale", problem.scale);
}

// `pointer` may be null, if it is not known yet.
inline bool takes_memory(Verdict& verdict, const Takes& takes, const tilegen_problem& problem, Role role,
                         const void* pointer) {
  const TensorRule& rule = takes.tensors[role];
  const Extent extent = extent_of(problem, role);
  const char* name = kTensorNames[role];
  const int32_t channels = role == kOutput ? problem.k : problem.c;
  const int32_t block = rule.layout == TILEGEN_INTERLEAVED64 ? 64 : rule.layout == TILEGEN_INTERLEAVED32 ? 32 : 0;
  const int32_t multiple = block ? block : rule.alignment;
  const bool packed = extent.pitch == extent.row_length;
  return verdict.require(channels % multiple == 0, TILEGEN_REFUSED,
                         "the %s has %d channels, and the kernel needs a multiple of %d", name, channels, multiple) &&
         verdict.require(packed || rule.pitched, TILEGEN_REFUSED,
                         "the %s's rows have a pitch, and the kernel needs them packed", name) &&
         verdict.require(packed || tensor_of(problem, role).row_pitch % rule.alignment == 0, TILEGEN_REFUSED,
                         "the %s's row pitch is %.0f, and the kernel needs a multiple of %d", name, extent.pitch,
                         rule.alignment) &&
         verdict.require(takes.max_tensor_bytes == 0 || extent.bytes < takes.max_tensor_bytes, TILEGEN_REFUSED,
                         "the %s has %.0f bytes, and the kernel needs fewer than %" PRIu64, name, extent.bytes,
                         takes.max_tensor_bytes) &&
         verdict.require(is_aligned(pointer, rule.element, rule.alignment), TILEGEN_REFUSED,
                         "the %s's address is not aligned to %d elements", name, rule.alignment);
}

// Native kernels index within a filter, and within a pixel's channels, in 32 bits.
inline bool takes_sizes(Verdict& verdict, const Entry& entry, const tilegen_problem& problem) {
  const double channels = std::max(problem.c, problem.k),
               summed = problem.conv_kind == TILEGEN_DGRAD ? problem.k : problem.c;
  const double terms = summed * problem.filter_size[0] * problem.filter_size[1] * problem.filter_size[2];
  return verdict.require(
      entry.description.backend != TILEGEN_NATIVE || (terms < 0x1p31 && channels < 0x1p29), TILEGEN_REFUSED,
      "a window has %.0f elements and a pixel up to %.0f, and the kernel needs fewer than 2^31 and 2^29", terms,
      channels);
}

inline bool runs_on(Verdict& verdict, const Entry& entry, const Target& target) {
  const ArchitectureRange* range = entry.architectures;
  while (range->least && (target.architecture < range->least || target.architecture > range->greatest)) ++range;
  return verdict.require(range->least, TILEGEN_WRONG_GPU,
                         "the kernel is not compiled for this GPU; build with --architectures %d",
                         target.architecture) &&
         verdict.require(entry.launch.shared_memory <= target.shared_memory, TILEGEN_WRONG_GPU,
                         "the kernel needs %d bytes of shared memory, and this GPU has %d", entry.launch.shared_memory,
                         target.shared_memory);
}

// `arguments` may be null, which stands for aligned pointers.
inline bool takes_problem(Verdict& verdict, const Entry& entry, const tilegen_problem& problem,
                          const tilegen_arguments* arguments) {
  const Takes& takes = *entry.takes;
  const auto memory = [&](int operand, const void* pointer) {
    return takes_memory(verdict, takes, problem, kOperands[problem.conv_kind][operand], pointer);
  };
  const auto own_check = [&] {
    const char* refusal = entry.host && problem.n > 0 ? entry.host->refusal(problem) : nullptr;
    return verdict.require(!refusal, TILEGEN_REFUSED, "%s", refusal ? refusal : "");
  };
  return verdict.require(problem.conv_kind == entry.description.conv_kind, TILEGEN_REFUSED,
                         "the problem is %s, and the kernel is %s", kConvKindNames[problem.conv_kind],
                         kConvKindNames[entry.description.conv_kind]) &&
         takes_format(verdict, takes, problem, kInput) && takes_format(verdict, takes, problem, kFilter) &&
         takes_format(verdict, takes, problem, kOutput) &&
         verdict.require(problem.accumulator == takes.accumulator, TILEGEN_REFUSED,
                         "the accumulator is %s, and the kernel's is %s", kTypes[problem.accumulator].name,
                         kTypes[takes.accumulator].name) &&
         verdict.require(takes.max_rank == 3 || !has_depth(problem), TILEGEN_REFUSED,
                         "the problem has depth, and the kernel is two-dimensional") &&
         verdict.require(takes.channels == 0 || problem.c == takes.channels, TILEGEN_REFUSED,
                         "there are %d input channels, and the kernel is built for %d", problem.c, takes.channels) &&
         verdict.require(takes.output_channels == 0 || problem.k == takes.output_channels, TILEGEN_REFUSED,
                         "there are %d output channels, and the kernel is built for %d", problem.k,
                         takes.output_channels) &&
         takes_triple(verdict, "filter", takes.filter_size, problem.filter_size) &&
         takes_triple(verdict, "stride", takes.stride, problem.stride) &&
         takes_triple(verdict, "dilation", takes.dilation, problem.dilation) && takes_groups(verdict, entry, problem) &&
         takes_epilogue(verdict, takes, problem) && takes_sizes(verdict, entry, problem) &&
         memory(0, arguments ? arguments->a : nullptr) && memory(1, arguments ? arguments->b : nullptr) &&
         memory(2, arguments ? arguments->result : nullptr) && own_check();
}

}  // namespace
}  // namespace tilegen::registry
