//! Rewrites an entry point as one function of scalar operations that a GPU has.
//!
//! In the result every pure operation and phi is a boolean, a 32-bit scalar or a 16-bit float. Vectors remain
//! only as operands and results of intrinsics. Memory is reached through [`crate::ir::Located`]. Every branch
//! is an `if`, the only jumps are `break` and `continue`, and the outputs are stored once, at the end.

mod channels;
mod control;
mod device;
mod division;
mod floats;
mod images;
mod integers;
mod interface;
mod intrinsics;
mod memory;
mod place;
mod subgroups;
mod tables;
mod wide;

use crate::context::fold_numbers;
use crate::interp::layout::Layout;
use crate::ir::meaning::{self, Domain};
use crate::ir::{
    Block, Builder, Class, Declarations, EntryPoint, Exit, ExitKind, Flags, FloatEnv, FuncId, Function,
    GlobalId, Intrinsic, Kind, Module, Number, Op, Operand, Raw, Scalar, Stmt, Tensor, Type, Value, spv,
};
use crate::{Error, backend::Result};
use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;
use place::Place;
use smallvec::SmallVec;

/// Lowering stops with an error after making this many values.
const MAX_VALUES: usize = 1 << 21;

/// What lowering needs to know of the hardware.
#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    /// The number of invocations in a subgroup.
    pub subgroup_size: u32,
    /// A local array of at most this many scalars stays in registers, however it is indexed.
    pub register_array_limit: usize,
    /// Which optional operations it has: the machine's own, `sin` (with `cos`), `pow`, `fract`, `mix`, `dot`, and
    /// `udiv` (with the other divisions).
    pub has: fn(Op) -> bool,
    /// Which operations it has on 16-bit floats, besides conversions. Others are done at 32 bits.
    pub has_on_halves: fn(Op) -> bool,
    /// It is told which view it draws, which is otherwise view 0.
    pub has_views: bool,
    /// An invocation is given its place in the workgroup, and not only its subgroup's number and its own in that.
    pub has_local_ids: bool,
    /// The sampler rounds the layer of an array itself.
    pub rounds_layers: bool,
}

/// One scalar of the source. A narrow integer has any bits above its width; a 64-bit one has two halves.
#[derive(Clone, Copy, PartialEq)]
struct Lane {
    low: Value,
    high: Option<Value>,
}

impl From<Value> for Lane {
    fn from(low: Value) -> Self {
        Self { low, high: None }
    }
}

type Lanes = SmallVec<[Lane; 4]>;

/// What a value of the source has become.
#[derive(Clone, Default)]
enum Lowered {
    #[default]
    Nothing,
    /// Its scalars, in the order of declaration.
    Lanes(Lanes),
    Pointer(Box<Place>),
    /// An image, a sampler, or a pointer to one or to a texel, which stays as it is.
    Opaque(Value),
}

/// One inlined call.
struct Frame<'f> {
    function: &'f Function,
    values: SecondaryMap<Value, Lowered>,
}

struct Lowerer<'a> {
    builder: Builder<'a>,
    layout: &'a Layout<'a>,
    functions: &'a HashMap<FuncId, Function>,
    entry: &'a EntryPoint,
    hardware: Hardware,
    env: FloatEnv,
    workgroup_size: [u32; 3],
    /// Given to each new arithmetic operation.
    flags: Flags,
    /// The operation of the source that is being expanded by its definition.
    expanding: Op,
    /// Whether guarded arithmetic must also stay unfused.
    has_invariants: bool,
    /// Whether some memory is marked as coherent, and so may be behind any device address.
    has_coherent_addresses: bool,
    survey: tables::Survey,
    globals: HashMap<GlobalId, Place>,
    /// The scalar variables that stand for small arrays and for outputs, and whether each is written.
    cells: Vec<(Value, bool)>,
    /// What must run before the body.
    prologue: Vec<Stmt>,
    constants: HashMap<(Scalar, u64), Value>,
    located: HashMap<(crate::ir::Located, crate::ir::Effect, Type), Kind>,
    /// The first thing that could not be lowered.
    failure: Option<Error>,
}

