// Brings the rows of each step into shared memory some steps early, from one segment on into the next. The threads of
// a strip share its copies, and each then reads its own channels.
#pragma once

#include "tilegen/native/rolling/strip.cuh"
#include "tilegen/native/rolling/walk.cuh"

namespace tilegen::native::strips {

// A thread's channels of one row of its strip.
template <tilegen_type Type, int Channels, int Columns>
struct Row {
  static constexpr int kPerWord = 4 / bytes_of(Type), kVector = lowest_bit(Channels | 16 / bytes_of(Type));
  Bits<kVector * bytes_of(Type)> vectors[Columns][Channels / kVector];

  TILEGEN_DEVICE uint32_t word_with(int column, int channel) const {
    return vectors[column][channel / kVector].word[channel % kVector / kPerWord];
  }

  TILEGEN_DEVICE float operator()(int column, int channel) const {
    return operand<Type>(word_with(column, channel), channel % kVector % kPerWord);
  }

  // A word of an MMA's operand: an element, and if the type has 16 bits the next channel's or that of a second column.
  TILEGEN_DEVICE uint32_t word(int column, int channel, int second_column) const {
    const uint32_t first = word_with(column, channel);
    if constexpr (Type == TILEGEN_TF32) return round_to_tf32(first);
    return second_column == column ? first
                                   : prmt(first, word_with(second_column, channel), channel % 2 ? 0x7632 : 0x5410);
  }
};

// A row of all the block's strips in shared memory: by column, then by strip, and then the chunk's `Channels`.
// A warp on tensor cores reads `BundleChannels` of these from several strips, which then share no bank.
template <class Spec, class Engine, tilegen_type Type, int AllChannels, int Channels, int BundleChannels, int Columns>
struct Line {
  using Map = ThreadMap<Spec, Engine>;
  static constexpr int kElement = bytes_of(Type),
                       kBundleBytes = Engine::kBundleThreads == 1 ? 0 : BundleChannels * kElement;
  static constexpr int kStripBytes =
      kBundleBytes ? round_up(Channels * kElement, kBundleBytes) | kBundleBytes : Channels * kElement;
  static constexpr int kColumnBytes = Map::kStrips * kStripBytes, kBytes = round_up(Columns * kColumnBytes, 16);
  static constexpr int kPiece = lowest_bit(Channels | Spec::kAlignment | 16 / kElement), kPieces = Channels / kPiece;

  // The pieces that a thread copies.
  static constexpr int kCount = ceil_div(Columns * kPieces, Map::kStripThreads);

  static TILEGEN_DEVICE Place at(int i) {
    uint32_t column = Map::rank() + i * Map::kStripThreads % kPieces;
    const int piece = split_off(column, kPieces);
    return {int(column) + i * Map::kStripThreads / kPieces, piece * kPiece};
  }

  using Source = Strip<Spec, Type, AllChannels, Line>;

  static TILEGEN_DEVICE Shared offset(Place place) { return place.column * kColumnBytes + place.channel * kElement; }

  // In the thread's own strip.
  static TILEGEN_DEVICE Shared own(Place place) { return opaque(Map::strip() * kStripBytes + offset(place)); }

  // Starts to copy a strip's row, or zeros if it is not `wanted`, and moves on to the next.
  static TILEGEN_DEVICE void request(Shared first, const Volume& volume, Source& strip, bool wanted) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const bool is_whole = (i + 1) * Map::kStripThreads <= Columns * kPieces;
      const Destination from = strip.at(volume, i, wanted);
      if (Map::is_taken() && (is_whole || at(i).column < Columns))
        cp_async<kPiece * kElement>(first + offset(at(i) - at(0)), from.at, from.exists);
    }
    strip.next_row(volume);
  }

  // `mine` is where the thread's channels start in the line. It gets zeros unless it `has` any.
  template <int Count>
  static TILEGEN_DEVICE Row<Type, Count, Columns> read(Shared mine, bool has) {
    Row<Type, Count, Columns> row = {};
    constexpr int kVector = decltype(row)::kVector, kVectors = Count / kVector;
#pragma unroll
    for (int i = 0; has && i < Columns * kVectors; ++i) {
      row.vectors[i / kVectors][i % kVectors] =
          load_shared<kVector * kElement>(mine + i / kVectors * kColumnBytes + i % kVectors * kVector * kElement);
    }
    return row;
  }
};

template <class Spec, class Engine>
class Pipeline {
  using P = Plan<Spec>;
  using Map = ThreadMap<Spec, Engine>;
  using Layer = GroupedLayer<Spec>;
  static constexpr bool kHasDy = Spec::kConvKind == TILEGEN_WGRAD;
  static constexpr int kChannelLanes = Engine::kBundleThreads / Engine::kBundleStrips;
  using Sources = Line<Spec, Engine, Layer::kSource, Layer::kAllSources, Map::kSources,
                       kChannelLanes * Engine::kLaneSources, P::kSourceColumns>;
  using Dy = Line<Spec, Engine, Layer::kTarget, Layer::kAllTargets, Map::kTargets, kChannelLanes * Engine::kLaneTargets,
                  P::kTargetColumns>;
  static constexpr int kDyAt = P::kDepths * P::kSourceRows * Sources::kBytes,
                       kStageBytes = kDyAt + (kHasDy ? Dy::kBytes : 0);

