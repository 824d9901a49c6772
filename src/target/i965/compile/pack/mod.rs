//! Packs the scalar operations of a lowered function into vectors, for vec4 code.
//!
//! Like operations form a group if each of their operands lies in one register, or if a reader wants them in one
//! register and that saves instructions. Only live scalars are there to be packed, so no channel is dead.

mod groups;
mod rewrite;

use crate::ir::{Block, Class, Declarations, Effect, ExitKind, Function, Kind, Op, Stmt, Type, Value};
use crate::target::i965::isa::vector_float;
use cranelift_entity::SecondaryMap;
use groups::{Groups, Lanes};
use hashbrown::HashMap;
use smallvec::SmallVec;

/// The register that a scalar is read from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Home {
    Constant,
    /// That of a load, as the caller numbers them.
    Row(u32),
    /// That of a group, or of an intrinsic's result.
    Result(Value),
}

/// Whether the reader of an operation does its work.
fn is_free(op: Op) -> bool {
    use Op::*;
    matches!(op, NegSource | AbsSource | INeg | Not | Bitcast | AtMost | FZeroFor | IZeroFor)
}

/// The one free operation that gives each of some lanes, with its operands.
fn look_through(function: &Function, lanes: &[Value]) -> Option<(Op, Lanes)> {
    let first = &function[lanes[0]];
    let Kind::Pure(op) = first.kind else { return None };
    let is_like = |&lane: &Value| {
        function[lane].kind == first.kind && function[function[lane].args[0]].ty == function[first.args[0]].ty
    };
    (is_free(op) && lanes.iter().all(is_like))
        .then(|| (op, lanes.iter().map(|&own| function[own].args[0]).collect()))
}

fn distinct<T: Copy + PartialEq>(items: impl IntoIterator<Item = T>) -> SmallVec<[T; 4]> {
    let mut found = SmallVec::new();
    for item in items {
        if !found.contains(&item) {
            found.push(item);
        }
    }
    found
}

struct Packer<'p> {
    function: &'p mut Function,
    declarations: &'p Declarations,
    rows: &'p SecondaryMap<Value, Option<u32>>,
    groups: Groups,
    /// What each edge gives a phi.
    inputs: SecondaryMap<Value, SmallVec<[Value; 2]>>,
    /// Every instruction, in order.
    instructions: Vec<Value>,
    /// The phis of each branch and loop.
    joins: Vec<Vec<Value>>,
    /// The lanes that some reader wants in one register.
    requests: Vec<Lanes>,
    /// The size of each group when its operands were last asked for.
    explored: SecondaryMap<Value, u8>,
}

/// `rows` numbers the registers that loads give. `outputs` has the stores to each slot, in the order of its channels.
pub fn run(
    function: &mut Function,
    declarations: &mut Declarations,
    rows: &SecondaryMap<Value, Option<u32>>,
    outputs: &[Lanes],
) {
    let _span = tracing::info_span!("pack").entered();
    let mut body = std::mem::take(&mut function.body);
    let (groups, inputs, instructions, joins, requests, explored) = Default::default();
    let mut packer =
        Packer { function, declarations, rows, groups, inputs, instructions, joins, requests, explored };
    packer.survey(&body, &[], [&[], &[]]);
    packer.pack_neighbours();
    let values = &packer.function.values;
    let built = packer.instructions.iter().filter(|&&own| values[own].kind == Kind::Pure(Op::Construct));
    packer.requests.extend(built.map(|&own| Lanes::from_slice(&values[own].args)));
    packer
        .requests
        .extend(outputs.iter().map(|stores| stores.iter().map(|&own| values[own].args[1]).collect()));
    packer.serve_requests();
    packer.pack_joins();
    packer.pack_neighbours();
    for value in std::mem::take(&mut packer.instructions).into_iter().rev() {
        packer.explore(value);
        packer.serve_requests();
    }
    let groups = packer.groups;
    rewrite::run(function, declarations, &groups, &mut body, outputs);
    function.body = body;
}

