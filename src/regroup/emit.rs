//! Writes what was regrouped back into the function.
//!
//! An instruction stays unless one of its nodes changed. Dead code is left behind.

use super::lift::Lifted;
use super::network::{Def, Network, NodeId, Signed};
use crate::cfg::Renames;
use crate::cfg::dead_code::LiveLanes;
use crate::ir::{
    Args, Block, Constant, Declarations, Function, Inst, Kind, Number, Op, Scalar, Shape, Stmt, Tensor, Type,
    Value,
};
use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;
use smallvec::SmallVec;

pub type Lanes = SmallVec<[Signed; 4]>;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Every sum is written in its own order, which a dot product would leave to the driver.
    Plain,
    /// With dot products.
    Short,
    /// Also does scalar arithmetic again as vector arithmetic, where it ends up in a vector.
    Repacked,
}

/// A lane of a value that holds a node or its negation.
#[derive(Clone, Copy)]
pub struct Home {
    pub value: Value,
    pub lane: u8,
    pub is_negated: bool,
}

pub struct Emitter<'e> {
    function: &'e mut Function,
    declarations: &'e mut Declarations,
    pub network: &'e Network,
    lifted: &'e Lifted,
    live: &'e LiveLanes,
    homes: Vec<Option<Home>>,
    /// The number of the block that defines each value.
    blocks: SecondaryMap<Value, usize>,
    is_open: Vec<bool>,
    block: usize,
    stmts: Vec<Stmt>,
    numbering: HashMap<(Op, Type, Args), Value>,
    renames: Renames,
    pub style: Style,
    /// The instruction that is being replaced, whose marks and location new ones take.
    replaced: Inst,
}

pub fn run(
    function: &mut Function,
    declarations: &mut Declarations,
    network: &Network,
    lifted: &Lifted,
    live: &LiveLanes,
    style: Style,
) {
    let mut body = std::mem::take(&mut function.body);
    let mut emitter = Emitter {
        function,
        declarations,
        network,
        lifted,
        live,
        homes: vec![None; network.len() as usize],
        blocks: SecondaryMap::new(),
        is_open: Vec::new(),
        block: 0,
        stmts: Vec::new(),
        numbering: HashMap::new(),
        renames: Renames::default(),
        style,
        replaced: Inst::new(Kind::Undef, Type::Void, &[]),
    };
    emitter.block(&mut body, &[]);
    function.body = body;
}

pub fn floats(count: usize) -> Shape {
    Scalar::F32.times(count as u8)
}

