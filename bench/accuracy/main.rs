//! Measures rounding error against a 64-bit evaluation, before and after optimising.
//!
//!     cargo run --release --example accuracy -- FILE.spv..

mod errors;

use shaderegg::{Module, Target, optimize};

fn main() -> anyhow::Result<()> {
    let mut ratios = Vec::new();
    for path in std::env::args().skip(1) {
        let original = Module::from_spirv(&std::fs::read(&path)?)?;
        let optimized = optimize(original.clone(), Target::Gfx1030)?;
        if let Some([before, after]) =
            errors::of(&original, optimized.module(), 0..4).filter(|sums| sums[0] * sums[1] > 0.0)
        {
            println!("{:6.2} {before:9.2e} {after:9.2e} {path}", after / before);
            ratios.push(after / before);
        }
    }
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let [halved, doubled] = [|ratio: f64| ratio < 0.5, |ratio: f64| ratio > 2.0]
        .map(|test: fn(f64) -> bool| ratios.iter().filter(|&&ratio| test(ratio)).count());
    println!(
        "{} shaders: the error is {mean:.3} of the original's; it halved in {halved} and doubled in {doubled}",
        ratios.len()
    );
    Ok(())
}
