//! Inserts the `s_waitcnt` that each use of a loaded register needs, and steps round the chip's one hazard.

use super::branches::{target, targets};
use crate::target::amd::isa::Opcode::*;
use crate::target::amd::isa::{Control, Counter, Format, Instruction, Operand, Traits, Wait, WaveSize};

/// A wait also covers the loads that this many later instructions need, so that they need no wait of their own.
const LOOK_AHEAD: usize = 24;

/// The queues whose members finish in order, apart from scalar loads, which finish in any.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Queue {
    Vector,
    Sampler,
    Shared,
    Scalar,
    /// The register is still to be read.
    Export,
}

/// A register that is in use, and how many instructions have joined the queue since.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pending {
    register: u16,
    queue: Queue,
    later: u8,
}

/// Stands for the register of an instruction without a result.
const NO_REGISTER: u16 = u16::MAX;

#[derive(Clone, Default, PartialEq)]
struct State {
    pending: Vec<Pending>,
    has_stores: bool,
}

fn queue_of(instruction: &Instruction) -> Option<Queue> {
    Some(match (instruction.counter()?, instruction.opcode.format()) {
        (Counter::Vs, _) => return None,
        (Counter::Exp, _) => Queue::Export,
        (_, Format::Smem) => Queue::Scalar,
        (_, Format::Ds) => Queue::Shared,
        (_, Format::Mimg) if instruction.sources[1] != Operand::Off => Queue::Sampler,
        _ => Queue::Vector,
    })
}

impl Pending {
    /// The count that it is waited for by, and the greatest at which it is sure to have finished.
    fn count(self, wait: &mut Wait) -> (&mut u8, u8) {
        match self.queue {
            Queue::Vector | Queue::Sampler => (&mut wait.vm, self.later),
            Queue::Shared => (&mut wait.lgkm, self.later),
            Queue::Scalar => (&mut wait.lgkm, 0),
            Queue::Export => (&mut wait.exp, 0),
        }
    }

    fn require(self, wait: &mut Wait) {
        let (count, needed) = self.count(wait);
        *count = needed.min(*count);
    }
}

impl State {
    /// Lowers the counts of `wait` to what an instruction needs.
    fn needs(&self, instruction: &Instruction, wave: WaveSize, wait: &mut Wait) {
        if self.pending.is_empty() {
            return;
        }
        let own = queue_of(instruction).filter(|&queue| queue != Queue::Scalar);
        let reads = instruction.reads(wave).map(|span| (span, Some(Queue::Export)));
        for (span, harmless) in reads.chain(instruction.writes(wave).map(|span| (span, own))) {
            let touched =
                self.pending.iter().filter(|pending| span.numbers().contains(&pending.register.into()));
            touched
                .filter(|pending| Some(pending.queue) != harmless)
                .for_each(|pending| pending.require(wait));
        }
    }

    /// Forgets what a wait settles, and gives only the counts that settle something.
    fn settle(&mut self, mut wait: Wait) -> Wait {
        let mut useful = Wait::NONE;
        self.pending.retain(|pending| {
            let (&mut count, needed) = pending.count(&mut wait);
            if count <= needed {
                *pending.count(&mut useful).0 = count;
            }
            count > needed
        });
        useful
    }

    fn issue(&mut self, instruction: &Instruction, wave: WaveSize) {
        self.has_stores |= instruction.counter() == Some(Counter::Vs);
        let Some(queue) = queue_of(instruction) else { return };
        let mut registers: Vec<u16> = match queue {
            Queue::Export => instruction.sources.iter().filter_map(|source| Some(source.reg()?.0)).collect(),
            _ => {
                instruction.writes(wave).flat_map(|span| span.numbers()).map(|number| number as u16).collect()
            }
        };
        registers.extend(registers.is_empty().then_some(NO_REGISTER));
        self.pending.retain(|pending| pending.queue != queue || !registers.contains(&pending.register));
        self.pending
            .iter_mut()
            .filter(|pending| pending.queue == queue)
            .for_each(|pending| pending.later = (pending.later + 1).min(62));
        self.pending.extend(registers.into_iter().map(|register| Pending { register, queue, later: 0 }));
    }

