//! Lowers a program to SPIR-V with the control flow that glslang writes, which the IR itself cannot express:
//! continue constructs, fall-through, and breaks out of a switch.

use super::emit::{Emitter, Id};
use super::memory::{Variable, WORKGROUP_SIZE};
use super::program::{Action, Expr, LoopStyle, Node, Program, Root, Stmt};
use super::{BOOL, I32};
use rspirv::binary::Assemble;
use shaderegg::ir::{Class, Op, Scalar, Shape, spv};
use std::collections::HashMap;

/// The largest whole float in memory, a constant or a parameter.
pub const WHOLE_LIMIT: f64 = 8.0;

#[derive(Clone, Copy)]
pub struct Val {
    pub id: Id,
    pub shape: Shape,
    /// A bound on the magnitude of a whole float, however its sums and products are grouped.
    pub bound: f64,
}

/// A loop's count and first-trip flag: variables, or else phis.
#[derive(Clone, Copy)]
pub struct Counter {
    count: Id,
    is_first: Id,
    is_in_memory: bool,
}

/// The state within one function.
#[derive(Default)]
pub struct Frame {
    /// A helper's pointer and value.
    pub parameters: Option<(Id, Val)>,
    pub locals: HashMap<(Root, Shape), Id>,
    pub counters: Vec<Counter>,
    /// Whether some invocation may have returned.
    has_split: bool,
}

/// The jumps that a statement may take.
#[derive(Clone, Copy, Default)]
struct Context {
    break_to: Option<Id>,
    continue_to: Option<Id>,
    /// A continue construct can be left only at its end.
    is_in_latch: bool,
    /// Whether the whole workgroup gets here together, unless some invocation has returned.
    is_uniform: bool,
}

pub struct Lowerer<'p> {
    pub program: &'p Program,
    pub out: Emitter,
    pub glsl: Id,
    pub specialised: Id,
    pub helpers: Vec<Id>,
    pub globals: Vec<(Variable, spv::StorageClass, Id)>,
    pub frame: Frame,
}

pub fn signed(shape: Shape) -> Shape {
    if shape.scalar.class == Class::Int {
        shape.with(Scalar { class: Class::Signed, ..shape.scalar })
    } else {
        shape
    }
}

impl Program {
    pub fn to_spirv(&self) -> Vec<u8> {
        use spv::Capability::*;
        let mut out = Emitter::new();
        out.builder.set_version(1, self.minor_version);
        let lanes =
            [GroupNonUniformVote, GroupNonUniformBallot, GroupNonUniformArithmetic, DerivativeControl];
        for capability in
            [Shader, Int16, Int64, Float16, Float64, DemoteToHelperInvocation].into_iter().chain(lanes)
        {
            out.builder.capability(capability);
        }
        out.builder.extension("SPV_EXT_demote_to_helper_invocation");
        out.builder.extension("SPV_KHR_terminate_invocation");
        out.builder.memory_model(spv::AddressingModel::Logical, spv::MemoryModel::GLSL450);
        let (glsl, word) = (out.builder.ext_inst_import("GLSL.std.450"), out.ty(I32));
        let specialised = out.declare_anew(spv::Op::SpecConstant, Some(word), &[2]);
        out.decorate(specialised, spv::Decoration::SpecId, &[0]);
        let (helpers, globals, frame) = Default::default();
        let mut lowerer = Lowerer { program: self, out, glsl, specialised, helpers, globals, frame };
        self.helpers.iter().for_each(|(shape, body)| lowerer.helper(*shape, body));
        lowerer.main();
        lowerer.out.builder.module().assemble().iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}

impl Lowerer<'_> {
    /// Starts a function of a result type and parameter types, and gives its id and theirs.
    fn begin_function(&mut self, types: &[Id]) -> (Id, Vec<Id>) {
        let (ty, builder) = (self.out.declare(spv::Op::TypeFunction, None, types), &mut self.out.builder);
        let id = builder.begin_function(types[0], None, spv::FunctionControl::NONE, ty).unwrap();
        let parameters = types[1..].iter().map(|&ty| builder.function_parameter(ty).unwrap()).collect();
        let [entry] = self.out.labels();
        self.out.begin(entry);
        self.frame = Frame::default();
        (id, parameters)
    }

    fn helper(&mut self, shape: Shape, body: &[Stmt]) {
        let ty = self.out.ty(shape);
        let pointer = self.out.pointer(spv::StorageClass::Function, ty);
        let (id, parameters) = self.begin_function(&[ty, pointer, ty]);
        self.frame.parameters = Some((parameters[0], Val { id: parameters[1], shape, bound: WHOLE_LIMIT }));
        self.stmts(body, Context::default());
        self.out.end(spv::Op::ReturnValue, &[parameters[1]]);
        self.out.builder.end_function().unwrap();
        self.helpers.push(id);
    }

