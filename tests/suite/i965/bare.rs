//! Runs code that stands for no module.

use shaderegg::i965::abi::{Bindings, Description, Dispatch, Interface, Payload, Stage};
use shaderegg::i965::emulator::{Error, Memory, Program, Thread};
use shaderegg::i965::isa::{
    self, Destination, Generation, Instruction, Message, Opcode, Options, Place, Region, Send, Source, Type,
};

pub const GENERATIONS: [Generation; 2] = [Generation::Haswell, Generation::Broadwell];
/// A header that the messages accept.
const HEADER: [u32; 8] = [0x0500_0004, 0, 0x0300_0000, 0x0004_2003, 0, 0x0123_4427, 0, 0];

pub fn source(register: u16, ty: Type) -> Source {
    Source::new(Place::General(32 * register), ty, Region::PACKED)
}

pub fn destination(register: u16, ty: Type) -> Destination {
    Destination::new(Place::General(32 * register), ty)
}

/// The instructions that end a compute thread.
pub fn ending() -> [Instruction; 2] {
    let end =
        Send { message: Message::EndThread, surface: 0, header: false, length: 1, response: 0, end: true };
    [
        Instruction::new(Opcode::Mov, 8, destination(127, Type::UD), &[source(0, Type::UD)]),
        Instruction::send(8, None, 127, end),
    ]
    .map(|instruction| instruction.with(Options::NO_MASK))
}

/// Runs one thread of a compute shader with some shared memory and scratch, after `prepare` has set it up.
pub fn run(
    program: &[Instruction],
    generation: Generation,
    dispatch: Dispatch,
    prepare: impl Fn(&mut Thread),
) -> Result<Thread, Error> {
    let description = Description {
        generation,
        dispatch,
        shared_bytes: 256,
        scratch_bytes: 64,
        interface: Interface {
            stage: Stage::Compute,
            workgroup_size: [1; 3],
            inputs: vec![],
            outputs: vec![],
        },
        payload: Payload::default(),
        bindings: Bindings::default(),
        constant_data: vec![],
    };
    let code = isa::encode(&[program, &ending()].concat(), generation, true).unwrap();
    let mut program = Program::load(&code, &description)?;
    program.steps_left = 10_000;
    let mut threads = [program.thread(u32::MAX)];
    (0..).zip(HEADER).for_each(|(at, word)| threads[0].set(4 * at, word));
    prepare(&mut threads[0]);
    program.run(&mut threads, &mut Memory::default())?;
    let [thread] = threads;
    Ok(thread)
}
