//! Removes dead instructions, and starts loads early enough that several share one wait.

use crate::regalloc::{Action, Bank, Code, Inst, Liveness};
use smallvec::SmallVec;

/// How many instructions ahead loads are looked for.
const WINDOW: usize = 192;

/// What the scheduler must know of a machine instruction.
#[derive(Clone, Copy, Default)]
pub struct Behaviour {
    /// Its results come later, through this queue; each bit is one.
    pub queue: u8,
    /// The kinds of memory that it reads and writes; each bit is one.
    pub reads: u8,
    pub writes: u8,
    /// It changes which lanes run, or waits for others, so that only work for the whole wave may pass it.
    pub is_fence: bool,
    /// It does the same whichever lanes run.
    pub ignores_lanes: bool,
    /// It matters even if no result is read.
    pub has_effect: bool,
    /// The condition flag, which never lives beyond a block.
    pub reads_flag: bool,
    pub writes_flag: bool,
}

pub trait Scheduled {
    fn behaviour(&self) -> Behaviour;
}

fn behaviour<T: Scheduled>(code: &Code<T>, inst: &Inst<T>) -> Behaviour {
    match &inst.action {
        Action::Machine(own) => own.behaviour(),
        Action::Copy => {
            let is_scalar = code.register(inst.results[0]).bank == Bank::Scalar;
            // Exchanging scalar registers takes arithmetic.
            Behaviour {
                ignores_lanes: is_scalar,
                writes_flag: is_scalar && inst.results.len() > 1,
                ..Behaviour::default()
            }
        }
        _ => Behaviour::default(),
    }
}

/// Removes the instructions, and the parts of copies, whose results nothing needs.
pub fn remove_dead<T: Scheduled>(code: &mut Code<T>) {
    let mut is_read = vec![false; code.owners.len()];
    let is_needed = |inst: &Inst<T>, is_read: &[bool], is_flag_read: &mut bool| {
        let own =
            if let Action::Machine(own) = &inst.action { own.behaviour() } else { Behaviour::default() };
        let is_needed = own.has_effect
            || own.writes_flag && *is_flag_read
            || inst.results.iter().any(|result| is_read[result.units()].contains(&true));
        if is_needed {
            *is_flag_read = own.reads_flag || *is_flag_read && !own.writes_flag;
        }
        is_needed
    };
    // A read keeps every write of its unit, even a later one, so one pass backwards may not be enough.
    loop {
        let (mut has_grown, mut is_flag_read) = (false, false);
        for inst in code.blocks.iter().rev().flat_map(|block| block.insts.iter().rev()) {
            if !is_needed(inst, &is_read, &mut is_flag_read) {
                continue;
            }
            for (at, source) in inst.sources.iter().enumerate() {
                if !matches!(inst.action, Action::Copy) || is_read[inst.results[at].units()].contains(&true) {
                    source.units().for_each(|unit| has_grown |= !std::mem::replace(&mut is_read[unit], true));
                }
            }
        }
        if !has_grown {
            break;
        }
    }
    for block in &mut code.blocks {
        let mut is_flag_read = false;
        let mut kept: Vec<bool> =
            block.insts.iter().rev().map(|inst| is_needed(inst, &is_read, &mut is_flag_read)).collect();
        block.insts.retain(|_| kept.pop() == Some(true));
        for inst in
            block.insts.iter_mut().filter(|inst| matches!(inst.action, Action::Copy | Action::Declare))
        {
            let mut results = inst.results.iter();
            inst.sources.retain(|_| results.next().is_some_and(|own| is_read[own.units()].contains(&true)));
            inst.results.retain(|own| is_read[own.units()].contains(&true));
        }
    }
}

/// Whenever an instruction would wait for a load, first starts the later loads that need not wait themselves.
///
/// `budget` gives the registers that a bank may use, from the most that it uses now.
pub fn hoist_loads<T: Scheduled>(code: &mut Code<T>, budget: impl Fn(Bank, u32) -> u32) {
    let _span = tracing::info_span!("schedule").entered();
    let liveness = Liveness::of(code);
    let mut pressure = [Bank::Scalar, Bank::Vector].map(|bank| liveness.pressure(code, bank));
    let budgets = [Bank::Scalar, Bank::Vector]
        .map(|bank| budget(bank, pressure[bank as usize].iter().copied().fold(0, u32::max)));
    let mut history = vec![History::default(); code.owners.len()];
    for block in 0..code.blocks.len() {
        let behaviours: Vec<_> = code.blocks[block].insts.iter().map(|inst| behaviour(code, inst)).collect();
        if behaviours.iter().filter(|own| own.queue != 0).count() < 2 {
            continue;
        }
        let first = liveness.starts[block] as usize;
        let nodes = nodes(code, block, first as u32, &behaviours, &mut history);
        let [scalar, vector] = &mut pressure;
        let pressure = [&mut scalar[first..], &mut vector[first..]];
        let order = Scheduler { nodes, pressure, budgets, order: Vec::new(), pending: Vec::new() }.run();
        let mut insts: Vec<_> = std::mem::take(&mut code.blocks[block].insts).into_iter().map(Some).collect();
        code.blocks[block].insts = order.into_iter().filter_map(|at| insts[at].take()).collect();
    }
}

/// The points after a unit's latest write and its latest read.
#[derive(Clone, Copy, Default)]
struct History {
    written: u32,
    read: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    /// A load that has been started but not waited for.
    Pending,
    Done,
}

struct Node {
    behaviour: Behaviour,
    /// The instructions whose results it reads.
    inputs: SmallVec<[usize; 4]>,
    /// It cannot move up before this one has been issued.
    after: Option<usize>,
    /// The units that it writes in each bank.
    size: [u32; 2],
    /// A flag that it writes or reads ties it to its place.
    is_tied: bool,
    /// The flag is live just before it.
    is_flag_live: bool,
    state: State,
    /// While loads are looked for: whether it can be issued without a wait.
    is_free: bool,
}