    fn main(&mut self) {
        use spv::{ExecutionMode, ExecutionModel, StorageClass};
        let (void, program) = (self.out.declare(spv::Op::TypeVoid, None, &[]), self.program);
        let (id, _) = self.begin_function(&[void]);
        let has_workgroup = !program.is_fragment && !program.as_vertex;
        if has_workgroup {
            self.clear_shared();
        }
        self.stmts(&program.main, Context { is_uniform: has_workgroup, ..Context::default() });
        self.out.end(spv::Op::Return, &[]);
        self.out.builder.end_function().unwrap();
        let is_listed = |storage| {
            program.minor_version >= 4 || matches!(storage, StorageClass::Input | StorageClass::Output)
        };
        let interface: Vec<Id> =
            self.globals.iter().filter(|global| is_listed(global.1)).map(|global| global.2).collect();
        let (stage, mode, sizes) = match program.is_fragment {
            _ if program.as_vertex => {
                return self.out.builder.entry_point(ExecutionModel::Vertex, id, "main", interface);
            }
            true => (ExecutionModel::Fragment, ExecutionMode::OriginUpperLeft, &[][..]),
            false => (ExecutionModel::GLCompute, ExecutionMode::LocalSize, &[WORKGROUP_SIZE, 1, 1][..]),
        };
        self.out.builder.entry_point(stage, id, "main", interface);
        self.out.builder.execution_mode(id, mode, sizes);
    }

    fn stmts(&mut self, stmts: &[Stmt], context: Context) {
        for stmt in stmts {
            if self.out.is_open() {
                self.stmt(stmt, context);
            }
        }
    }

    fn stmt(&mut self, Stmt { action, exprs, blocks }: &Stmt, context: Context) {
        let divergent = Context { is_uniform: false, ..context };
        match *action {
            Action::Observe => {
                let value = self.expr(&exprs[0]);
                self.observe(value);
            }
            Action::Store(root, path) => {
                let value = self.expr(&exprs[0]);
                self.store(root, path, value, &exprs[1]);
            }
            Action::Copy(target, source) => self.copy([target, source], exprs[0].shape),
            Action::Atomic { opcode, is_shared } => {
                let value = self.expr(&exprs[0]);
                self.atomic(opcode, is_shared, value, &exprs[1]);
            }
            Action::Exchange if context.is_uniform && !self.frame.has_split => self.exchange(),
            Action::If(control) => self.selection(&exprs[0], blocks, control, divergent),
            Action::Switch { falls, default } => self.switch(&exprs[0], blocks, falls, default, divergent),
            Action::Loop { .. } => self.repeat(*action, &exprs[0], blocks, context),
            Action::Break => context.break_to.into_iter().for_each(|target| self.out.branch(target)),
            Action::Continue => context.continue_to.into_iter().for_each(|target| self.out.branch(target)),
            Action::Return if !context.is_in_latch => {
                self.frame.has_split = true;
                if self.frame.parameters.is_none() {
                    return self.out.end(spv::Op::Return, &[]);
                }
                let value = self.expr(&exprs[0]);
                let value = self.within(value, WHOLE_LIMIT);
                self.out.end(spv::Op::ReturnValue, &[value.id]);
            }
            Action::Discard(_) if self.program.as_vertex => {}
            Action::Discard(opcode) if self.program.is_fragment && !context.is_in_latch => match opcode {
                spv::Op::DemoteToHelperInvocation => self.out.effect(opcode, &[]),
                _ => self.out.end(opcode, &[]),
            },
            Action::Exchange | Action::Return | Action::Discard(_) => {}
        }
    }

    fn selection(
        &mut self,
        condition: &Expr,
        arms: &[Vec<Stmt>],
        control: spv::SelectionControl,
        context: Context,
    ) {
        let (condition, [then, otherwise, merge]) = (self.expr(condition), self.out.labels());
        let targets = [then, if arms[1].is_empty() { merge } else { otherwise }];
        self.out.effect(spv::Op::SelectionMerge, &[merge, control.bits()]);
        self.out.end(spv::Op::BranchConditional, &[condition.id, targets[0], targets[1]]);
        for (label, arm) in targets.into_iter().zip(arms).filter(|(label, _)| *label != merge) {
            self.out.begin(label);
            self.stmts(arm, context);
            self.out.branch(merge);
        }
        self.out.begin(merge);
    }

