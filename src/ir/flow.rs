//! How values and control depend on each other across branches and loops.

use super::{Block, ExitKind, Function, Stmt, Value};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use smallvec::SmallVec;

/// Names a branch or a loop. They are numbered in program order, each before those inside it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConstructId(u32);
entity_impl!(ConstructId, "construct");

/// A branch or a loop.
#[derive(Clone, Debug, Default)]
pub struct Construct {
    /// The construct around it.
    pub parent: PackedOption<ConstructId>,
    /// A branch's selector.
    pub selector: PackedOption<Value>,
    /// For a loop, the branches that hold its breaks and continues.
    pub deciders: Vec<ConstructId>,
}

/// A flat view of a function, for analyses that follow values backwards.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    /// Every instruction in program order.
    pub instructions: Vec<Value>,
    /// Every branch and loop.
    pub constructs: PrimaryMap<ConstructId, Construct>,
    /// The innermost construct around each instruction, and the construct that each phi belongs to.
    pub owner: SecondaryMap<Value, PackedOption<ConstructId>>,
    /// Each exit that ends the function or the invocation: the construct around it, and its values.
    pub endings: Vec<(PackedOption<ConstructId>, SmallVec<[Value; 4]>)>,
    /// The head of each phi's list in `inputs`, plus one.
    last_input: SecondaryMap<Value, u32>,
    inputs: Vec<(Value, u32)>,
}

#[derive(Clone, Copy)]
struct Around<'f> {
    construct: PackedOption<ConstructId>,
    yields: &'f [Value],
    repeat: Option<(ConstructId, &'f super::Loop)>,
}

impl Flow {
    /// Surveys a function.
    pub fn of(function: &Function) -> Self {
        let mut flow = Self { owner: SecondaryMap::with_capacity(function.values.len()), ..Self::default() };
        flow.visit(&function.body, Around { construct: None.into(), yields: &[], repeat: None });
        flow
    }

    /// The values that a phi may take.
    pub fn phi_inputs(&self, phi: Value) -> impl Iterator<Item = Value> {
        let link = |at: u32| at.checked_sub(1).map(|at| self.inputs[at as usize]);
        std::iter::successors(link(self.last_input[phi]), move |&(_, previous)| link(previous))
            .map(|(input, _)| input)
    }

    /// Adds to `marked` the constructs that decide whether and how often `construct` runs, and itself.
    /// Calls `visit` with the selector of each that is new.
    pub fn mark_control(
        &self,
        construct: PackedOption<ConstructId>,
        marked: &mut SecondaryMap<ConstructId, bool>,
        mut visit: impl FnMut(Value),
    ) {
        let mut pending: SmallVec<[ConstructId; 8]> = construct.expand().into_iter().collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut marked[id], true) {
                let construct = &self.constructs[id];
                construct.selector.map(&mut visit);
                pending
                    .extend(construct.parent.expand().into_iter().chain(construct.deciders.iter().copied()));
            }
        }
    }

    fn add_edge(&mut self, phis: &[Value], args: &[Value]) {
        for (&phi, &arg) in phis.iter().zip(args) {
            self.inputs.push((arg, self.last_input[phi]));
            self.last_input[phi] = self.inputs.len() as u32;
        }
    }

    fn visit(&mut self, block: &Block, around: Around) {
        for stmt in &block.stmts {
            let mut inner = around;
            match stmt {
                Stmt::Inst(value) => self.instructions.push(*value),
                Stmt::Branch(branch) => {
                    let construct = Construct {
                        parent: around.construct,
                        selector: branch.selector.into(),
                        deciders: Vec::new(),
                    };
                    (inner.construct, inner.yields) =
                        (self.constructs.push(construct).into(), &branch.results);
                }
                Stmt::Loop(repeat) => {
                    let id =
                        self.constructs.push(Construct { parent: around.construct, ..Construct::default() });
                    (inner.construct, inner.repeat) = (id.into(), Some((id, &**repeat)));
                    repeat.params.iter().for_each(|&param| self.owner[param] = id.into());
                    self.add_edge(&repeat.params, &repeat.inits);
                }
            }
            stmt.results().iter().for_each(|&result| self.owner[result] = inner.construct);
            stmt.blocks().iter().for_each(|block| self.visit(block, inner));
        }
        match (block.exit.kind, around.repeat) {
            (ExitKind::Yield, _) => self.add_edge(around.yields, &block.exit.args),
            (kind @ (ExitKind::Break | ExitKind::Continue), Some((id, repeat))) => {
                self.add_edge(
                    if kind == ExitKind::Break { &repeat.results } else { &repeat.params },
                    &block.exit.args,
                );
                self.constructs[id].deciders.extend(around.construct.expand());
            }
            (ExitKind::Unreachable, _) => {}
            _ => self.endings.push((around.construct, block.exit.args.clone())),
        }
    }
}
