//! Writes a function's control flow as SPIR-V's basic blocks and merge instructions.

use super::declarations::literal;
use super::signs::Signs;
use super::{Section, Words, Writer};
use crate::ir::{
    Block, Branch, Exit, ExitKind, FuncId, Function, Kind, LocationId, Loop, Op, Operand, Stmt, Type, Value,
    spv,
};
use crate::spirv::debug_info;
use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;

/// A block that branches meet at, with the phis that it starts with.
struct Join<'m> {
    label: u32,
    phis: &'m [Value],
    /// Each predecessor, and its id for each phi.
    edges: Vec<(u32, Words)>,
}

struct OpenLoop<'m> {
    merge: Join<'m>,
    latch: Join<'m>,
    control: &'m [u32],
    /// Where the `OpLoopMerge` names the continue target, once it is written.
    latch_word: Option<usize>,
}

/// A value as written, with its declared type.
pub(super) type Typed = (u32, Type);

pub(super) struct Emitter<'w, 'm> {
    pub writer: &'w mut Writer<'m>,
    pub function: &'m Function,
    pub signs: Signs<'m>,
    pub code: Section,
    pub variables: Section,
    pub ids: SecondaryMap<Value, Option<Typed>>,
    /// Values written with the other sign.
    pub casts: HashMap<Value, u32>,
    /// What was written on demand, and is to be forgotten where it stops dominating: `true` for a cast.
    pub on_demand: Vec<(Value, bool)>,
    /// The handles that were written in the current basic block.
    pub handles: Vec<Value>,
    pub location: Option<LocationId>,
    label: u32,
    /// Whether nothing but one branch names the current block, so that it can be a continue target.
    is_label_free: bool,
    merges: Vec<Join<'m>>,
    loops: Vec<OpenLoop<'m>>,
}

pub(super) fn write(writer: &mut Writer, id: FuncId) {
    let (module, own_id) = (writer.module, writer.functions[id]);
    let function = &module.functions[id];
    writer.annotate(own_id, &function.annotations);
    let ty = writer
        .function_type(std::iter::once(function.result).chain(function.params.iter().map(|&(_, ty)| ty)));
    let (result, label) = (writer.ty(function.result), writer.new_id());
    let mut emitter = Emitter {
        writer,
        function,
        signs: Signs::choose(module, function),
        code: Section::default(),
        variables: Section::default(),
        ids: SecondaryMap::with_capacity(function.values.len()),
        casts: HashMap::new(),
        on_demand: Vec::new(),
        handles: Vec::new(),
        location: None,
        label,
        is_label_free: false,
        merges: Vec::new(),
        loops: Vec::new(),
    };
    emitter.code.push(spv::Op::Function, &[result, own_id, function.control.bits(), ty], &[]);
    for &(param, ty) in &function.params {
        let id = emitter.emit(spv::Op::FunctionParameter, ty, &[]);
        emitter.define(param, (id, ty));
    }
    emitter.code.push(spv::Op::Label, &[label], &[]);
    let head = std::mem::take(&mut emitter.code);
    if let Some(description) = function.debug.filter(|_| !emitter.writer.omissions.debug)
        && let [Operand::Global(set), ..] =
            emitter.writer.module.declarations.globals[description].raw.operands[..]
    {
        let (set, description) = (emitter.writer.global(set), emitter.writer.global(description));
        emitter.emit(
            spv::Op::ExtInst,
            Type::Void,
            &[set, debug_info::FUNCTION_DEFINITION, description, own_id],
        );
    }
    emitter.block(&function.body);
    emitter.code.push(spv::Op::FunctionEnd, &[], &[]);
    for section in [head, emitter.variables, emitter.code] {
        emitter.writer.code.append(section);
    }
}