/// Lowers the entry point at `index` to a module of its own.
pub fn run(module: &Module, index: usize, hardware: Hardware) -> Result<Module> {
    let _span = tracing::info_span!("lower").entered();
    let (entry, given) = (&module.entry_points[index], std::collections::BTreeMap::new());
    let layout = Layout::new(&module.declarations, &given);
    let (mut declarations, mut function) = (module.declarations.clone(), Function::new(Type::Void));
    let functions = control::prepare(module, entry, &mut declarations)?;
    let is_compute = entry.stage == spv::ExecutionModel::GLCompute;
    let mut lowerer = Lowerer {
        survey: tables::Survey::of(&functions, &declarations),
        has_invariants: mentions(&declarations, &[spv::Decoration::Invariant]),
        has_coherent_addresses: module.addressing == spv::AddressingModel::PhysicalStorageBuffer64
            && mentions(&declarations, &[spv::Decoration::Coherent, spv::Decoration::Volatile]),
        builder: Builder::new(&mut function, &mut declarations),
        layout: &layout,
        functions: &functions,
        entry,
        hardware,
        env: FloatEnv::of(entry, &module.declarations),
        workgroup_size: if is_compute { layout.workgroup_size(entry)? } else { [1; 3] },
        flags: Flags::empty(),
        expanding: Op::Copy,
        globals: HashMap::new(),
        cells: Vec::new(),
        prologue: Vec::new(),
        constants: HashMap::new(),
        located: HashMap::new(),
        failure: None,
    };
    lowerer.call(entry.function, Vec::new())?;
    lowerer.store_outputs()?;
    let Lowerer { mut prologue, builder: Builder { mut stmts, .. }, failure, .. } = lowerer;
    failure.map_or(Ok(()), Err)?;
    prologue.append(&mut stmts);
    function.body = Block { stmts: prologue, exit: Exit::new(ExitKind::Return, &[]) };
    let capabilities = module.capabilities.clone();
    let mut lowered =
        Module { minor_version: module.minor_version, capabilities, declarations, ..Module::default() };
    let function = lowered.functions.push(function);
    lowered.entry_points.push(EntryPoint { function, ..entry.clone() });
    Ok(lowered)
}

fn mentions(declarations: &Declarations, wanted: &[spv::Decoration]) -> bool {
    let of_globals = declarations.globals.values().flat_map(|global| &global.annotations);
    let mut annotations = of_globals.chain(declarations.types.values().flat_map(|def| &def.annotations));
    annotations.any(|raw| raw.as_decoration().is_some_and(|(_, which, _)| wanted.contains(&which)))
}

/// The type of the values that hold a scalar of the source.
fn carrier(scalar: Scalar) -> Scalar {
    match scalar.class {
        Class::Int | Class::Signed => Scalar::I32,
        _ => scalar,
    }
}

