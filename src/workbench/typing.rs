//! Lists the ways in which a pattern can be typed.

use crate::ir::{
    Constant, Declarations, Number, Op, Operand, Scalar, Shape, Signature, Type, TypeDef, TypeKind,
};
use crate::rules::{Expr, Rule};
use smallvec::{SmallVec, smallvec};
use std::sync::{LazyLock, OnceLock};

/// The search gives up after so many typings, or so many steps.
pub const MAX_TYPINGS: usize = 20_000;
const MAX_STEPS: usize = 4_000_000;

/// The commonest come first, so that counterexamples use them.
const SCALARS: [Scalar; 8] = [
    Scalar::I32,
    Scalar::F32,
    Scalar::BOOL,
    Scalar::int(8),
    Scalar::int(16),
    Scalar::float(16),
    Scalar::int(64),
    Scalar::float(64),
];

/// Arrays of two to four integers, which stand for every aggregate.
pub static DECLARATIONS: LazyLock<Declarations> = LazyLock::new(|| {
    let mut declarations = Declarations::default();
    for length in 2..=4 {
        let length = declarations.constants.intern(Constant::Number(Number::index(length)));
        let kind = TypeKind::Array { element: Type::I32, length: Some(Operand::Const(length, Type::I32)) };
        declarations.types.push(TypeDef { kind, annotations: Vec::new() });
    }
    declarations
});

/// Every type that a variable can have, scalars first.
static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| {
    let plain = (1..=4).flat_map(|rows| SCALARS.map(|scalar| scalar.times(rows)));
    let sizes = (2..=4).flat_map(|rows| (2..=4).map(move |columns| (rows, columns)));
    let matrices = sizes.flat_map(|(rows, columns)| {
        [32, 16, 64].map(|bits| Shape { scalar: Scalar::float(bits), rows, columns })
    });
    plain.chain(matrices).map(Type::Num).chain(DECLARATIONS.types.keys().map(Type::Def)).collect()
});

/// The lanes that hold a value: an array's are those of a vector.
pub fn lanes_of(ty: Type) -> Shape {
    ty.shape().unwrap_or_else(|| Scalar::I32.times(DECLARATIONS.member_count(ty).expect("an array") as u8))
}

/// The type of an operation, whatever its constant index may be if `last` does not give it.
pub fn result_type(op: Op, operands: &[Type], last: Option<&Number>, wanted: Option<Type>) -> Option<Type> {
    let any_index = Number::splat(lanes_of(*operands.last()?), 0);
    op.result_type(operands, last.or(Some(&any_index)), wanted, &DECLARATIONS)
}

/// One way to type an operation.
#[derive(Debug, PartialEq)]
pub struct Overload {
    pub operands: SmallVec<[Type; 4]>,
    pub result: Type,
}

/// The lists of operand types that are worth offering to an operation.
fn operand_lists(signature: Signature) -> Vec<SmallVec<[Type; 4]>> {
    let alike = |count: usize| TYPES.iter().map(move |&ty| smallvec![ty; count]);
    match (signature, signature.arity()) {
        (_, None) => (2..=4).flat_map(alike).collect(),
        (Signature::Same(..) | Signature::Test(..) | Signature::Reduce(..), Some(count)) => {
            alike(count).collect()
        }
        (_, Some(count)) => (1..count).fold(alike(1).collect(), |lists: Vec<SmallVec<[Type; 4]>>, at| {
            let extend = |list: &SmallVec<[Type; 4]>| {
                // Past two operands, every operation takes scalars or a type that it already has.
                let is_free = at == 1 && count <= 3;
                let fits = |ty: &&Type| is_free || lanes_of(**ty).is_scalar() || list.contains(ty);
                TYPES
                    .iter()
                    .filter(fits)
                    .map(|&ty| list.iter().copied().chain([ty]).collect())
                    .collect::<Vec<_>>()
            };
            lists.iter().flat_map(extend).collect()
        }),
    }
}

/// Every way to type an operation.
pub fn overloads(op: Op) -> &'static [Overload] {
    static KNOWN: [OnceLock<Vec<Overload>>; Op::ALL.len()] = [const { OnceLock::new() }; Op::ALL.len()];
    KNOWN[op as usize].get_or_init(|| {
        let mut overloads: Vec<Overload> = Vec::new();
        for operands in operand_lists(op.signature()) {
            let is_open = operands.len() == 1 || op == Op::Construct;
            let wanted = if is_open { &TYPES[..] } else { &[] };
            let mut results: Vec<Type> = (wanted.iter().copied().map(Some).chain([None]))
                .filter_map(|wanted| result_type(op, &operands, None, wanted))
                .collect();
            results.sort_by_key(|result| TYPES.iter().position(|ty| ty == result));
            results.dedup();
            overloads
                .extend(results.into_iter().map(|result| Overload { operands: operands.clone(), result }));
        }
        overloads
    })
}

/// The overload of each operation in a pattern, outermost and leftmost first.
pub type Typing = Vec<&'static Overload>;

struct Search<'r> {
    pending: Vec<(&'r Expr, Option<Type>)>,
    variables: Vec<Option<Type>>,
    typing: Typing,
    found: Vec<Typing>,
    steps: usize,
}

/// The typings of a rule's pattern, and whether those are all that it has.
pub fn of(rule: &Rule) -> (Vec<Typing>, bool) {
    let mut search = Search {
        pending: vec![(&rule.left, None)],
        variables: vec![None; rule.variables.len()],
        typing: Vec::new(),
        found: Vec::new(),
        steps: 0,
    };
    search.next();
    let is_complete = !search.is_spent();
    (search.found, is_complete)
}

impl Search<'_> {
    fn is_spent(&self) -> bool {
        self.found.len() > MAX_TYPINGS || self.steps > MAX_STEPS
    }

    fn next(&mut self) {
        self.steps += 1;
        let Some((expr, ty)) = self.pending.pop() else { return self.found.push(self.typing.clone()) };
        match *expr {
            _ if self.is_spent() => {}
            Expr::Var(index) => {
                let known = std::mem::replace(&mut self.variables[index], ty);
                if known.is_none() || known == ty {
                    self.next();
                }
                self.variables[index] = known;
            }
            Expr::Literal(literal) => {
                if ty.and_then(Type::shape).and_then(|shape| literal.lane(shape.scalar)).is_some() {
                    self.next();
                }
            }
            Expr::Op(op, ref operands) => {
                let fits = |overload: &&Overload| {
                    ty.is_none_or(|ty| ty == overload.result)
                        && (operands[0] == Expr::Rest || operands.len() == overload.operands.len())
                };
                for overload in overloads(op).iter().filter(fits) {
                    let known = self.pending.len();
                    self.typing.push(overload);
                    self.pending
                        .extend(operands.iter().zip(overload.operands.iter().copied().map(Some)).rev());
                    self.next();
                    self.pending.truncate(known);
                    self.typing.pop();
                }
            }
            _ => self.next(),
        }
        self.pending.push((expr, ty));
    }
}
