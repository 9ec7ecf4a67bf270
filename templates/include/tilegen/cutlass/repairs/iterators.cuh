// Iterators of CUTLASS's 2.x convolutions that read what they should, and no more.
#pragma once

#include "cutlass/conv/conv2d_problem_size.h"
#include "cutlass/layout/pitch_linear.h"

namespace tilegen::adapter {

// Tells where in its 16-byte vector an iterator's access is, which CUTLASS keeps private.
template <typename Base>
class CountsAccesses : public Base {
 public:
  using Base::Base;

  CUTLASS_HOST_DEVICE void set_iteration_index(int index) {
    Base::set_iteration_index(index);
    access_ = index % Base::kAccessesPerVector;
  }

  CUTLASS_HOST_DEVICE CountsAccesses& operator++() {
    Base::operator++();
    access_ = (access_ + 1) % Base::kAccessesPerVector;
    return *this;
  }

 protected:
  CUTLASS_HOST_DEVICE int element_in_vector() const { return access_ * Base::AccessType::kElements; }

 private:
  int access_ = 0;
};

// Fixed- and few-channels kernels round the sum up to whole tiles with zeros for the filter, but go on reading the
// input below the window, where an infinity or NaN would spoil the output. This masks those reads.
template <typename Base>
class WindowIterator : public CountsAccesses<Base> {
 public:
  CUTLASS_HOST_DEVICE WindowIterator(const typename Base::Params& params, const cutlass::conv::Conv2dProblemSize& size,
                                     const typename Base::Element* input, int thread, cutlass::MatrixCoord tile)
      : CountsAccesses<Base>(params, size, input, thread, tile),
        terms_left_(size.R * size.S * size.C - tile.column() - Base::ThreadMap::initial_offset(thread).contiguous()) {}

  CUTLASS_HOST_DEVICE bool valid() const { return this->element_in_vector() < terms_left_ && Base::valid(); }

  CUTLASS_HOST_DEVICE void advance() {
    Base::advance();
    terms_left_ -= Base::Shape::kColumn;
  }

 private:
  int terms_left_;  // from the start of this thread's vector
};

// Grouped kernels round a group's channels up in the same way, and read on into the next group's. This masks those
// reads. The walk goes over the filter's taps, then over a group's channels tile by tile, then over groups.
template <typename Base>
class GroupIterator : public CountsAccesses<Base> {
 public:
  CUTLASS_HOST_DEVICE GroupIterator(const typename Base::Params& params, const cutlass::conv::Conv2dProblemSize& size,
                                    const typename Base::Element* input, int thread, cutlass::MatrixCoord tile)
      : CountsAccesses<Base>(params, size, input, thread, tile),
        size_(size),
        own_channel_(Base::ThreadMap::initial_offset(thread).contiguous()),
        group_channels_(size.C / size.groups),
        channels_left_(group_channels_) {}

  // Not const, since the optimized iterator's is not.
  CUTLASS_HOST_DEVICE bool valid() {
    return own_channel_ + this->element_in_vector() < channels_left_ && Base::valid();
  }

  CUTLASS_HOST_DEVICE void advance() {
    Base::advance();
    if (++tap_ < size_.R * size_.S) return;
    tap_ = 0;
    channels_left_ = channels_left_ > Base::Shape::kColumn ? channels_left_ - Base::Shape::kColumn : group_channels_;
  }

 private:
  const cutlass::conv::Conv2dProblemSize& size_;
  int own_channel_;  // where this thread's vector starts in the tile
  int group_channels_;
  int channels_left_;  // in the group, from the start of the tile
  int tap_ = 0;
};

// Strided dgrad with two stages makes one access for each 16-byte vector, even where a smaller alignment needs several.
// This shows it every access as a vector of its own.
template <typename Base>
struct AccessByAccess : Base {
  using Base::Base;

  static constexpr int kAccessesPerVector = 1;

  struct ThreadMap {
    using Vectors = typename Base::ThreadMap::Iterations;
    using Iterations = cutlass::PitchLinearShape<Vectors::kContiguous * Base::kAccessesPerVector, Vectors::kStrided>;
    static constexpr int kElementsPerAccess = Base::AccessType::kElements;
  };
};

}  // namespace tilegen::adapter
