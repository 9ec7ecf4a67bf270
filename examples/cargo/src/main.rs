//! Runs a convolution that build.rs compiled on cudarc's buffers, and compares it with a reference kernel's.

use std::error::Error;

use cudarc::driver::CudaContext;
use half::f16;
use tilegen::{Call, Problem};

fn main() -> Result<(), Box<dyn Error>> {
    let (fast, checker) = (tilegen::linked!(), tilegen::linked!("checker"));
    fast.kernels().chain(checker.kernels()).for_each(|kernel| println!("{}", kernel.name()));
    // cudarc panics where there is no driver.
    tilegen::gpu::all()?;

    let (n, h, w, c, k) = (2, 33, 31, 3, 16);
    let problem = Problem { pad_begin: [0, 1, 1], pad_end: [0, 1, 1], ..Problem::new(n, [1, h, w], c, k, [1, 3, 3]) };
    // Small whole numbers, whose sums are exact in any order.
    let numbers = |count: u32| (0..count).map(|i| f16::from_f32((i * i % 7) as f32 - 2.0)).collect::<Vec<_>>();

    let stream = CudaContext::new(0)?.new_stream()?;
    let input = stream.clone_htod(&numbers(n * h * w * c))?;
    let filter = stream.clone_htod(&numbers(k * 3 * 3 * c))?;
    let mut output = stream.alloc_zeros::<f16>((n * h * w * k) as usize)?;
    let mut expected = output.clone();

    fast.run(Call::new(&*stream, &problem, &input, &filter, &mut output))?;
    let reference = checker.kernels().next().ok_or("the checker is empty")?;
    reference.run(Call::new(&*stream, &problem, &input.as_view(), &filter, &mut expected.as_view_mut()))?;

    let (output, expected) = (stream.clone_dtoh(&output)?, stream.clone_dtoh(&expected)?);
    assert!(output == expected && output.iter().any(|value| *value != f16::ZERO), "the kernels disagree");
    println!("{} values are right", output.len());
    Ok(())
}