impl Emitter<'_> {
    fn is_in_scope(&self, value: Value) -> bool {
        self.is_open[self.blocks[value]]
    }

    pub fn number(&mut self, number: Number) -> Value {
        let ty = number.shape.into();
        self.function
            .free_value(Kind::Const(self.declarations.constants.intern(Constant::Number(number))), ty)
    }

    pub fn pure(&mut self, op: Op, shape: Shape, args: &[Value]) -> Value {
        let key = (op, Type::from(shape), Args::from_slice(args));
        if let Some(&known) = self.numbering.get(&key).filter(|&&known| self.is_in_scope(known)) {
            return known;
        }
        let flags = if op.is_move() { Default::default() } else { self.replaced.flags };
        let inst = Inst { flags, location: self.replaced.location, ..Inst::new(Kind::Pure(op), key.1, args) };
        let value = self.function.add(inst);
        self.blocks[value] = self.block;
        self.stmts.push(Stmt::Inst(value));
        self.numbering.insert(key, value);
        value
    }

    pub fn home(&self, signed: Signed) -> Option<Home> {
        let home = match self.network[signed.node()].def {
            Def::Leaf(value, lane) => Home { value, lane, is_negated: false },
            _ => self.homes[signed.node() as usize].filter(|home| self.is_in_scope(home.value))?,
        };
        Some(Home { is_negated: home.is_negated != signed.is_negated(), ..home })
    }

    /// The home of a node, unless that is scalar arithmetic which a vector would rather do again.
    pub fn packed_home(&self, signed: Signed) -> Option<Home> {
        let is_lone = |home: &Home| {
            let inst = &self.function[home.value];
            inst.ty == Type::F32
                && inst.args.iter().all(|&arg| self.function[arg].ty == Type::F32)
                && self.network[signed.node()].is_arithmetic()
        };
        self.home(signed).filter(|home| !(self.style == Style::Repacked && is_lone(home)))
    }

    /// The home that serves one of `lanes`.
    pub fn home_for(&self, lanes: &[Signed], lane: Signed) -> Option<Home> {
        if lanes.len() == 1 { self.home(lane) } else { self.packed_home(lane) }
    }

    /// The vector or the column of a matrix in which a home lies.
    pub fn vector_of(&self, home: Home) -> Option<(Value, u8)> {
        let shape = self.function[home.value].ty.shape().filter(|shape| !shape.is_scalar())?;
        Some((home.value, home.lane / shape.rows))
    }

    fn house(&mut self, signed: Signed, value: Value, lane: u8) {
        if self.packed_home(signed).is_none() {
            self.homes[signed.node() as usize] = Some(Home { value, lane, is_negated: signed.is_negated() });
        }
    }

    pub fn settle(&mut self, lanes: &[Signed], value: Value) {
        lanes.iter().zip(0..).for_each(|(&signed, lane)| self.house(signed, value, lane));
    }

    /// Lanes that all lie in one column of one value, with one sign.
    pub fn gather(&mut self, lanes: &[Signed]) -> Option<Value> {
        let homes: SmallVec<[Home; 4]> =
            lanes.iter().map(|&lane| self.home_for(lanes, lane)).collect::<Option<_>>()?;
        let Home { mut value, lane, is_negated } = homes[0];
        let source = self.function[value].ty.shape().expect("a number");
        let place = |home: &Home| (home.value, home.lane / source.rows, home.is_negated);
        if homes.iter().any(|home| place(home) != place(&homes[0])) {
            return None;
        }
        if source.is_matrix() {
            let column = self.number(Number::index((lane / source.rows).into()));
            value = self.pure(Op::Extract, source.parts().0, &[value, column]);
        }
        let indices =
            Tensor::from_fn(Scalar::I32.times(lanes.len() as u8), |at| (homes[at].lane % source.rows).into());
        if !indices.lanes.iter().copied().eq(0..source.rows.into()) {
            let (op, indices) =
                (if lanes.len() == 1 { Op::Extract } else { Op::Swizzle }, self.number(indices));
            value = self.pure(op, floats(lanes.len()), &[value, indices]);
        }
        Some(if is_negated { self.pure(Op::FNeg, floats(lanes.len()), &[value]) } else { value })
    }

    /// The new form of a column. A lane that nobody reads is left undefined.
    fn column(&mut self, value: Value, first: usize, rows: usize) -> Value {
        let is_live = |row: &usize| self.live[value] >> (first + row) & 1 == 1;
        let rows_read: SmallVec<[usize; 4]> = (0..rows).filter(is_live).collect();
        let lanes: Lanes =
            rows_read.iter().map(|row| self.network.resolve(self.lifted.lanes(value)[first + row])).collect();
        if lanes.is_empty() {
            return self.function.undef(floats(rows).into());
        }
        let read = self.vector(&lanes);
        match lanes.len() {
            count if count == rows => read,
            1 => self.pure(Op::Splat, floats(rows), &[read]),
            _ => {
                let index = |row: usize| rows_read.iter().position(|&read| read == row).unwrap_or(0) as u64;
                let indices = self.number(Tensor::from_fn(Scalar::I32.times(rows as u8), index));
                self.pure(Op::Swizzle, floats(rows), &[read, indices])
            }
        }
    }

    fn is_regrouped(&self, node: NodeId) -> bool {
        matches!(self.network[node].def, Def::Same(_))
    }

    /// Says whether the instruction stays.
    fn instruction(&mut self, value: Value) -> bool {
        let lifted = self.lifted;
        let inst = &self.function[value];
        let is_repacked = self.style == Style::Repacked
            && inst.kind == Kind::Pure(Op::Construct)
            && self.function[inst.args[0]].ty == Type::F32
            && !lifted.lanes(value).is_empty();
        // A view of what was replaced reads its lanes from where they now are.
        let is_outdated = matches!(inst.kind, Kind::Pure(Op::Extract | Op::Swizzle))
            && self.renames.get(inst.args[0]) != inst.args[0]
            && !lifted.lanes(value).is_empty();
        if !is_repacked
            && !is_outdated
            && !lifted.steps(value).iter().any(|step| self.is_regrouped(step.node()))
        {
            self.renames.apply(&mut self.function[value].args);
            return true;
        }
        self.replaced = Inst { flags: self.lifted.marks, ..inst.clone() };
        let shape = self.replaced.ty.shape().expect("a float");
        let rows = usize::from(shape.rows);
        let columns: Args =
            (0..shape.lanes()).step_by(rows).map(|first| self.column(value, first, rows)).collect();
        let new = if shape.is_matrix() { self.pure(Op::Construct, shape, &columns) } else { columns[0] };
        self.renames.set(value, new);
        false
    }

    fn block(&mut self, block: &mut Block, params: &[Value]) {
        let inner = self.is_open.len();
        let outer = (std::mem::replace(&mut self.block, inner), std::mem::take(&mut self.stmts));
        self.is_open.push(true);
        params.iter().for_each(|&param| self.blocks[param] = inner);
        for mut stmt in std::mem::take(&mut block.stmts) {
            match &mut stmt {
                &mut Stmt::Inst(value) if !self.instruction(value) => continue,
                Stmt::Inst(_) => {}
                Stmt::Branch(branch) => {
                    branch.selector = self.renames.get(branch.selector);
                    branch.arms.iter_mut().for_each(|arm| self.block(arm, &[]));
                }
                Stmt::Loop(repeat) => {
                    self.renames.apply(&mut repeat.inits);
                    self.block(&mut repeat.body, &repeat.params);
                }
            }
            for &value in stmt.results() {
                self.blocks[value] = self.block;
                // Its unread lanes may have lost their operands.
                let (lifted, live) = (self.lifted, self.live[value]);
                let lanes = lifted.lanes(value).iter().zip(0..).filter(|(_, lane)| live >> lane & 1 == 1);
                lanes.for_each(|(&signed, lane)| self.house(signed, value, lane));
            }
            self.stmts.push(stmt);
        }
        self.renames.apply(&mut block.exit.args);
        block.stmts = std::mem::take(&mut self.stmts);
        self.is_open[inner] = false;
        (self.block, self.stmts) = outer;
    }
}