    fn switch(&mut self, selector: &Expr, cases: &[Vec<Stmt>], falls: u8, default: usize, context: Context) {
        let selector = self.expr(selector);
        let labels: Vec<Id> = (0..=cases.len()).map(|_| self.out.builder.id()).collect();
        let (merge, mut words) = (labels[cases.len()], vec![selector.id, labels[default]]);
        for (at, &label) in labels[..cases.len()].iter().enumerate().filter(|&(at, _)| at != default) {
            words.extend([at as u32, label]);
            words.extend(if at == 1 { vec![4, label] } else { Vec::new() });
        }
        self.out.effect(spv::Op::SelectionMerge, &[merge, 0]);
        self.out.end(spv::Op::Switch, &words);
        for (at, case) in cases.iter().enumerate() {
            self.out.begin(labels[at]);
            self.stmts(case, Context { break_to: Some(merge), ..context });
            self.out.branch(if falls >> at & 1 == 1 { labels[at + 1] } else { merge });
        }
        self.out.begin(merge);
    }

    /// The count if `shape` is an integer, and otherwise the first-trip flag.
    pub fn read_counter(&mut self, counter: Counter, shape: Shape) -> Val {
        let id = if shape == BOOL { counter.is_first } else { counter.count };
        if counter.is_in_memory {
            self.emit(spv::Op::Load, shape, &[id])
        } else {
            Val { id, shape, bound: 0.0 }
        }
    }

    fn repeat(&mut self, action: Action, trips: &Expr, blocks: &[Vec<Stmt>], context: Context) {
        let Action::Loop { style, start, step, test, control } = action else { unreachable!() };
        let is_uniform = context.is_uniform
            && matches!(trips.node, Node::Const(_))
            && !blocks.iter().flatten().any(Stmt::may_jump);
        // A test at the end lets one trip through unasked, and one that includes its limit stops a step short.
        let extra = i32::from(style == LoopStyle::DoWhile) - i32::from(matches!(test, Op::SLe | Op::SGe));
        let [first, stride, offset] = [start, step, start + extra * step].map(|n| self.number(I32, n.into()));
        let factors = [self.two_bits(trips), stride];
        let terms = [self.raw(Op::IMul, I32, &factors), offset];
        let limit = self.raw(Op::IAdd, I32, &terms);

        let [header, check, body, latch, back, merge, next] = self.out.labels();
        let ([yes, no], [word, truth]) =
            ([1.0, 0.0].map(|n| self.number(BOOL, n).id), [I32, BOOL].map(|s| self.out.ty(s)));
        let (entry, is_in_memory) = (self.out.label, style != LoopStyle::Phis);
        let [count, is_first] = if is_in_memory {
            [self.out.local(word, first.id), self.out.local(truth, yes)]
        } else {
            self.out.labels()
        };
        let counter = Counter { count, is_first, is_in_memory };
        let assign = |this: &mut Self, values: [Id; 2]| {
            for (variable, value) in [count, is_first].into_iter().zip(values).filter(|_| is_in_memory) {
                this.out.effect(spv::Op::Store, &[variable, value]);
            }
        };
        let goes_on = |this: &mut Self| {
            let count = this.read_counter(counter, I32);
            this.raw(test, BOOL, &[count, limit]).id
        };
        assign(self, [first.id, yes]);
        self.out.branch(header);

        self.out.begin(header);
        if style == LoopStyle::Phis {
            self.out.append(spv::Op::Phi, Some((word, count)), &[first.id, entry, next, back]);
            self.out.append(spv::Op::Phi, Some((truth, is_first)), &[yes, entry, no, back]);
        }
        let mut condition = (style == LoopStyle::Phis).then(|| goes_on(self));
        self.out.effect(spv::Op::LoopMerge, &[merge, latch, control.bits()]);
        self.frame.counters.push(counter);
        let mut stmts = &blocks[0][..];
        if matches!(style, LoopStyle::For | LoopStyle::While) {
            self.out.branch(check);
            self.out.begin(check);
            if let [first @ Stmt { action: Action::Observe, .. }, rest @ ..] = stmts {
                self.stmt(first, Context::default());
                stmts = rest;
            }
            condition = Some(goes_on(self));
        }
        match condition {
            Some(condition) => self.out.end(spv::Op::BranchConditional, &[condition, body, merge]),
            None => self.out.branch(body),
        }

        let advance = |this: &mut Self| {
            let before = this.read_counter(counter, I32);
            this.out.append(spv::Op::IAdd, Some((word, next)), &[before.id, stride.id]);
            assign(this, [next, no]);
        };
        self.out.begin(body);
        if style == LoopStyle::While {
            advance(self);
        }
        self.stmts(stmts, Context { break_to: Some(merge), continue_to: Some(latch), is_uniform, ..context });
        self.out.branch(latch);
        self.out.begin(latch);
        self.stmts(&blocks[1], Context { is_in_latch: true, ..Context::default() });
        self.frame.counters.pop();
        if style == LoopStyle::Phis {
            self.out.branch(back);
            self.out.begin(back);
        }
        if style != LoopStyle::While {
            advance(self);
        }
        if style == LoopStyle::DoWhile {
            let condition = goes_on(self);
            self.out.end(spv::Op::BranchConditional, &[condition, header, merge]);
        }
        self.out.branch(header);
        self.out.begin(merge);
    }
}
