//! Runs a convolution that build.rs compiled on cudarc's buffers, and compares it with a reference kernel's.

use std::error::Error;

use cudarc::driver::CudaContext;
use tilegen_runtime::{Call, Target, f16, lengths, linked, problem};

fn main() -> Result<(), Box<dyn Error>> {
    let (fast, checker) = (linked!(), linked!("checker"));
    fast.kernels().chain(checker.kernels()).for_each(|kernel| println!("{}", kernel.name()));
    let problem = problem!("stem"); // the row of stem.csv
    // This comes first since it fails where there is no driver, and cudarc would panic.
    let kernel = fast.select(&problem, Target::CurrentGpu)?;

    // Small whole numbers, whose sums are exact in any order.
    let numbers = |count| (0..count).map(|i: usize| f16::from_f32((i * i % 7) as f32 - 2.0)).collect::<Vec<_>>();
    let [input_length, filter_length, output_length] = lengths(&problem);
    let stream = CudaContext::new(0)?.new_stream()?;
    let input = stream.clone_htod(&numbers(input_length))?;
    let filter = stream.clone_htod(&numbers(filter_length))?;
    let mut output = stream.alloc_zeros::<f16>(output_length)?;
    let mut expected = output.clone();

    kernel.run(Call::new(&*stream, &problem, &input, &filter, &mut output))?;
    let reference = checker.kernels().next().ok_or("the checker is empty")?;
    reference.run(Call::new(&*stream, &problem, &input.as_view(), &filter, &mut expected.as_view_mut()))?;

    let (output, expected) = (stream.clone_dtoh(&output)?, stream.clone_dtoh(&expected)?);
    assert!(output == expected && output.iter().any(|value| *value != f16::ZERO), "the kernels disagree");
    println!("{} values are right", output.len());
    Ok(())
}