impl<'m> Emitter<'_, 'm> {
    fn start_block(&mut self, label: u32, is_label_free: bool) {
        self.code.push(spv::Op::Label, &[label], &[]);
        (self.label, self.is_label_free, self.location) = (label, is_label_free, None);
        self.handles.drain(..).for_each(|handle| self.ids[handle] = None);
    }

    /// Ends the current block with a plain or conditional branch, which may be that of a loop header.
    fn branch(&mut self, opcode: spv::Op, operands: &[u32]) {
        if let Some(open) = self.loops.last_mut().filter(|open| open.latch_word.is_none()) {
            open.latch_word = Some(self.code.words.len() + 2);
            let control = if open.control.is_empty() { &[0] } else { open.control };
            self.code.push(spv::Op::LoopMerge, &[open.merge.label, open.latch.label], control);
        }
        self.code.push(opcode, operands, &[]);
    }

    /// A loop header can end in nothing else, so move on to a new block if this is one.
    fn leave_loop_header(&mut self) {
        if self.loops.last().is_some_and(|open| open.latch_word.is_none()) {
            let next = self.writer.new_id();
            self.branch(spv::Op::Branch, &[next]);
            self.start_block(next, false);
        }
    }

    fn new_join(&mut self, phis: &'m [Value]) -> Join<'m> {
        Join { label: self.writer.new_id(), phis, edges: Vec::new() }
    }

    fn join_of(&mut self, kind: ExitKind) -> Option<&mut Join<'m>> {
        match kind {
            ExitKind::Yield => self.merges.last_mut(),
            ExitKind::Break => self.loops.last_mut().map(|open| &mut open.merge),
            ExitKind::Continue => self.loops.last_mut().map(|open| &mut open.latch),
            _ => None,
        }
    }

    fn phi_inputs(&mut self, phis: &[Value], args: &[Value]) -> Words {
        let input = |(&phi, &arg): (&Value, &Value)| {
            let ty = self.signs.type_of(phi);
            self.value_as(arg, ty)
        };
        phis.iter().zip(args).map(input).collect()
    }

    /// Records an edge from the current block for an exit that has a join, and gives its label.
    fn edge(&mut self, exit: &Exit) -> Option<u32> {
        let phis = self.join_of(exit.kind)?.phis;
        let edge = (self.label, self.phi_inputs(phis, &exit.args));
        let join = self.join_of(exit.kind)?;
        join.edges.push(edge);
        Some(join.label)
    }

    /// Starts a join's block, and gives the id of each of its phis.
    fn start_join(&mut self, join: &Join) -> Vec<Typed> {
        self.start_block(join.label, false);
        let phi = |(at, &phi): (usize, &Value)| {
            let ty = self.signs.type_of(phi);
            let id = match &join.edges[..] {
                [] => self.writer.undef(ty),
                [(_, first), rest @ ..] if rest.iter().all(|(_, ids)| ids[at] == first[at]) => first[at],
                edges => {
                    let operands: Words = edges.iter().flat_map(|(from, ids)| [ids[at], *from]).collect();
                    let id = self.emit(spv::Op::Phi, ty, &operands);
                    self.mark(id, self.function[phi].flags);
                    id
                }
            };
            (id, ty)
        };
        join.phis.iter().enumerate().map(phi).collect()
    }

    /// Starts a merge block, and says whether control reaches it.
    fn start_merge(&mut self, merge: &Join) -> bool {
        for (&phi, typed) in merge.phis.iter().zip(self.start_join(merge)) {
            self.ids[phi] = Some(typed);
        }
        if merge.edges.is_empty() {
            self.code.push(spv::Op::Unreachable, &[], &[]);
        }
        !merge.edges.is_empty()
    }

    /// Writes the statements of a block, and says whether control reaches their end.
    fn stmts(&mut self, block: &'m Block) -> bool {
        block.stmts.iter().all(|stmt| match stmt {
            Stmt::Inst(value) => {
                self.instruction(*value);
                true
            }
            Stmt::Branch(branch) => self.selection(branch),
            Stmt::Loop(repeat) => self.repetition(repeat),
        })
    }

    fn exit(&mut self, exit: &Exit) {
        if let Some(label) = self.edge(exit) {
            return self.branch(spv::Op::Branch, &[label]);
        }
        self.leave_loop_header();
        let (opcode, operands) = match (exit.kind, &exit.args[..]) {
            (ExitKind::Return, []) => (spv::Op::Return, Words::new()),
            (ExitKind::Return, &[value]) => {
                (spv::Op::ReturnValue, Words::from_slice(&[self.value_as(value, self.function.result)]))
            }
            (ExitKind::Terminate(opcode), args) => {
                (opcode, args.iter().map(|&arg| self.value_as(arg, self.function[arg].ty)).collect())
            }
            _ => (spv::Op::Unreachable, Words::new()),
        };
        self.code.push(opcode, &operands, &[]);
    }

    fn forget_since(&mut self, count: usize) {
        for (value, is_cast) in self.on_demand.drain(count..) {
            if is_cast {
                self.casts.remove(&value);
            } else {
                self.ids[value] = None;
            }
        }
    }

    fn block(&mut self, block: &'m Block) {
        let on_demand = self.on_demand.len();
        if self.stmts(block) {
            self.exit(&block.exit);
        }
        self.forget_since(on_demand);
    }

    /// Writes `if c { break }` or `if c { continue }` as one branch, which needs no merge block.
    fn conditional_exit(&mut self, branch: &Branch, condition: u32, is_negated: bool) -> Option<()> {
        let [then, otherwise] = &branch.arms[..] else { return None };
        let is_plain = then.stmts.is_empty() && otherwise.stmts.is_empty() && branch.results.is_empty();
        let side = match (then.exit.kind, otherwise.exit.kind) {
            (ExitKind::Break | ExitKind::Continue, ExitKind::Yield) if is_plain => 0,
            (ExitKind::Yield, ExitKind::Break | ExitKind::Continue) if is_plain => 1,
            _ => return None,
        };
        let next = self.writer.new_id();
        let mut operands = [condition, next, next];
        operands[1 + (side ^ usize::from(is_negated))] = self.edge(&branch.arms[side].exit)?;
        self.branch(spv::Op::BranchConditional, &operands);
        self.start_block(next, true);
        Some(())
    }

    fn selection(&mut self, branch: &'m Branch) -> bool {
        let condition = &self.function[branch.selector];
        let is_negated = condition.kind == Kind::Pure(Op::Not);
        let (selector, ty) = self.value(if is_negated { condition.args[0] } else { branch.selector });
        if ty == Type::BOOL && self.conditional_exit(branch, selector, is_negated).is_some() {
            return true;
        }
        self.leave_loop_header();
        let merge = self.new_join(&branch.results);
        let head = [merge.label, branch.control.bits()];
        self.merges.push(merge);
        // One empty arm can be an edge straight to the merge block.
        let direct =
            branch.arms.iter().rposition(|arm| arm.stmts.is_empty() && arm.exit.kind == ExitKind::Yield);
        let label = |(at, arm): (usize, &Block)| {
            (Some(at) == direct)
                .then(|| self.edge(&arm.exit))
                .flatten()
                .unwrap_or_else(|| self.writer.new_id())
        };
        let labels: Vec<u32> = branch.arms.iter().enumerate().map(label).collect();
        self.code.push(spv::Op::SelectionMerge, &head, &[]);
        match ty.shape().filter(|_| ty != Type::BOOL) {
            None => {
                let first = usize::from(is_negated);
                self.code.push(
                    spv::Op::BranchConditional,
                    &[selector, labels[first], labels[1 - first]],
                    &[],
                );
            }
            Some(shape) => {
                let mut cases = Vec::new();
                for (values, &label) in branch.cases.iter().zip(&labels) {
                    cases.extend(
                        values
                            .iter()
                            .flat_map(|&value| literal(value, shape.scalar).into_iter().chain([label])),
                    );
                }
                self.code.push(spv::Op::Switch, &[selector, labels[labels.len() - 1]], &cases);
            }
        }
        for (_, (arm, &label)) in
            branch.arms.iter().zip(&labels).enumerate().filter(|&(at, _)| Some(at) != direct)
        {
            self.start_block(label, false);
            self.block(arm);
        }
        let merge = self.merges.pop().expect("the branch's own merge block");
        self.start_merge(&merge)
    }

    fn repetition(&mut self, repeat: &'m Loop) -> bool {
        let inits = self.phi_inputs(&repeat.params, &repeat.inits);
        let (before, header) = (self.label, self.writer.new_id());
        self.branch(spv::Op::Branch, &[header]);
        self.start_block(header, false);
        // The back edge's halves of the phis are filled in at the end.
        let mut back_edges = Vec::new();
        for (&param, init) in repeat.params.iter().zip(inits) {
            let ty = self.signs.type_of(param);
            let id = self.emit(spv::Op::Phi, ty, &[init, before, 0, 0]);
            self.define(param, (id, ty));
            back_edges.push(self.code.words.len() - 2);
        }
        let (merge, latch) = (self.new_join(&repeat.results), self.new_join(&repeat.params));
        self.loops.push(OpenLoop { merge, latch, control: &repeat.control, latch_word: None });

        let on_demand = self.on_demand.len();
        let is_reached = self.stmts(&repeat.body);
        let is_sole_continue = repeat.body.exit.kind == ExitKind::Continue
            && self.loops.last().is_some_and(|open| open.latch.edges.is_empty());
        let mut next_trip = None;
        if is_reached && is_sole_continue && self.is_label_free {
            next_trip = Some(self.phi_inputs(&repeat.params, &repeat.body.exit.args));
        } else if is_reached {
            self.exit(&repeat.body.exit);
        }
        self.forget_since(on_demand);
        let open = self.loops.pop().expect("the loop's own entry");
        let next_trip =
            next_trip.unwrap_or_else(|| self.start_join(&open.latch).iter().map(|&(id, _)| id).collect());
        self.code.push(spv::Op::Branch, &[header], &[]);
        self.code.words[open.latch_word.expect("the header has ended")] = self.label;
        for (at, id) in back_edges.into_iter().zip(next_trip) {
            self.code.words[at..at + 2].copy_from_slice(&[id, self.label]);
        }
        self.start_merge(&open.merge)
    }
}