fn nodes<T>(
    code: &Code<T>,
    block: usize,
    first: u32,
    behaviours: &[Behaviour],
    history: &mut [History],
) -> Vec<Node> {
    let index = |point: u32| point.checked_sub(first + 1).map(|at| at as usize);
    let (mut nodes, mut fence, mut writers, mut readers) = (Vec::new(), None, [None; 8], [None; 8]);
    for (at, (inst, &behaviour)) in code.blocks[block].insts.iter().zip(behaviours).enumerate() {
        let (point, mut size) = (first + 1 + at as u32, [0; 2]);
        let (mut inputs, mut after) = (SmallVec::new(), fence.filter(|_| !behaviour.ignores_lanes));
        for unit in inst.sources.iter().flat_map(|source| source.units()) {
            inputs.extend(index(history[unit].written).filter(|input| inputs.last() != Some(input)));
        }
        for result in &inst.results {
            size[code.register(*result).bank as usize] += u32::from(result.count);
            for own in &mut history[result.units()] {
                let rewrites = inst.sources.contains(result) && own.read <= own.written;
                after = after.max(index(own.read.max(own.written)).filter(|_| !rewrites));
                own.written = point;
            }
        }
        inst.sources.iter().flat_map(|source| source.units()).for_each(|unit| history[unit].read = point);
        for kind in (0..8).filter(|kind| (behaviour.reads | behaviour.writes) >> kind & 1 == 1) {
            after = after.max(writers[kind]);
            if behaviour.writes >> kind & 1 == 1 {
                (after, writers[kind]) = (after.max(readers[kind]), Some(at));
            }
            readers[kind] = Some(at);
        }
        fence = if behaviour.is_fence { Some(at) } else { fence };
        let (is_tied, is_flag_live, is_free) = (behaviour.reads_flag || behaviour.has_effect, false, false);
        nodes.push(Node {
            behaviour,
            inputs,
            after,
            size,
            is_tied,
            is_flag_live,
            state: State::Waiting,
            is_free,
        });
    }
    let mut is_live = false;
    for node in nodes.iter_mut().rev() {
        node.is_tied |= is_live && node.behaviour.writes_flag;
        is_live = node.behaviour.reads_flag || is_live && !node.behaviour.writes_flag;
        node.is_flag_live = is_live;
    }
    nodes
}

struct Scheduler<'s> {
    nodes: Vec<Node>,
    /// For each bank, before each instruction of the original order.
    pressure: [&'s mut [u32]; 2],
    budgets: [u32; 2],
    order: Vec<usize>,
    pending: Vec<usize>,
}

impl Scheduler<'_> {
    fn run(mut self) -> Vec<usize> {
        for next in 0..self.nodes.len() {
            if self.nodes[next].state != State::Waiting {
                continue;
            }
            let inputs = self.nodes[next].inputs.iter().map(|&input| &self.nodes[input]);
            let queues = inputs
                .filter(|input| input.state == State::Pending)
                .fold(0, |all, input| all | input.behaviour.queue);
            if queues != 0 {
                self.start_loads(next);
                let nodes = &mut self.nodes;
                let finished =
                    self.pending.extract_if(.., |&mut load| nodes[load].behaviour.queue & queues != 0);
                finished
                    .collect::<SmallVec<[_; 8]>>()
                    .into_iter()
                    .for_each(|load| nodes[load].state = State::Done);
            }
            self.issue(next);
        }
        self.order
    }

    fn issue(&mut self, at: usize) {
        let is_load = self.nodes[at].behaviour.queue != 0;
        self.nodes[at].state = if is_load { State::Pending } else { State::Done };
        self.pending.extend(is_load.then_some(at));
        self.order.push(at);
    }

    fn start_loads(&mut self, now: usize) {
        let (is_flag_live, mut cone) = (self.nodes[now].is_flag_live, Vec::new());
        for at in now..self.nodes.len().min(now + WINDOW) {
            let (node, nodes) = (&self.nodes[at], &self.nodes);
            let is_ready = |&input: &usize| match nodes[input].state {
                State::Waiting => nodes[input].is_free && nodes[input].behaviour.queue == 0,
                state => state == State::Done,
            };
            let is_free = node.state == State::Waiting
                && !(node.is_tied || is_flag_live && node.behaviour.writes_flag)
                && node.after.is_none_or(|after| after < now)
                && node.inputs.iter().all(is_ready);
            self.nodes[at].is_free = is_free;
            if is_free && self.nodes[at].behaviour.queue != 0 {
                self.hoist(now, at, &mut cone);
            }
        }
    }

    /// Issues a load and what it needs, if there are registers for them.
    fn hoist(&mut self, now: usize, load: usize, cone: &mut Vec<usize>) {
        cone.clear();
        cone.push(load);
        let mut searched = 0;
        while let Some(&member) = cone.get(searched) {
            for &input in &self.nodes[member].inputs {
                if self.nodes[input].state == State::Waiting && !cone.contains(&input) {
                    cone.push(input);
                }
            }
            searched += 1;
        }
        // What the load needs is taken to die with it.
        let size = self.nodes[load].size;
        let fits = |bank: usize| {
            size[bank] == 0
                || self.pressure[bank][now..=load].iter().all(|&live| live + size[bank] <= self.budgets[bank])
        };
        if fits(0) && fits(1) {
            (0..2).for_each(|bank| {
                self.pressure[bank][now..=load].iter_mut().for_each(|live| *live += size[bank])
            });
            cone.sort_unstable();
            cone.iter().for_each(|&member| self.issue(member));
        }
    }
}
