//! Refuses rows that describe no convolution.

use anyhow::Result;
use tilegen_manifest::{Problem, TensorLayout};

use crate::bad_input;

/// The C ABI holds sizes in `int32_t`.
pub const MAX_SIZE: u32 = i32::MAX as u32;

const MAX_ELEMENTS: u64 = 1 << 48;

pub fn check(problem: &Problem) -> Result<()> {
    let Problem { n, c, k, groups, .. } = *problem;
    let positive = [problem.input_size, problem.filter_size, problem.stride, problem.dilation].into_iter().flatten();
    if let Some(size) = positive.chain([n, c, k, groups]).find(|size| !(1..=MAX_SIZE).contains(size)) {
        return Err(bad_input!("a size is {size}, and each must be from 1 to {MAX_SIZE}"));
    }
    if c % groups != 0 || k % groups != 0 {
        return Err(bad_input!("`groups` is {groups}; it must divide both c ({c}) and k ({k})"));
    }
    let output_size = problem.output_size();
    for (axis, name) in ["depth", "height", "width"].into_iter().enumerate() {
        let padded: u64 =
            [problem.pad_begin, problem.input_size, problem.pad_end].map(|v| u64::from(v[axis])).iter().sum();
        if padded > MAX_SIZE.into() {
            return Err(bad_input!("the padded input's {name} is {padded}, over the limit of {MAX_SIZE}"));
        }
        if output_size[axis] == 0 {
            return Err(bad_input!(
                "the filter's {name} of {} with dilation {} is larger than the padded input's {name} of {padded}; \
                 add padding or shrink the filter",
                problem.filter_size[axis],
                problem.dilation[axis]
            ));
        }
    }
    for (name, tensor, count, channels, [depth, height, width]) in [
        ("input", problem.input, n, c, problem.input_size.map(u64::from)),
        ("filter", problem.filter, k, c / groups, problem.filter_size.map(u64::from)),
        ("output", problem.output, n, k, output_size),
    ] {
        let (planes, row) = match tensor.layout {
            TensorLayout::ChannelsFirst => (channels.into(), width),
            _ => (1, width * u64::from(channels)),
        };
        let pitch = tensor.row_pitch;
        if pitch != 0 && pitch < row {
            return Err(bad_input!("`{name}_row_pitch` is {pitch}, less than the {row} elements of a row"));
        }
        let elements = [count.into(), planes, depth, height].into_iter().fold(row.max(pitch), u64::saturating_mul);
        if elements > MAX_ELEMENTS {
            return Err(bad_input!("the {name} has more than 2^48 elements, the limit; check its sizes"));
        }
    }
    Ok(())
}
