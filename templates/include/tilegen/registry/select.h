// Picks a kernel for a valid problem.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "tilegen/registry/cost.h"
#include "tilegen/registry/entry.h"
#include "tilegen/registry/takes.h"

namespace tilegen::registry {
namespace {

// All that a selection depends on.
struct Question {
  const tilegen_problem& problem;
  const tilegen_arguments* arguments;
  Target target;

  bool taken_by(Verdict& verdict, const Entry& entry) const {
    return takes_problem(verdict, entry, problem, arguments) && runs_on(verdict, entry, target);
  }
};

// Compares all but the padding after the last field. The binding names every field, so a new one stops the build here.
inline bool same_problem(const tilegen_problem& a, const tilegen_problem& b) {
  [[maybe_unused]] const auto& [conv_kind, n, c, k, groups, input_size, filter_size, stride, dilation, pad_begin,
                                pad_end, accumulator, input, filter, output, bias, scale, last] = a;
  return memcmp(&a, &b, reinterpret_cast<const char*>(&last + 1) - reinterpret_cast<const char*>(&a)) == 0;
}

// What the table of choices is sorted by.
inline std::array<int32_t, 5> order(const tilegen_problem& problem) {
  return {problem.n, problem.c, problem.k, problem.input_size[1], problem.input_size[2]};
}

// The winner on this very model of GPU, or else the last choice for its architecture; -1 if there is none.
inline int32_t chosen_kernel(const Tables& tables, const Question& question) {
  int32_t found = -1;
  const auto place = order(question.problem);
  const Choice* end = tables.choices + tables.choice_count;
  const auto is_before = [&](const Choice& choice) { return order(choice.problem) < place; };
  for (auto choice = std::partition_point(tables.choices, end, is_before);
       choice != end && order(choice->problem) == place; ++choice) {
    Verdict silent;
    if (choice->architecture == question.target.architecture && same_problem(choice->problem, question.problem) &&
        question.taken_by(silent, tables.entries[choice->kernel])) {
      if (choice->multiprocessors == question.target.multiprocessors) return choice->kernel;
      found = choice->kernel;
    }
  }
  return found;
}

// The cheapest kernel that takes the problem and ranks below `previous`, if that is given; or else null.
inline const Entry* next_cheapest(const Tables& tables, const Question& question, const Entry* previous) {
  const auto rank = [&](const Entry* entry) {
    return std::pair(cost(*entry, question.problem, question.target), entry);
  };
  std::pair<Cost, const Entry*> best{}, floor{};
  if (previous) floor = rank(previous);
  for (const Entry* entry = tables.entries; entry != tables.entries + tables.entry_count; ++entry) {
    Verdict silent;
    if (entry->description.backend == TILEGEN_REFERENCE || !question.taken_by(silent, *entry)) continue;
    const auto own = rank(entry);
    if ((!previous || floor < own) && (!best.second || own < best)) best = own;
  }
  return best.second;
}

// Fails with the reason of the kernel that came nearest to taking the problem.
inline bool refuse_all(Verdict& verdict, const Tables& tables, const Question& question) {
  const Entry* nearest = nullptr;
  int most_passed = -1;
  for (const Entry* entry = tables.entries; entry != tables.entries + tables.entry_count; ++entry) {
    Verdict silent;
    if (entry->description.backend == TILEGEN_REFERENCE) continue;
    if (!question.taken_by(silent, *entry) && silent.passed > most_passed) nearest = entry, most_passed = silent.passed;
  }
  if (!nearest) return verdict.require(false, TILEGEN_REFUSED, "the library has no kernel that `select` may pick");
  char reason[kReasonBytes];
  Verdict refusal{reason};
  question.taken_by(refusal, *nearest);
  return verdict.require(false, refusal.status, "no kernel takes the problem; for the nearest, %s, %s",
                         nearest->description.name, reason);
}

// Each thread remembers its last few answers, so that a call costs the same in a library of thousands of kernels.
inline bool select_kernel(Verdict& verdict, const Tables& tables, const Question& question, int32_t& kernel) {
  struct Answer {
    tilegen_problem problem;
    Target target;
    uint32_t alignments;
    int32_t kernel;
  };
  constexpr unsigned kRemembered = 16;
  thread_local struct {
    Answer answers[kRemembered];
    unsigned count;
  } recent;

  // The lowest set bit of each address, if it is below 256.
  uint32_t alignments = 0;
  if (const tilegen_arguments* given = question.arguments) {
    for (const void* pointer : {given->a, given->b, static_cast<const void*>(given->result)}) {
      const uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
      alignments = alignments << 8 | (address & -address & 0xff);
    }
  }
  for (const Answer& answer : recent.answers) {
    if (answer.alignments == alignments && memcmp(&answer.target, &question.target, sizeof(Target)) == 0 &&
        same_problem(answer.problem, question.problem)) {
      kernel = answer.kernel;
      return true;
    }
  }
  kernel = chosen_kernel(tables, question);
  if (kernel < 0) {
    const Entry* cheapest = next_cheapest(tables, question, nullptr);
    if (!cheapest) return refuse_all(verdict, tables, question);
    kernel = static_cast<int32_t>(cheapest - tables.entries);
  }
  recent.answers[recent.count++ % kRemembered] = {question.problem, question.target, alignments, kernel};
  return true;
}

}  // namespace
}  // namespace tilegen::registry
