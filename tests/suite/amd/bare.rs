//! Runs code that stands for no module.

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

/// A seeded word that is often small or at the end of some range.
pub fn word(seed: u64) -> u32 {
    let bits = bits(seed);
    let edges = [0, 1, u32::MAX, 1 << 31, (1 << 31) - 1, 0xffff, 0x8000, 31, 32];
    [edges[(bits >> 8) as usize % edges.len()], (bits >> 8) as u32 % 40, (bits >> 8) as u32]
        [(bits % 4).min(2) as usize]
}

/// Seeded bits.
pub fn bits(seed: u64) -> u64 {
    (0..3).fold(seed, |bits, _| (bits ^ bits >> 29).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)) >> 1
        ^ seed << 63
}
