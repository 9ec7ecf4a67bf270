// A pipeline of buffers between a block's producer and its consumer warps. Each side keeps its own Pipeline.
#pragma once

#include "tilegen/native/load/copies.cuh"
#include "tilegen/native/mma/mma.cuh"

namespace tilegen::native {

// What the producer tells the consumers about a buffer's contents.
constexpr int kNoteBytes = 32;

// The mbarriers and the note of each stage.
constexpr int kStageHeadBytes = 64;

// A buffer is requested, has landed, is settled if it did not land ready for use, and is released.
struct Stage {
  Shared head, buffer;
  int parity;

  TILEGEN_DEVICE Shared full() const { return head + kNoteBytes; }
  TILEGEN_DEVICE Shared settled() const { return full() + kMbarrierBytes; }
  TILEGEN_DEVICE Shared empty() const { return settled() + kMbarrierBytes; }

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

  // Each consumer warp calls both.
  TILEGEN_DEVICE void acquire(bool settles) const { mbarrier_wait(settles ? settled() : full(), parity); }
  TILEGEN_DEVICE void release() const { mbarrier_arrive(empty()); }
};

class Pipeline {
 public:
  // How many threads end a phase of each mbarrier. One lane for each warp would be no faster, and racecheck would
  // not see that it speaks for the others.
  struct Arrivals {
    int full, settled, empty;
  };

  // The whole block calls either.
  TILEGEN_DEVICE Pipeline(Shared heads, Shared buffers, int buffer_bytes, int stages, int consumer_warps)
      : Pipeline(heads, buffers, buffer_bytes, stages, {kWarpgroupThreads, 32 * consumer_warps, 32 * consumer_warps}) {}

  TILEGEN_DEVICE Pipeline(Shared heads, Shared buffers, int buffer_bytes, int stages, Arrivals arrivals)
      : heads_(heads), buffers_(buffers), buffer_bytes_(buffer_bytes), stages_(stages) {
    if (const int index = warp_index(); index < stages && lane_index() == 0) {
      const Stage stage = {heads + index * kStageHeadBytes};
      mbarrier_init(stage.full(), arrivals.full);
      mbarrier_init(stage.settled(), arrivals.settled);
      mbarrier_init(stage.empty(), arrivals.empty);
    }
    sync_block();
  }

  TILEGEN_DEVICE Stage next() {
    const Stage stage = peek();
    if (++index_ == stages_) index_ = 0, parity_ ^= 1;
    return stage;
  }

  // The producer's whole task: `request(stage, item)` for each item of `items`, which is not empty.
  template <class Items, class Request>
  TILEGEN_DEVICE void produce(Items& items, Request request) {
#pragma unroll 1
    do {
      const Stage stage = next();
      const auto item = items.next();
      mbarrier_wait(stage.empty(), stage.parity ^ 1);
      request(stage, item);
      mbarrier_arrive(stage.full());
    } while (!items.done());
  }

  // A consumer warp's whole task: `use(buffer, note)` for each stage, up to the one whose note `is_last`. If the data
  // `settles`, the warp first does its share of that. It does the next stage's too if that has landed, so that the
  // others need not wait for it then.
  template <class Note, class Settle, class Use>
  TILEGEN_DEVICE void consume(bool settles, Settle settle, Use use) {
    Pipeline ahead = *this;
    int more_to_settle = settles;
#pragma unroll 1
    for (int settled = 0;; --settled) {
#pragma unroll 1
      for (; more_to_settle && settled < 2; ++settled) {
        const Stage stage = ahead.peek();
        if (settled > 0 && !uniform(mbarrier_test_wait(stage.full(), stage.parity))) break;
        ahead.next().acquire(false);
        const Note note = stage.read<Note>();
        more_to_settle = !uniform(note.is_last);
        settle(stage.buffer, note);
        mbarrier_arrive(stage.settled());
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
