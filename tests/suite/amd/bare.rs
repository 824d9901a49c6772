//! Runs code that stands for no module.

pub use crate::support::seeded::{bits, word};
use shaderegg::amd::abi::{Arguments, Description, Interface, Stage};
use shaderegg::amd::emulator::{Error, Memory, Program, Wave};
use shaderegg::amd::isa::{Reg, WaveSize};

pub const WAVES: [WaveSize; 2] = [WaveSize::Wave32, WaveSize::Wave64];

/// A compute shader with every register, some LDS and scratch, and no resources.
pub fn description(wave: WaveSize) -> Description {
    let interface = Interface {
        stage: Stage::Compute,
        workgroup_size: [1; 3],
        resources: vec![],
        inputs: vec![],
        outputs: vec![],
    };
    Description {
        lds_bytes: 4096,
        scratch_bytes: 64,
        ..Description::new(wave, interface, Arguments::default())
    }
}

/// Runs a workgroup whose invocations have their numbers in `v0`, after `prepare` has set up each wave.
pub fn run(
    code: &[u32],
    description: &Description,
    memory: &mut Memory,
    invocations: u32,
    prepare: impl Fn(&mut Wave),
) -> Result<Vec<Wave>, Error> {
    let (mut program, lanes) = (Program::load(code, description, memory)?, description.wave.lanes());
    program.steps_left = 1 << 20;
    let start = |first: u32| {
        let mut wave = program.wave(u64::MAX >> (64 - lanes.min(invocations - first)));
        wave.set_vector(Reg::v(0), |lane| first + lane as u32);
        prepare(&mut wave);
        wave
    };
    let mut waves: Vec<_> = (0..invocations).step_by(lanes as usize).map(start).collect();
    program.run(&mut waves, memory)?;
    Ok(waves)
}