impl Packer<'_> {
    fn survey(&mut self, block: &Block, yields: &[Value], [params, results]: [&[Value]; 2]) {
        let (mut region, mut effect) = (self.groups.new_region(), None);
        for stmt in &block.stmts {
            match stmt {
                &Stmt::Inst(value) => {
                    let inst = &self.function[value];
                    let is_ordered = match inst.kind {
                        Kind::Intrinsic(id) => self.declarations.intrinsics[id].effect != Effect::None,
                        kind => kind == Kind::Store,
                    };
                    let before = if is_ordered { effect.replace(value) } else { None };
                    self.groups.add(value, region, inst.args.iter().copied().chain(before));
                    self.instructions.push(value);
                    continue;
                }
                Stmt::Branch(branch) => {
                    branch.arms.iter().for_each(|arm| self.survey(arm, &branch.results, [params, results]));
                }
                Stmt::Loop(repeat) => {
                    self.add_phis(&repeat.params);
                    self.feed(&repeat.params, &repeat.inits);
                    self.survey(&repeat.body, &[], [&repeat.params, &repeat.results]);
                }
            }
            self.add_phis(stmt.results());
            (region, effect) = (self.groups.new_region(), None);
        }
        match block.exit.kind {
            ExitKind::Yield => self.feed(yields, &block.exit.args),
            ExitKind::Continue => self.feed(params, &block.exit.args),
            ExitKind::Break => self.feed(results, &block.exit.args),
            _ => {}
        }
    }

    fn add_phis(&mut self, phis: &[Value]) {
        let region = self.groups.new_region();
        phis.iter().for_each(|&phi| self.groups.add(phi, region, []));
        self.joins.push(phis.to_vec());
    }

    fn feed(&mut self, phis: &[Value], args: &[Value]) {
        phis.iter().zip(args).for_each(|(&phi, &arg)| self.inputs[phi].push(arg));
    }

    fn operands(&self, value: Value) -> &[Value] {
        if self.function[value].kind == Kind::Phi { &self.inputs[value] } else { &self.function[value].args }
    }

    /// What must be equal in the members of a group, if a value can be one.
    fn likeness(&self, value: Value) -> Option<(u32, Kind, Type, Type)> {
        let inst = &self.function[value];
        let first = inst.args.first().map_or(inst.ty, |&first| self.function[first].ty);
        let fits = match inst.kind {
            Kind::Pure(op) => {
                (op.is_lanewise() || op == Op::Moved)
                    && !is_free(op)
                    && !matches!(op, Op::UBfe | Op::SBfe | Op::Bfi)
            }
            kind => kind == Kind::Phi,
        };
        let is_word = |ty: Type| [Type::BOOL, Type::I32, Type::F32].contains(&ty);
        (fits && is_word(inst.ty) && is_word(first))
            .then(|| (self.groups.region(value), inst.kind, inst.ty, first))
    }

    /// The register of a scalar, and the free operation on it.
    fn home(&self, value: Value) -> (Home, Option<Op>) {
        let inst = &self.function[value];
        match (inst.kind, self.rows[value]) {
            (_, Some(row)) => (Home::Row(row), None),
            (Kind::Const(_), _) => (Home::Constant, None),
            (Kind::Pure(Op::Extract), _) => (Home::Result(inst.args[0]), None),
            (Kind::Pure(op), _) if is_free(op) => (self.home(inst.args[0]).0, Some(op)),
            _ => (Home::Result(self.groups.leader(value)), None),
        }
    }

    /// How many moves it takes to load the constants among some lanes, if they are no immediate.
    fn constant_moves(&self, lanes: &[Value]) -> usize {
        let numbers =
            distinct(lanes.iter().filter_map(|&lane| self.function.integer(lane, self.declarations)));
        let is_float =
            self.function[lanes[0]].ty.shape().is_some_and(|shape| shape.scalar.class == Class::Float);
        let packs =
            is_float && numbers.iter().all(|&bits| vector_float(f32::from_bits(bits as u32)).is_some());
        numbers.len().min(if packs { 1 } else { 4 })
    }

    fn column(&self, members: &[Value], at: usize) -> Lanes {
        members.iter().map(|&member| self.operands(member)[at]).collect()
    }

    /// Groups the like operations that read the same registers, each in one channel or all in different ones.
    fn pack_neighbours(&mut self) {
        let mut open = HashMap::new();
        for at in 0..self.instructions.len() {
            let value = self.instructions[at];
            // A packed comparison would have to be taken apart again for each branch.
            let Some(likeness) = self.likeness(value).filter(|likeness| likeness.2 != Type::BOOL) else {
                continue;
            };
            let homes: SmallVec<[_; 3]> =
                self.operands(value).iter().map(|&operand| self.home(operand)).collect();
            let Some(earlier) = open.insert((likeness, homes), value) else { continue };
            let members = self.groups.union(&[earlier, value]);
            let is_regular = |at: usize| {
                let lanes = self.column(&members, at);
                let (count, moves) = (distinct(lanes.iter().copied()).len(), self.constant_moves(&lanes));
                moves == 1 || moves == 0 && (count == 1 || count == lanes.len())
            };
            if (0..self.operands(value).len()).all(is_regular) {
                self.groups.merge(earlier, value);
            }
        }
    }

    /// Groups the phis that some edge gives different channels of one register.
    fn pack_joins(&mut self) {
        for phis in std::mem::take(&mut self.joins) {
            for edge in 0..phis.first().map_or(0, |&first| self.inputs[first].len()) {
                let mut open = HashMap::<_, Lanes>::new();
                for &phi in &phis {
                    let input = self.inputs[phi][edge];
                    let (home, is_alone) = (self.home(input), self.groups.members(phi).len() == 1);
                    if home.0 == Home::Constant || !is_alone || self.likeness(phi).is_none() {
                        continue;
                    }
                    let lanes = open.entry((home, self.function[phi].ty)).or_default();
                    if lanes.len() < 4 && lanes.iter().all(|&other| self.inputs[other][edge] != input) {
                        lanes.push(phi);
                    }
                }
                let mut together = Vec::from_iter(open.into_values().filter(|lanes| lanes.len() > 1));
                together.sort_unstable();
                self.requests.extend(together);
                self.serve_requests();
            }
        }
    }

    /// About how many moves it takes to read these lanes from one register.
    fn gathering_cost(&self, lanes: &[Value]) -> usize {
        if let Some((_, inner)) = look_through(self.function, lanes) {
            return self.gathering_cost(&inner);
        }
        let (homes, constants) =
            (distinct(lanes.iter().map(|&lane| self.home(lane))), self.constant_moves(lanes));
        let first = self.likeness(lanes[0]);
        let may_merge = first.is_some() && lanes.iter().all(|&lane| self.likeness(lane) == first);
        if homes.len() == 1 || may_merge && self.groups.union(lanes).len() <= 4 {
            return if constants > 1 { constants } else { 0 };
        }
        // What is computed for this reader alone can be computed in place.
        let moves = |&&home: &&(Home, Option<Op>)| match home {
            (Home::Constant, _) => false,
            (Home::Result(leader), None) if matches!(self.function[leader].kind, Kind::Pure(_)) => {
                !lanes.iter().copied().filter(|&lane| self.home(lane) == home).eq(self.groups.members(leader))
            }
            _ => true,
        };
        homes.iter().filter(moves).count() + constants
    }

    /// Exchanges the operands of a group that commutes, if they are then more like those of `model`.
    fn align(&mut self, model: Value, value: Value) {
        let (ours, theirs) = (&self.function[value], &self.function[model].args);
        let Kind::Pure(op) = ours.kind else { return };
        let affinity = |a: Value, b: Value| {
            2 * u8::from(self.home(a) == self.home(b))
                + u8::from(self.function[a].kind == self.function[b].kind)
        };
        let score =
            |first: usize| affinity(ours.args[first], theirs[0]) + affinity(ours.args[1 - first], theirs[1]);
        if op.commuted() == Some(op) && self.home(ours.args[1]).0 != Home::Constant && score(1) > score(0) {
            self.groups.members(value).into_iter().for_each(|member| self.function[member].args.swap(0, 1));
        }
    }

    fn serve_requests(&mut self) {
        while let Some(mut lanes) = self.requests.pop() {
            while let Some((_, inner)) = look_through(self.function, &lanes) {
                lanes = inner;
            }
            for likeness in distinct(lanes.iter().filter_map(|&lane| self.likeness(lane))) {
                let like =
                    distinct(lanes.iter().copied().filter(|&lane| self.likeness(lane) == Some(likeness)));
                self.pack(&like);
                like.into_iter().for_each(|lane| self.explore(lane));
            }
        }
    }

    /// Makes one group of some like lanes, if that pays.
    fn pack(&mut self, lanes: &[Value]) {
        let (leaders, members) =
            (distinct(lanes.iter().map(|&own| self.groups.leader(own))), self.groups.union(lanes));
        if leaders.len() < 2 || members.len() > 4 {
            return;
        }
        leaders[1..].iter().for_each(|&other| self.align(leaders[0], other));
        let cost =
            || (0..self.operands(lanes[0]).len()).map(|at| self.gathering_cost(&self.column(&members, at)));
        if self.function[lanes[0]].kind == Kind::Phi || cost().sum::<usize>() < leaders.len() - 1 {
            leaders[1..].iter().for_each(|&other| self.groups.merge(leaders[0], other));
            self.groups.reorder(lanes);
        }
    }

    /// Asks for each operand of a group in one register.
    fn explore(&mut self, value: Value) {
        let (leader, members) = (self.groups.leader(value), self.groups.members(value));
        if members.len() > usize::from(self.explored[leader].max(1)) {
            self.explored[leader] = members.len() as u8;
            (0..self.operands(leader).len()).for_each(|at| self.requests.push(self.column(&members, at)));
        }
    }
}
