//! Writes what was regrouped back into the function, as vectors where lanes are computed alike.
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

type Lanes = SmallVec<[Signed; 4]>;

/// A lane of a value that holds a node or its negation.
#[derive(Clone, Copy)]
struct Home {
    value: Value,
    lane: u8,
    is_negated: bool,
}

struct Emitter<'e> {
    function: &'e mut Function,
    declarations: &'e mut Declarations,
    network: &'e Network,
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
    /// The instruction that is being replaced, whose marks and location new ones take.
    replaced: Inst,
}

pub fn run(
    function: &mut Function,
    declarations: &mut Declarations,
    network: &Network,
    lifted: &Lifted,
    live: &LiveLanes,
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
        replaced: Inst::new(Kind::Undef, Type::Void, &[]),
    };
    emitter.block(&mut body, &[]);
    function.body = body;
}

fn floats(count: usize) -> Shape {
    Scalar::F32.times(count as u8)
}

impl Emitter<'_> {
    fn is_in_scope(&self, value: Value) -> bool {
        self.is_open[self.blocks[value]]
    }

    fn number(&mut self, number: Number) -> Value {
        let ty = number.shape.into();
        self.function
            .free_value(Kind::Const(self.declarations.constants.intern(Constant::Number(number))), ty)
    }

    fn pure(&mut self, op: Op, shape: Shape, args: &[Value]) -> Value {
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

    fn home(&self, signed: Signed) -> Option<Home> {
        let home = match self.network[signed.node()].def {
            Def::Leaf(value, lane) => Home { value, lane, is_negated: false },
            _ => self.homes[signed.node() as usize].filter(|home| self.is_in_scope(home.value))?,
        };
        Some(Home { is_negated: home.is_negated != signed.is_negated(), ..home })
    }

    fn settle(&mut self, lanes: &[Signed], value: Value) {
        for (&signed, lane) in lanes.iter().zip(0..) {
            if self.home(signed).is_none() {
                self.homes[signed.node() as usize] =
                    Some(Home { value, lane, is_negated: signed.is_negated() });
            }
        }
    }

    /// Lanes that all lie in one column of one value, with one sign.
    fn gather(&mut self, lanes: &[Signed]) -> Option<Value> {
        let homes: SmallVec<[Home; 4]> = lanes.iter().map(|&lane| self.home(lane)).collect::<Option<_>>()?;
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

    /// How well two nodes would go together as lanes of one vector.
    fn affinity(&self, a: Signed, b: Signed) -> u32 {
        let kind = |signed: Signed| std::mem::discriminant(&self.network[signed.node()].def);
        match (self.home(a), self.home(b)) {
            _ if a.abs() == b.abs() => 4,
            (Some(a), Some(b)) => 1 + 2 * u32::from(a.value == b.value),
            (None, None) => 2 * u32::from(kind(a) == kind(b)),
            _ => 0,
        }
    }

    /// A lane's definition with its sign moved inside, if it can be.
    fn definition(&self, lane: Signed) -> Option<Def> {
        let turn = |operand: Signed| operand.negated_if(lane.is_negated());
        Some(match self.network[lane.node()].def.map(|operand| self.network.resolve(operand)) {
            def @ (Def::Add(_) | Def::Rcp(_)) => def.map(turn),
            Def::Mul([a, b]) => Def::Mul([turn(a), b]),
            Def::Fma([a, b, c]) => Def::Fma([turn(a), b, turn(c)]),
            Def::Mix([a, b, t]) => Def::Mix([turn(a), turn(b), t]),
            def => return Some(def).filter(|_| !lane.is_negated()),
        })
    }

    /// The first two operands of each lane, exchanged wherever that makes the lanes more alike.
    fn align(&self, defs: &[Def]) -> [Lanes; 2] {
        let mut columns = [Lanes::new(), Lanes::new()];
        for def in defs {
            let mut pair = [def.operands()[0], def.operands()[1]];
            if let (Some(&left), Some(&right)) = (columns[0].last(), columns[1].last()) {
                let fit = |[a, b]: [Signed; 2]| self.affinity(left, a) + self.affinity(right, b);
                pair = if fit([pair[1], pair[0]]) > fit(pair) { [pair[1], pair[0]] } else { pair };
            }
            columns.iter_mut().zip(pair).for_each(|(column, operand)| column.push(operand));
        }
        columns
    }

    /// Whether it takes fewer instructions to compute the negation of these lanes.
    fn prefers_negation(&self, lanes: &[Signed]) -> bool {
        lanes.iter().all(|&lane| match (self.home(lane), self.network[lane.node()].def) {
            (_, Def::Const(_)) => lane.is_negated(),
            (Some(home), _) => home.is_negated,
            (None, Def::Add([a, b])) => {
                a.is_negated() == b.is_negated() && lane.is_negated() != a.is_negated()
            }
            _ => lane.is_negated(),
        })
    }

    /// Some lanes or their negation, and whether it is the latter.
    fn unsigned(&mut self, lanes: &[Signed]) -> (Value, bool) {
        let is_negated = self.prefers_negation(lanes);
        (self.vector(&lanes.iter().map(|lane| lane.negated_if(is_negated)).collect::<Lanes>()), is_negated)
    }

    /// The product of the first two operands or its negation, and whether it is the latter.
    fn product(&mut self, defs: &[Def]) -> (Value, bool) {
        let [mut left, mut right] = self.align(defs);
        let divisor = |&lane: &Signed| match self.definition(lane) {
            Some(Def::Rcp(divisor))
                if self.home(lane).is_none() && self.network[lane.node()].readers as usize <= defs.len() =>
            {
                Some(divisor)
            }
            _ => None,
        };
        let quotient = |(dividend, reciprocal): (&Lanes, &Lanes)| {
            Some([dividend.clone(), reciprocal.iter().map(divisor).collect::<Option<_>>()?])
        };
        if let Some(operands) = [(&left, &right), (&right, &left)].into_iter().find_map(quotient) {
            let [(dividend, flips), (divisor, flips_back)] = operands.map(|lanes| self.unsigned(&lanes));
            return (self.pure(Op::FDiv, floats(defs.len()), &[dividend, divisor]), flips != flips_back);
        }
        let is_constant = |lanes: &Lanes| lanes.iter().all(|&lane| self.network.number(lane).is_some());
        if is_constant(&left) {
            std::mem::swap(&mut left, &mut right);
        }
        // The signs gather on the right, where a constant takes them for nothing.
        for (left, right) in left.iter_mut().zip(&mut right) {
            let flips = self.prefers_negation(&[*left]);
            (*left, *right) = (left.negated_if(flips), right.negated_if(flips));
        }
        let is_constant = is_constant(&right);
        let left = self.vector(&left);
        let (right, is_negated) =
            if is_constant { (self.vector(&right), false) } else { self.unsigned(&right) };
        (self.pure(Op::FMul, floats(defs.len()), &[left, right]), is_negated)
    }

    /// A sum of products that takes the lanes of a vector in turn.
    fn dot(&mut self, mut def: Def) -> Option<Value> {
        let mut products: SmallVec<[Def; 4]> = SmallVec::from_slice(&[def]);
        while let Def::Fma([_, _, rest]) = def {
            let is_private =
                products.len() < 4 && self.network[rest.node()].readers <= 1 && self.home(rest).is_none();
            def =
                self.definition(rest).filter(|def| is_private && matches!(def, Def::Fma(_) | Def::Mul(_)))?;
            products.push(def);
        }
        let [left, right] = self.align(&products);
        let source = |lane: &Signed| self.home(*lane).map(|home| home.value);
        let is_vector = |lanes: &&Lanes| {
            lanes.iter().all(|lane| source(lane).is_some() && source(lane) == source(&lanes[0]))
        };
        let guide = [&left, &right].into_iter().find(is_vector)?;
        let mut order: SmallVec<[usize; 4]> = (0..guide.len()).collect();
        order.sort_by_key(|&at| self.home(guide[at]).map(|home| home.lane));
        let flips: SmallVec<[bool; 4]> = guide.iter().map(|&lane| self.prefers_negation(&[lane])).collect();
        let operands = [left, right]
            .map(|lanes| order.iter().map(|&at| lanes[at].negated_if(flips[at])).collect::<Lanes>());
        let operands = operands.map(|lanes| self.vector(&lanes));
        Some(self.pure(Op::Dot, floats(1), &operands))
    }

    /// Lanes that are all computed by one kind of operation.
    fn operation(&mut self, lanes: &[Signed]) -> Option<Value> {
        let defs: SmallVec<[Def; 4]> =
            lanes.iter().map(|&lane| self.definition(lane)).collect::<Option<_>>()?;
        let kind = |def: &Def| {
            (std::mem::discriminant(def), if let Def::Function(op, _) = def { Some(*op) } else { None })
        };
        if defs.iter().any(|def| kind(def) != kind(&defs[0]))
            || lanes.iter().any(|&lane| self.home(lane).is_some())
        {
            return None;
        }
        let (shape, column) =
            (floats(lanes.len()), |at: usize| defs.iter().map(|def| def.operands()[at]).collect::<Lanes>());
        let terms = match defs[0] {
            Def::Add(_) => self.align(&defs).map(|terms| self.unsigned(&terms)),
            Def::Fma(_) => match (lanes.len() == 1).then(|| self.dot(defs[0])).flatten() {
                Some(dot) => return Some(dot),
                None => [self.unsigned(&column(2)), self.product(&defs)],
            },
            Def::Mul(_) => {
                let (product, is_negated) = self.product(&defs);
                return Some(if is_negated { self.pure(Op::FNeg, shape, &[product]) } else { product });
            }
            Def::Mix(_) => {
                let operands = [0, 1, 2].map(|at| self.vector(&column(at)));
                return Some(self.pure(Op::Mix, shape, &operands));
            }
            Def::Rcp(_) => {
                let operands =
                    [self.vector(&Lanes::from_elem(Signed::ONE, lanes.len())), self.vector(&column(0))];
                return Some(self.pure(Op::FDiv, shape, &operands));
            }
            Def::Function(op, _) => {
                let operand = self.vector(&column(0));
                return Some(self.pure(op, shape, &[operand]));
            }
            Def::Leaf(..) | Def::Const(_) | Def::Same(_) => return None,
        };
        Some(match terms {
            [(a, false), (b, false)] => self.pure(Op::FAdd, shape, &[a, b]),
            [(a, false), (b, true)] | [(b, true), (a, false)] => self.pure(Op::FSub, shape, &[a, b]),
            [(a, true), (b, true)] => {
                let negated = self.pure(Op::FNeg, shape, &[a]);
                self.pure(Op::FSub, shape, &[negated, b])
            }
        })
    }

    /// A scalar or a vector with these lanes.
    fn vector(&mut self, lanes: &[Signed]) -> Value {
        let shape = floats(lanes.len());
        let bits = |&lane: &Signed| Some(Scalar::F32.nearest(self.network.number(lane)?));
        if let Some(lanes) = lanes.iter().map(bits).collect() {
            return self.number(Tensor { shape, lanes });
        } else if lanes.len() > 1 && lanes.iter().all(|&lane| lane == lanes[0]) {
            let scalar = self.vector(&lanes[..1]);
            return self.pure(Op::Splat, shape, &[scalar]);
        } else if let Some(gathered) = self.gather(lanes) {
            return gathered;
        }
        let value = crate::deeper(|| {
            self.operation(lanes).unwrap_or_else(|| match *lanes {
                [negated] => {
                    let operand = self.vector(&[-negated]);
                    self.pure(Op::FNeg, shape, &[operand])
                }
                _ => {
                    let scalars: Args = lanes.iter().map(|&lane| self.vector(&[lane])).collect();
                    self.pure(Op::Construct, shape, &scalars)
                }
            })
        });
        self.settle(lanes, value);
        value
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
        if !lifted.steps(value).iter().any(|step| self.is_regrouped(step.node())) {
            self.renames.apply(&mut self.function[value].args);
            return true;
        }
        self.replaced = self.function[value].clone();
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
                let lanes = self
                    .lifted
                    .lanes(value)
                    .iter()
                    .zip(0..)
                    .filter(|(_, lane)| self.live[value] >> lane & 1 == 1);
                for (&signed, lane) in lanes {
                    if self.home(signed).is_none() {
                        self.homes[signed.node() as usize] =
                            Some(Home { value, lane, is_negated: signed.is_negated() });
                    }
                }
            }
            self.stmts.push(stmt);
        }
        self.renames.apply(&mut block.exit.args);
        block.stmts = std::mem::take(&mut self.stmts);
        self.is_open[inner] = false;
        (self.block, self.stmts) = outer;
    }
}
