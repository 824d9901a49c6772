//! The programs' syntax, and how they shrink.
//!
//! Every tree is a valid program without undefined behaviour or races: lowering guards each operation, bounds
//! each loop, and leaves out a jump that has nowhere to go. So shrinking has only types to keep.

use shaderegg::ir::{Number, Op, Shape, spv};

/// Which floats a program computes with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Floats {
    /// Any, so that only exact rewrites keep the results.
    Any,
    /// Small whole numbers, on which every identity of the reals is exact.
    Whole,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub minor_version: u8,
    pub is_fragment: bool,
    /// Makes it a vertex shader with the same inputs and outputs, in which nothing is discarded and no lane sees another.
    pub as_vertex: bool,
    pub floats: Floats,
    /// Each is `T helper(inout T, T)`, and calls only earlier ones.
    pub helpers: Vec<(Shape, Vec<Stmt>)>,
    pub main: Vec<Stmt>,
}

/// Memory of any type `T`. All but the first three are a `struct { T one; T many[4]; }`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// One of a function's variables; odd ones hold integers as signed.
    Local(u8),
    /// A helper's pointer parameter.
    Pointee,
    /// What an invocation owns of a storage buffer, or else an output.
    Result,
    Record(u8),
    Private,
    /// What an invocation owns of workgroup memory.
    Shared,
}

/// How the index expression of a load or a store is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    One,
    Many,
    /// Like `Many`, through a load of the whole and its composite instructions.
    ByValue,
}

#[derive(Clone, Debug)]
pub enum Node {
    Const(Number),
    /// A vector of four integers or floats that differs between invocations.
    Varying,
    /// Such a vector, or a square matrix of four columns, that does not.
    Uniform,
    Specialised,
    /// A helper's value parameter.
    Parameter,
    /// The counter of the loop so many levels out.
    Counter(usize),
    /// Whether that loop is in its first trip.
    IsFirstTrip(usize),
    /// Takes an index.
    Load(Root, Path),
    Op(Op),
    /// `a ? b : c` with a branch and a phi.
    Choose,
    /// A derivative or a subgroup operation.
    Lanes(spv::Op),
    /// Calls a helper with the address of a local.
    Call {
        helper: usize,
        local: u8,
    },
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub shape: Shape,
    pub node: Node,
    pub args: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopStyle {
    /// The test has its own block after the header, and a first statement that only observes runs before it.
    For,
    /// Like `For`, but the body starts by stepping the counter, so the continue construct may be empty.
    While,
    /// The test ends the continue construct.
    DoWhile,
    /// The counter is a phi, and the header holds the test.
    Phis,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Mixes a value into the digest, which is an output.
    Observe,
    /// Takes a value and an index.
    Store(Root, Path),
    /// Takes a value that only gives the type, and copies one whole struct to another.
    Copy(Root, Root),
    /// Takes a condition and two blocks.
    If(spv::SelectionControl),
    /// Takes the number of trips, a body and a continue construct.
    Loop {
        style: LoopStyle,
        start: i32,
        step: i32,
        test: Op,
        control: spv::LoopControl,
    },
    /// Takes a selector and a block for each case. Bit `n` of `falls` lets case `n` fall through.
    Switch {
        falls: u8,
        default: usize,
    },
    Break,
    Continue,
    /// Takes a value, which `main` ignores.
    Return,
    Discard(spv::Op),
    /// Takes a value and an index. It works on a counter that all share, or else observes its result.
    Atomic {
        opcode: spv::Op,
        is_shared: bool,
    },
    /// Observes a neighbour's workgroup memory between two barriers.
    Exchange,
}

#[derive(Clone, Debug)]
pub struct Stmt {
    pub action: Action,
    pub exprs: Vec<Expr>,
    pub blocks: Vec<Vec<Stmt>>,
}

/// Smaller forms of something, made as they are asked for.
type Shrinks<T> = Box<dyn Iterator<Item = T>>;

/// Each list that has one of its items shrunk.
fn shrink_each<T: Clone + 'static>(items: &[T], shrink: fn(&T) -> Shrinks<T>) -> Shrinks<Vec<T>> {
    let items = items.to_vec();
    Box::new((0..items.len()).flat_map(move |at| {
        let items = items.clone();
        shrink(&items[at]).map(move |smaller| [&items[..at], &[smaller], &items[at + 1..]].concat())
    }))
}

impl Expr {
    pub fn constant(number: Number) -> Self {
        Self { shape: number.shape, node: Node::Const(number), args: Vec::new() }
    }

    pub fn size(&self) -> usize {
        1 + self.args.iter().map(Self::size).sum::<usize>()
    }

    fn descendants(&self) -> Vec<&Self> {
        self.args.iter().flat_map(|arg| [arg].into_iter().chain(arg.descendants())).collect()
    }

    fn shrink(&self) -> Shrinks<Self> {
        if matches!(self.node, Node::Const(_)) {
            return Box::new(std::iter::empty());
        }
        let constants = [0.0, 1.0].map(|value| Self::constant(super::number(self.shape, value)));
        let parts: Vec<Self> =
            self.descendants().into_iter().filter(|e| e.shape == self.shape).cloned().collect();
        let (shape, node) = (self.shape, self.node.clone());
        let inside =
            shrink_each(&self.args, Self::shrink).map(move |args| Self { shape, node: node.clone(), args });
        Box::new(constants.into_iter().chain(parts).chain(inside))
    }
}

impl Stmt {
    /// Whether some invocations may skip what follows.
    pub fn may_jump(&self) -> bool {
        matches!(self.action, Action::Break | Action::Continue | Action::Return)
            || self.blocks.iter().flatten().any(Self::may_jump)
    }

    fn shrink(&self) -> Shrinks<Self> {
        let (ours, theirs) = (self.clone(), self.clone());
        let blocks = shrink_each(&self.blocks, |block| shrink_block(block));
        let exprs = shrink_each(&self.exprs, Expr::shrink).map(move |exprs| Self { exprs, ..theirs.clone() });
        Box::new(blocks.map(move |blocks| Self { blocks, ..ours.clone() }).chain(exprs))
    }
}

fn shrink_block(block: &[Stmt]) -> Shrinks<Vec<Stmt>> {
    let replaced = |at: usize, by: &[Stmt]| [&block[..at], by, &block[at + 1..]].concat();
    let dropped = (0..block.len()).map(|at| replaced(at, &[]));
    let unwrapped =
        (0..block.len()).flat_map(|at| block[at].blocks.iter().map(move |inner| replaced(at, inner)));
    let emptied = (block.len() > 1).then(Vec::new);
    let whole: Vec<_> = emptied.into_iter().chain(dropped).chain(unwrapped).collect();
    Box::new(whole.into_iter().chain(shrink_each(block, Stmt::shrink)))
}

impl Program {
    pub fn smaller(&self) -> Shrinks<Self> {
        let (ours, theirs) = (self.clone(), self.clone());
        let helpers = shrink_each(&self.helpers, |&(shape, ref body)| {
            Box::new(shrink_block(body).map(move |b| (shape, b)))
        });
        let mains = shrink_block(&self.main).map(move |main| Self { main, ..ours.clone() });
        Box::new(mains.chain(helpers.map(move |helpers| Self { helpers, ..theirs.clone() })))
    }
}
