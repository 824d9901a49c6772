//! Functions: an arena of values, and the tree of statements that orders them.

use super::{ConstId, Declarations, Flags, GlobalId, IntrinsicId, LocationId, Number, Op, Raw, Type, spv};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};
use hashbrown::HashMap;
use smallvec::SmallVec;
use std::ops::{Index, IndexMut};

/// Names a [`Function`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FuncId(u32);
entity_impl!(FuncId, "func");

/// Names an [`Inst`] and its result.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "%");

/// The operands of an instruction or an exit.
pub type Args = SmallVec<[Value; 4]>;

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A constant. It stands in no block.
    Const(ConstId),
    /// A global variable's address, a specialisation constant or a string. It stands in no block.
    Global(GlobalId),
    /// Any value, perhaps another at each use. It stands in no block.
    Undef,
    /// One of [`Function::params`].
    Param,
    /// A parameter or result of a [`Loop`], or a result of a [`Branch`].
    Phi,
    /// The address of new memory, whose contents are undefined each time this runs.
    Variable,
    /// The address of a part: a pointer, then an index for each level.
    Access,
    /// Reads through a pointer. A load with memory operands is an intrinsic instead.
    Load,
    /// Writes its second operand through its first. A store with memory operands is an intrinsic instead.
    Store,
    /// Calls a function.
    Call(FuncId),
    /// A SPIR-V instruction that is carried along.
    Intrinsic(IntrinsicId),
    /// A pure operation.
    Pure(Op),
}

impl Kind {
    /// Whether such a value stands in no block, and is in scope throughout its function.
    pub fn is_free(self) -> bool {
        matches!(self, Self::Const(_) | Self::Global(_) | Self::Undef | Self::Param)
    }
}

/// An instruction.
#[derive(Clone, Debug, PartialEq)]
pub struct Inst {
    /// What it does.
    pub kind: Kind,
    /// The signless type of its result.
    pub ty: Type,
    /// Its marks.
    pub flags: Flags,
    /// Its operands.
    pub args: Args,
    /// Where it came from in the source. No decision depends on it.
    pub location: PackedOption<LocationId>,
}

impl Inst {
    /// An instruction without marks or a location.
    pub fn new(kind: Kind, ty: Type, args: &[Value]) -> Self {
        let (ty, args) = (ty.signless(), Args::from_slice(args));
        Self { kind, ty, flags: Flags::empty(), args, location: None.into() }
    }
}

/// How a block ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExitKind {
    /// Ends an arm, giving the branch its results.
    #[default]
    Yield,
    /// Leaves the innermost loop, giving it its results.
    Break,
    /// Starts the next trip of the innermost loop, giving it its parameters.
    Continue,
    /// Leaves the function, with its result if it has one.
    Return,
    /// Is never reached.
    Unreachable,
    /// Ends the invocation with this instruction: `OpKill`, `OpEmitMeshTasksEXT` and the like.
    Terminate(spv::Op),
    /// Jumps to the end of the enclosing region with this label. The reader and the inliner make these and
    /// remove them at once; no valid function holds one.
    Leave(u32),
}

/// The end of a block.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exit {
    /// Where control goes.
    pub kind: ExitKind,
    /// The values that go with it.
    pub args: Args,
}

impl Exit {
    /// An exit with these values.
    pub fn new(kind: ExitKind, args: &[Value]) -> Self {
        Self { kind, args: Args::from_slice(args) }
    }
}

/// Statements that run in order, and where control goes after them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    /// The statements.
    pub stmts: Vec<Stmt>,
    /// The exit.
    pub exit: Exit,
}

/// An `if` or a `switch`: exactly one arm runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    /// A boolean for an `if`, an integer for a `switch`.
    pub selector: Value,
    /// The values that choose each arm but the last, which takes all others. An `if` has `[[1]]`.
    pub cases: Vec<SmallVec<[u64; 1]>>,
    /// The arms; for an `if`, "then" and "else".
    pub arms: Vec<Block>,
    /// Phis of what the arms yield.
    pub results: Vec<Value>,
    /// `Flatten` or `DontFlatten`.
    pub control: spv::SelectionControl,
}

impl Branch {
    /// An `if` without results.
    pub fn new_if(condition: Value, then: Block, otherwise: Block) -> Self {
        let (cases, arms) = (vec![SmallVec::from_buf([1])], vec![then, otherwise]);
        Self { selector: condition, cases, arms, results: Vec::new(), control: spv::SelectionControl::NONE }
    }