 public:
  static constexpr int kBytes = Spec::kStages * kStageBytes;

  // What one step reads.
  struct Stage {
    Shared sources, gradients;

    TILEGEN_DEVICE auto source(int line) const {
      // A lane past the end of its bundle would read the next one's channels.
      constexpr bool kIsFull = kChannelLanes * Engine::kLaneSources == Engine::Bundles::kSources;
      const bool has = kIsFull || Engine::channel_lane() * Engine::kLaneSources < Engine::Bundles::kSources;
      return Sources::template read<Engine::kLaneSources>(sources + line * Sources::kBytes, has);
    }

    TILEGEN_DEVICE auto dy() const {
      constexpr int kGroup = Engine::Bundles::kGroupTargets, kSpanned = kChannelLanes * Engine::kLaneTargets;
      constexpr bool kIsFull = Engine::Bundles::kTargets == kSpanned && (kGroup < kSpanned || kGroup % kSpanned == 0);
      const bool has = kIsFull || Engine::channel_lane() * Engine::kLaneTargets < Map::bundle(1 << 20, 0).targets.count;
      return Dy::template read<Engine::kLaneTargets>(gradients, has);
    }
  };

  // The whole block calls this and `next`. The pipeline lies at the start of shared memory.
  TILEGEN_DEVICE Pipeline(const Layer& layer, const Walk<Spec, Engine>& walk, int chunk, int share)
      : layer_(layer), walk_(walk), chunk_(Map::chunk(layer.problem.groups, chunk)), item_(share) {
    const Bundle bundle = Map::bundle(layer.problem.groups, chunk);
    mine_ = {
        Sources::own({0, bundle.sources.first - chunk_.sources.first + Engine::channel_lane() * Engine::kLaneSources}),
        kDyAt +
            Dy::own({0, bundle.targets.first - chunk_.targets.first + Engine::channel_lane() * Engine::kLaneTargets})};
    copied_ = {Sources::own(Sources::at(0)), kDyAt + Dy::own(Dy::at(0))};
    sync_block();
#pragma unroll 1
    for (; stage_ < kBytes - kStageBytes; stage_ += kStageBytes) request();
  }

  // Refills the last step's stage, and gives this one's.
  TILEGEN_DEVICE Stage next() {
    cp_async_wait_group<Spec::kStages - 2>();
    sync_block();
    request();
    stage_ = stage_ + kStageBytes == kBytes ? 0 : stage_ + kStageBytes;
    return {stage_ + mine_.sources, stage_ + mine_.gradients};
  }

 private:
  TILEGEN_DEVICE void request() {
    if (step_ == steps_ && item_ < walk_.items()) start(walk_.segment(item_));
    if (step_ < steps_) {
      const bool wanted = !kHasDy || step_ >= 0;
#pragma unroll
      for (int line = 0; line < P::kDepths * P::kSourceRows; ++line) {
        Sources::request(stage_ + copied_.sources + line * Sources::kBytes, layer_.source(),
                         sources_[line / P::kSourceRows], wanted);
      }
      if constexpr (kHasDy) Dy::request(stage_ + copied_.gradients, layer_.target(), dy_, true);
      ++step_;
    }
    cp_async_commit_group();
  }

  TILEGEN_DEVICE void start(const Segment& segment) {
    constexpr Geometry g = Spec::geometry();
#pragma unroll
    for (int t = 0; t < P::kDepths; ++t) {
      const int z = Spec::kRank == 2
                        ? 0
                        : source_along<Layer::kTransposed>(segment.target.d, t, g.stride.d, g.dilation.d, layer_.pad.d);
      sources_[t] = {layer_.source(),
                     layer_.source_data(),
                     {segment.n, chunk_.sources.first, {z, segment.source_y, segment.source_x}},
                     segment.exists ? chunk_.sources.count : 0};
    }
    if constexpr (kHasDy) {
      dy_ = {layer_.target(),
             layer_.target_data(),
             {segment.n, chunk_.targets.first, segment.target},
             segment.exists ? chunk_.targets.count : 0};
    }
    item_ += walk_.shares().count();
    step_ = -segment.warm_up, steps_ = segment.steps - segment.warm_up;
    griddepcontrol_wait();
  }

  const Layer& layer_;
  const Walk<Spec, Engine>& walk_;
  Bundle chunk_;
  Stage mine_, copied_;  // where in a stage the thread reads, and where its first copies go
  uint64_t item_;        // the next to start
  int step_ = 0, steps_ = 0;
  Shared stage_ = 0;  // the next to fill
  typename Sources::Source sources_[P::kDepths];
  typename Dy::Source dy_;
};

}  // namespace tilegen::native::strips
