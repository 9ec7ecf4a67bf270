// A ring of buffers between a block's loading team and its working warps. Each side keeps its own Ring.
#pragma once

#include "tilegen/native/copies.cuh"
#include "tilegen/native/product.cuh"

namespace tilegen::native {

// What the loader tells the workers about a buffer's contents.
constexpr int kNoteBytes = 32;

// The signals and the note of each stage.
constexpr int kStageHeadBytes = 64;

// A buffer is requested, has landed, is settled if it did not land ready for use, and is released.
struct Stage {
  Shared head, buffer;
  int parity;

  TILEGEN_DEVICE Shared landed() const { return head + kNoteBytes; }
  TILEGEN_DEVICE Shared settled() const { return landed() + kSignalBytes; }
  TILEGEN_DEVICE Shared released() const { return settled() + kSignalBytes; }

  template <class Note>
  TILEGEN_DEVICE void write(const Note& note) const {
    Bits<16> bits[kNoteBytes / 16];
    static_assert(sizeof note == sizeof bits);
    memcpy(bits, &note, sizeof bits);
    store_shared(head, bits[0]);
    store_shared(head + 16, bits[1]);
  }

  template <class Note>
  TILEGEN_DEVICE Note read() const {
    const Bits<16> bits[] = {load_shared<16>(head), load_shared<16>(head + 16)};
    Note note;
    memcpy(&note, bits, sizeof bits);
    return note;
  }

  // Each working warp calls both.
  TILEGEN_DEVICE void acquire(bool settles) const { await_signal(settles ? settled() : landed(), parity); }
  TILEGEN_DEVICE void release() const { arrive(released()); }
};

class Ring {
 public:
  // How many threads end a phase of each signal. One lane for each warp would be no faster, and racecheck would
  // not see that it speaks for the others.
  struct Arrivals {
    int landed, settled, released;
  };

  // The whole block calls either.
  TILEGEN_DEVICE Ring(Shared heads, Shared buffers, int buffer_bytes, int stages, int working_warps)
      : Ring(heads, buffers, buffer_bytes, stages, {kTeamThreads, 32 * working_warps, 32 * working_warps}) {}

  TILEGEN_DEVICE Ring(Shared heads, Shared buffers, int buffer_bytes, int stages, Arrivals arrivals)
      : heads_(heads), buffers_(buffers), buffer_bytes_(buffer_bytes), stages_(stages) {
    if (const int index = warp_index(); index < stages && lane_index() == 0) {
      const Stage stage = {heads + index * kStageHeadBytes};
      create_signal(stage.landed(), arrivals.landed);
      create_signal(stage.settled(), arrivals.settled);
      create_signal(stage.released(), arrivals.released);
    }
    sync_block();
  }

  TILEGEN_DEVICE Stage next() {
    const Stage stage = peek();
    if (++index_ == stages_) index_ = 0, parity_ ^= 1;
    return stage;
  }

  // The loading team's whole task: `request(stage, item)` for each item of `items`, which is not empty.
  template <class Items, class Request>
  TILEGEN_DEVICE void load(Items& items, Request request) {
#pragma unroll 1
    do {
      const Stage stage = next();
      const auto item = items.next();
      await_signal(stage.released(), stage.parity ^ 1);
      request(stage, item);
      arrive(stage.landed());
    } while (!items.done());
  }

  // A working warp's whole task: `use(buffer, note)` for each stage, up to the one whose note `is_last`. If the data
  // `settles`, the warp first does its share of that. It does the next stage's too if that has landed, so that the
  // others need not wait for it then.
  template <class Note, class Settle, class Use>
  TILEGEN_DEVICE void work(bool settles, Settle settle, Use use) {
    Ring ahead = *this;
    int more_to_settle = settles;
#pragma unroll 1
    for (int settled = 0;; --settled) {
#pragma unroll 1
      for (; more_to_settle && settled < 2; ++settled) {
        const Stage stage = ahead.peek();
        if (settled > 0 && !uniform(has_ended(stage.landed(), stage.parity))) break;
        ahead.next().acquire(false);
        const Note note = stage.read<Note>();
        more_to_settle = !uniform(note.is_last);
        settle(stage.buffer, note);
        arrive(stage.settled());
      }
      const Stage stage = next();
      stage.acquire(settles);
      const Note note = stage.read<Note>();
      const bool is_last = uniform(note.is_last);
      use(stage.buffer, note);
      stage.release();
      if (is_last) return;
    }
  }

 private:
  TILEGEN_DEVICE Stage peek() const {
    return {heads_ + index_ * kStageHeadBytes, buffers_ + index_ * buffer_bytes_, parity_};
  }

  Shared heads_, buffers_;
  int buffer_bytes_, stages_;
  int index_ = 0, parity_ = 0;
};

}  // namespace tilegen::native