    /// Adds what is pending on another path, and says whether that was news.
    fn join(known: &mut Option<Self>, other: &Self) -> bool {
        let mut joined = known.clone().unwrap_or_default();
        joined.has_stores |= other.has_stores;
        joined.pending.extend(&other.pending);
        joined.pending.sort_unstable();
        joined.pending.dedup_by_key(|pending| (pending.register, pending.queue));
        let is_news = known.as_ref() != Some(&joined);
        *known = Some(joined);
        is_news
    }
}

/// The wait before the instruction at the start of `rest`, which also serves those just after it.
fn wait_before(state: &mut State, rest: &[Instruction], is_target: &[bool], wave: WaveSize) -> Wait {
    let first = &rest[0];
    let mut wait =
        if first.opcode == s_waitcnt { Wait::from_immediate(first.immediate()) } else { Wait::NONE };
    state.needs(first, wave, &mut wait);
    if wait == Wait::NONE {
        return wait;
    }
    let mut wider = wait;
    let is_plain = |(instruction, is_target): &(&Instruction, &bool)| {
        !**is_target && !instruction.opcode.has(Traits::BRANCH)
    };
    rest.iter()
        .zip(is_target)
        .skip(1)
        .take(LOOK_AHEAD)
        .take_while(is_plain)
        .for_each(|(later, _)| state.needs(later, wave, &mut wider));
    // Waiting for vector memory early would hold up the start of other loads from it.
    let starts_load = rest.iter().take(LOOK_AHEAD).any(|later| later.counter() == Some(Counter::Vm));
    wait.lgkm = wider.lgkm;
    wait.vm = if wait.vm == Wait::NONE.vm && starts_load { wait.vm } else { wider.vm };
    state.settle(wait)
}

pub fn insert(program: Vec<Instruction>, wave: WaveSize) -> Vec<Instruction> {
    let _span = tracing::info_span!("waits").entered();
    let is_target = targets(&program);
    let mut arriving: Vec<Option<State>> = vec![None; program.len()];
    // For each instruction: the wait before it, and whether stores are unfinished there.
    let mut waits = vec![(Wait::NONE, false); program.len()];
    let mut is_stale = true;
    while std::mem::take(&mut is_stale) {
        let mut state = State::default();
        for (at, instruction) in program.iter().enumerate() {
            if is_target[at] {
                State::join(&mut arriving[at], &state);
                state.clone_from(arriving[at].as_ref().expect("just joined"));
            }
            waits[at] = (wait_before(&mut state, &program[at..], &is_target[at..], wave), state.has_stores);
            state.has_stores &= instruction.opcode != s_waitcnt_vscnt;
            state.issue(instruction, wave);
            if let Some(to) = target(instruction) {
                is_stale |= State::join(&mut arriving[to], &state) && to <= at;
            }
            if instruction.opcode == s_branch {
                state = State::default();
            }
        }
    }
    let (mut result, mut starts) =
        (Vec::<Instruction>::with_capacity(program.len() * 9 / 8), Vec::with_capacity(program.len()));
    let mut follows_cmpx = false;
    for (instruction, (wait, has_stores)) in program.into_iter().zip(waits) {
        starts.push(result.len() as u32);
        let opcode = instruction.opcode;
        if wait != Wait::NONE {
            result.push(Instruction::new(s_waitcnt, None, &[]).with(Control::Immediate(wait.immediate())));
        }
        // A permute right after a `v_cmpx` would see the old exec.
        if follows_cmpx && opcode == v_permlanex16_b32 {
            result.push(Instruction::new(v_mov_b32, instruction.sources[0].reg(), &instruction.sources[..1]));
        }
        follows_cmpx =
            if opcode.format().is_vector_alu() { opcode.has(Traits::WRITES_EXEC) } else { follows_cmpx };
        result.extend(
            (opcode != s_waitcnt && (opcode != s_waitcnt_vscnt || has_stores)).then_some(instruction),
        );
    }
    for instruction in &mut result {
        if let Control::Target(to) = &mut instruction.control {
            *to = starts[*to as usize];
        }
    }
    result
}