impl Lowerer<'_> {
    fn fail(&mut self, what: impl Into<String>) -> Value {
        self.failure.get_or_insert(Error::Unsupported(what.into()));
        self.int(0)
    }

    fn bits(&mut self, scalar: Scalar, bits: u64) -> Value {
        let builder = &mut self.builder;
        let make = || builder.number(Number::splat(scalar.times(1), bits));
        *self.constants.entry((scalar, bits)).or_insert_with(make)
    }

    fn int(&mut self, value: u32) -> Value {
        self.bits(Scalar::I32, value.into())
    }

    fn float(&mut self, value: f64) -> Value {
        self.bits(Scalar::F32, Scalar::F32.nearest(value))
    }

    /// The bits of a constant.
    fn known(&self, value: Value) -> Option<u64> {
        self.builder.function.integer(value, self.builder.declarations)
    }

    fn scalar_of(&self, value: Value) -> Scalar {
        self.builder.function[value].ty.shape().map_or(Scalar::I32, |shape| shape.scalar)
    }

    /// An operation that the hardware has, folded if its operands are constants.
    fn typed(&mut self, op: Op, to: Scalar, args: &[Value]) -> Value {
        let Builder { function, declarations, .. } = &self.builder;
        let numbers: Option<SmallVec<[&Number; 4]>> =
            args.iter().map(|&arg| function.number(arg, declarations)).collect();
        if let Some(folded) =
            numbers.and_then(|x| fold_numbers(self.env, op, to.times(1), Flags::empty(), &x))
        {
            return self.bits(to, folded.lanes[0]);
        }
        match (op, self.known(args[0]), args.get(1).and_then(|&second| self.known(second))) {
            (Op::Select, Some(truth), _) => return args[if truth == 0 { 2 } else { 1 }],
            (Op::IAdd | Op::IOr | Op::Shl | Op::UShr, _, Some(0)) | (Op::IMul, _, Some(1)) => return args[0],
            (Op::IAdd | Op::IOr, Some(0), _) => return args[1],
            _ if op.is_machine() && !(self.hardware.has)(op) => {
                let scalar = |&arg: &Value| Tensor::splat(self.scalar_of(arg).times(1), Lane::from(arg));
                let operands: SmallVec<[Tensor<Lane>; 3]> = args.iter().map(scalar).collect();
                return self.evaluate(op, to.times(1), &operands.iter().collect::<SmallVec<[_; 3]>>())[0].low;
            }
            _ => {}
        }
        let is_float = to.class == Class::Float || self.scalar_of(args[0]).class == Class::Float;
        let value = self.builder.pure(op, to.times(1).into(), args);
        if is_float && !op.is_move() {
            self.builder.function[value].flags = self.flags;
        }
        value
    }

    /// An operation whose result has the type of its last operand.
    fn op(&mut self, op: Op, args: &[Value]) -> Value {
        self.typed(op, self.scalar_of(args[args.len() - 1]), args)
    }

    /// An integer operation whose second operand is a constant.
    fn with(&mut self, op: Op, value: Value, constant: u32) -> Value {
        let constant = self.int(constant);
        self.op(op, &[value, constant])
    }

    fn test(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.typed(op, Scalar::BOOL, &[a, b])
    }

    fn select(&mut self, condition: Value, a: Lane, b: Lane) -> Lane {
        let high = a.high.zip(b.high).map(|(a, b)| self.op(Op::Select, &[condition, a, b]));
        Lane { low: self.op(Op::Select, &[condition, a.low, b.low]), high }
    }

    /// An intrinsic whose literals follow its arguments.
    fn intrinsic(&mut self, opcode: spv::Op, result: Type, args: &[Value], literals: &[u32]) -> Value {
        let types = args.iter().map(|&arg| Operand::Arg(self.builder.function[arg].ty));
        let operands = types.chain(literals.iter().copied().map(Operand::Literal)).collect();
        let intrinsic = Intrinsic::new(Raw { opcode, operands }, result, self.builder.declarations);
        let id = self.builder.declarations.intrinsics.intern(intrinsic);
        self.builder.push(Kind::Intrinsic(id), result, args)
    }

    /// The type of each scalar of a type.
    fn scalars(&self, ty: Type) -> Result<SmallVec<[Scalar; 4]>> {
        Ok(self.leaves(ty, Default::default())?.into_iter().map(|(_, scalar)| scalar).collect())
    }

    fn constant_lanes(&mut self, ty: Type, words: &[u64]) -> Result<Lanes> {
        let words = words.iter().copied().chain(std::iter::repeat(0));
        Ok(self
            .scalars(ty)?
            .into_iter()
            .zip(words)
            .map(|(scalar, bits)| self.constant(scalar, bits))
            .collect())
    }

    fn lowered(&mut self, frame: &Frame, value: Value) -> Result<Lowered> {
        let inst = &frame.function[value];
        let words = match inst.kind {
            Kind::Const(id) => self.layout.constant(id)?,
            Kind::Undef => SmallVec::new(),
            Kind::Global(id) if self.builder.declarations.globals[id].storage().is_some() => {
                return self.global(id);
            }
            Kind::Global(id) => self.layout.specialised(id)?.clone(),
            _ => return Ok(frame.values[value].clone()),
        };
        self.constant_lanes(inst.ty, &words).map(Lowered::Lanes)
    }

    fn lanes(&mut self, frame: &Frame, value: Value) -> Result<Lanes> {
        match self.lowered(frame, value)? {
            Lowered::Lanes(lanes) => Some(lanes),
            Lowered::Pointer(place) => self.device_value(&place),
            _ => None,
        }
        .ok_or_else(|| {
            Error::Unsupported("a pointer or a descriptor that is chosen as the shader runs".into())
        })
    }

    /// A numeric value with its shape.
    fn tensor(&mut self, frame: &Frame, value: Value) -> Result<Tensor<Lane>> {
        let shape = frame.function[value].ty.shape();
        let shape = shape.ok_or_else(|| Error::Unsupported("an aggregate where a number is due".into()))?;
        Ok(Tensor { shape, lanes: self.lanes(frame, value)? })
    }

    /// The marks of the operations that stand for one with these marks. Any driver fuses guarded arithmetic.
    fn inherit(&mut self, flags: Flags) {
        self.flags = flags & (Flags::RELAXED | Flags::FAST_MATH | Flags::PRECISE | Flags::GUARDED);
        if flags.contains(Flags::GUARDED) && !self.has_invariants {
            self.flags = Flags::FAST_MATH | (self.env.mode(32).permissions(flags) & Flags::CONTRACT);
        }
    }

    fn instruction(&mut self, frame: &Frame, value: Value) -> Result<Lowered> {
        let inst = &frame.function[value];
        self.inherit(inst.flags);
        if self.builder.function.values.len() > MAX_VALUES {
            return Err(Error::TooLarge(format!("the shader needs over {MAX_VALUES} scalar operations")));
        }
        match inst.kind {
            Kind::Pure(op) => self.pure(frame, op, inst.ty, &inst.args),
            Kind::Variable => self.variable(value, inst.ty),
            Kind::Access => self.access(frame, inst.ty, &inst.args),
            Kind::Load => self.load(frame, inst.ty, inst.args[0]),
            Kind::Store => self.store(frame, inst.args[0], inst.args[1]),
            Kind::Call(callee) => {
                let args = inst.args.iter().map(|&arg| self.lowered(frame, arg)).collect::<Result<_>>()?;
                self.call(callee, args)
            }
            Kind::Intrinsic(id) => {
                self.carried(frame, &self.builder.declarations.intrinsics[id].clone(), inst)
            }
            Kind::Const(_) | Kind::Global(_) | Kind::Undef | Kind::Param | Kind::Phi => Ok(Lowered::Nothing),
        }
    }

    fn pure(&mut self, frame: &Frame, op: Op, ty: Type, args: &[Value]) -> Result<Lowered> {
        let part = |this: &Self, index: Value| -> Result<_> {
            let index = frame.function.integer(index, this.builder.declarations).unwrap_or(0);
            let whole = frame.function[args[0]].ty;
            let start = this.layout.word_of(whole, index)?.unwrap_or(0);
            Ok(start..start + this.layout.words(this.layout.member(whole, index)?)?)
        };
        let lanes = match (op, ty) {
            (Op::Copy, _) => return self.lowered(frame, args[0]),
            (Op::Extract, _) => match &frame.values[args[0]] {
                Lowered::Lanes(whole) => Lanes::from_slice(&whole[part(self, args[1])?]),
                _ => Lanes::from_slice(&self.lanes(frame, args[0])?[part(self, args[1])?]),
            },
            (Op::Insert, _) => {
                let mut whole = self.lanes(frame, args[0])?;
                whole[part(self, args[2])?].copy_from_slice(&self.lanes(frame, args[1])?);
                whole
            }
            (Op::Construct, _) => {
                let mut whole = Lanes::new();
                args.iter().try_for_each(|&arg| self.lanes(frame, arg).map(|part| whole.extend(part)))?;
                whole
            }
            (_, Type::Num(shape)) => {
                let operands = args.iter().map(|&arg| self.tensor(frame, arg));
                let operands: SmallVec<[Tensor<Lane>; 3]> = operands.collect::<Result<_>>()?;
                self.evaluate(op, shape, &operands.iter().collect::<SmallVec<[_; 4]>>())
            }
            _ => {
                let (condition, a) = (self.lanes(frame, args[0])?[0].low, self.lanes(frame, args[1])?);
                a.into_iter()
                    .zip(self.lanes(frame, args[2])?)
                    .map(|(a, b)| self.select(condition, a, b))
                    .collect()
            }
        };
        Ok(Lowered::Lanes(lanes))
    }

    /// Scalarises an operation by its definition, unless a shorter sequence is known.
    fn evaluate(&mut self, op: Op, shape: crate::ir::Shape, operands: &[&Tensor<Lane>]) -> Lanes {
        if !matches!(op, Op::Mix | Op::FSign | Op::ISign) || shape.scalar.bits != 32 {
            self.expanding = op;
            return meaning::evaluate(self, op, shape, operands).lanes;
        }
        let lane = |at: usize| {
            let x: SmallVec<[Value; 3]> = operands.iter().map(|operand| operand.lanes[at].low).collect();
            Lane::from(self.shortcut(op, &x))
        };
        (0..shape.lanes()).map(lane).collect()
    }
}