    /// The index of the arm that runs for this value of the selector.
    pub fn arm_for(&self, selector: u64) -> usize {
        self.cases.iter().position(|values| values.contains(&selector)).unwrap_or(self.cases.len())
    }
}

/// A body that runs again at each `continue`, until a `break`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loop {
    /// Phis of `inits` and of what each `continue` gives, in scope in the body.
    pub params: Vec<Value>,
    /// The parameters of the first trip.
    pub inits: Vec<Value>,
    /// The body, which cannot end in a yield.
    pub body: Block,
    /// Phis of what each `break` gives, in scope after the loop.
    pub results: Vec<Value>,
    /// SPIR-V's loop control mask and its parameters; empty means none.
    pub control: Vec<u32>,
}

/// One step of a block.
#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    /// Runs an instruction.
    Inst(Value),
    /// Runs one of several blocks.
    Branch(Box<Branch>),
    /// Repeats a block.
    Loop(Box<Loop>),
}

impl Stmt {
    /// The blocks directly inside.
    pub fn blocks(&self) -> &[Block] {
        match self {
            Self::Inst(_) => &[],
            Self::Branch(branch) => &branch.arms,
            Self::Loop(repeat) => std::slice::from_ref(&repeat.body),
        }
    }

    /// The blocks directly inside.
    pub fn blocks_mut(&mut self) -> &mut [Block] {
        match self {
            Self::Inst(_) => &mut [],
            Self::Branch(branch) => &mut branch.arms,
            Self::Loop(repeat) => std::slice::from_mut(&mut repeat.body),
        }
    }

    /// The values that are in scope after this statement.
    pub fn results(&self) -> &[Value] {
        match self {
            Self::Inst(value) => std::slice::from_ref(value),
            Self::Branch(branch) => &branch.results,
            Self::Loop(repeat) => &repeat.results,
        }
    }
}

impl From<Branch> for Stmt {
    fn from(branch: Branch) -> Self {
        Self::Branch(Box::new(branch))
    }
}

impl From<Loop> for Stmt {
    fn from(repeat: Loop) -> Self {
        Self::Loop(Box::new(repeat))
    }
}

impl Block {
    /// A block with no statements.
    pub fn exiting(kind: ExitKind, args: &[Value]) -> Self {
        Self { stmts: Vec::new(), exit: Exit::new(kind, args) }
    }

    /// Visits every instruction in program order, nested ones included.
    pub fn for_each_inst(&self, visit: &mut impl FnMut(Value)) {
        for stmt in &self.stmts {
            match stmt {
                Stmt::Inst(value) => visit(*value),
                _ => stmt.blocks().iter().for_each(|block| block.for_each_inst(visit)),
            }
        }
    }

    /// Visits every nested block, and then this one.
    pub fn for_each_block<'b>(&'b self, visit: &mut impl FnMut(&'b Block)) {
        self.stmts.iter().flat_map(Stmt::blocks).for_each(|block| block.for_each_block(visit));
        visit(self);
    }

    /// Visits every nested block, and then this one.
    pub fn for_each_block_mut(&mut self, visit: &mut impl FnMut(&mut Block)) {
        self.stmts.iter_mut().flat_map(Stmt::blocks_mut).for_each(|block| block.for_each_block_mut(visit));
        visit(self);
    }

    /// Visits the exit of this block and of its branches' arms, but not those inside nested loops.
    /// For a loop's body, these include all its breaks and continues.
    pub fn for_each_own_exit<'b>(&'b self, visit: &mut impl FnMut(&'b Exit)) {
        let branches = self.stmts.iter().filter(|stmt| matches!(stmt, Stmt::Branch(_)));
        branches.flat_map(Stmt::blocks).for_each(|arm| arm.for_each_own_exit(visit));
        visit(&self.exit);
    }

    /// Like [`Block::for_each_own_exit`], to change them.
    pub fn for_each_own_exit_mut(&mut self, visit: &mut impl FnMut(&mut Exit)) {
        let branches = self.stmts.iter_mut().filter(|stmt| matches!(stmt, Stmt::Branch(_)));
        branches.flat_map(Stmt::blocks_mut).for_each(|arm| arm.for_each_own_exit_mut(visit));
        visit(&mut self.exit);
    }