impl Domain for Lowerer<'_> {
    type Lane = Lane;

    fn constant(&mut self, scalar: Scalar, bits: u64) -> Lane {
        match (scalar.class, scalar.bits) {
            (Class::Float, 64) => self.fail("64-bit floats").into(),
            (_, 64) => Lane { low: self.int(bits as u32), high: Some(self.int((bits >> 32) as u32)) },
            _ => self.bits(carrier(scalar), bits).into(),
        }
    }

    fn primitive(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[Lane]) -> Lane {
        if self.failure.is_some() || [from, to].contains(&Scalar::float(64)) {
            return self.fail("64-bit floats").into();
        } else if op == Op::Select {
            return self.select(operands[0].low, operands[1], operands[2]);
        } else if from.bits == 64 || to.bits == 64 {
            return self.wide(op, from, to, operands);
        }
        let x: SmallVec<[Value; 4]> = operands.iter().map(|lane| lane.low).collect();
        Lane::from(match from.class {
            Class::Bool => self.typed(op, to, &x),
            Class::Float => self.on_floats(op, from, to, &x),
            Class::Int | Class::Signed => self.on_integers(op, from, to, &x),
        })
    }

    fn dot(&mut self, scalar: Scalar, a: &[Lane], b: &[Lane]) -> Option<Lane> {
        let applies = (self.hardware.has)(Op::Dot) && scalar == Scalar::F32 && a.len() > 1;
        applies.then(|| self.on_channels(a, b).into())
    }

    fn index(&self, lane: Lane) -> usize {
        self.known(lane.low).unwrap_or(0) as usize
    }

    fn require(&mut self, _: Lane) {}
}