    /// How deeply branches and loops nest inside.
    pub fn depth(&self) -> usize {
        self.stmts.iter().flat_map(Stmt::blocks).map(|block| block.depth() + 1).max().unwrap_or(0)
    }
}

/// A function.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its name and decorations.
    pub annotations: Vec<Raw>,
    /// `Inline`, `DontInline` and the like.
    pub control: spv::FunctionControl,
    /// The declared type of its result.
    pub result: Type,
    /// Each parameter, with its declared type.
    pub params: Vec<(Value, Type)>,
    /// The body, which cannot end in a yield.
    pub body: Block,
    /// Every instruction, including those that no longer stand in the body.
    pub values: PrimaryMap<Value, Inst>,
    /// The decorations of variables and parameters that [`Flags`] cannot hold.
    pub decorations: HashMap<Value, Vec<Raw>>,
    /// The `DebugFunction` that describes it.
    pub debug: Option<GlobalId>,
    free: HashMap<(Kind, Type), Value>,
}

impl Function {
    /// A function without parameters whose body is unreachable.
    pub fn new(result: Type) -> Self {
        Self {
            annotations: Vec::new(),
            control: spv::FunctionControl::NONE,
            result,
            params: Vec::new(),
            body: Block::exiting(ExitKind::Unreachable, &[]),
            values: PrimaryMap::new(),
            decorations: HashMap::new(),
            debug: None,
            free: HashMap::new(),
        }
    }

    /// Adds an instruction to the arena. The caller places it.
    pub fn add(&mut self, inst: Inst) -> Value {
        self.values.push(inst)
    }

    /// Appends a parameter of this declared type.
    pub fn add_param(&mut self, ty: Type) -> Value {
        let value = self.add(Inst::new(Kind::Param, ty, &[]));
        self.params.push((value, ty));
        value
    }

    /// A new phi, for the caller to give to a branch or loop.
    pub fn phi(&mut self, ty: Type) -> Value {
        self.add(Inst::new(Kind::Phi, ty, &[]))
    }

    /// The one value for a constant, a global or `undef` of this type.
    pub fn free_value(&mut self, kind: Kind, ty: Type) -> Value {
        *self.free.entry((kind, ty.signless())).or_insert_with(|| self.values.push(Inst::new(kind, ty, &[])))
    }

    /// `undef` of this type.
    pub fn undef(&mut self, ty: Type) -> Value {
        self.free_value(Kind::Undef, ty)
    }

    /// The lanes of `value`, if it is a numeric constant.
    pub fn number<'d>(&self, value: Value, declarations: &'d Declarations) -> Option<&'d Number> {
        match self[value].kind {
            Kind::Const(id) => declarations.constants[id].number(),
            _ => None,
        }
    }

    /// The first lane of `value`, if it is a numeric constant.
    pub fn integer(&self, value: Value, declarations: &Declarations) -> Option<u64> {
        self.number(value, declarations).map(|number| number.lanes[0])
    }

    /// The declared type of the part of `whole` that `indices` lead to, if they lead to one.
    pub fn accessed(&self, whole: Type, indices: &[Value], declarations: &Declarations) -> Option<Type> {
        indices.iter().try_fold(whole, |whole, &index| {
            declarations
                .element(whole)
                .or_else(|| declarations.member(whole, self.integer(index, declarations)?))
        })
    }

    /// The pointer that a chain of accesses and copies starts from.
    pub fn pointer_root(&self, mut pointer: Value) -> Value {
        while matches!(self[pointer].kind, Kind::Access | Kind::Pure(Op::Copy)) {
            pointer = self[pointer].args[0];
        }
        pointer
    }

    /// The functions that the body calls, once for each call.
    pub fn callees(&self) -> Vec<FuncId> {
        let mut callees = Vec::new();
        self.body.for_each_inst(&mut |value| {
            if let Kind::Call(callee) = self[value].kind {
                callees.push(callee);
            }
        });
        callees
    }
}

impl Index<Value> for Function {
    type Output = Inst;

    fn index(&self, value: Value) -> &Inst {
        &self.values[value]
    }
}

impl IndexMut<Value> for Function {
    fn index_mut(&mut self, value: Value) -> &mut Inst {
        &mut self.values[value]
    }
}
