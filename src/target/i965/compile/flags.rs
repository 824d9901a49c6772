//! Booleans: in the flags for branches and selects, and otherwise as 0 or all ones in a register.

use super::emit::{Emitter, Site};
use super::operand::{Operand, Target};
use crate::ir::{Op, Value};
use crate::target::i965::isa::Type::{self, D, F, UD};
use crate::target::i965::isa::{
    Condition, Flag, Generation, Instruction, Opcode, Options, Predicate, Quantifier,
};
use cranelift_entity::SecondaryMap;

/// In a fragment shader that needs it: the pixels that are neither helpers nor discarded.
pub const LIVE: Flag = Flag(2);

/// A flag, which is set where a boolean is true, or else where it is false.
#[derive(Clone, Copy, PartialEq)]
pub struct Test {
    pub flag: Flag,
    pub inverse: bool,
}

impl Test {
    pub fn inverted_if(self, does: bool) -> Self {
        Self { inverse: self.inverse != does, ..self }
    }
}

/// What each flag holds, and whether it is the opposite.
pub type Held = [Option<(Value, bool)>; 4];

#[derive(Default)]
pub struct FlagState {
    pub held: Held,
    /// The last instruction that read or wrote each.
    touched: [Site; 4],
    /// How often each boolean has been tested.
    tested: SecondaryMap<Value, u32>,
    /// One that must not be taken.
    pinned: Option<Flag>,
}

impl FlagState {
    /// Forgets what was not held at an earlier point as well.
    pub fn keep_only(&mut self, earlier: &Held) {
        self.held.iter_mut().zip(earlier).for_each(|(own, earlier)| *own = own.filter(|_| own == earlier));
    }
}

/// The condition and the type of the comparison that gives an operation, and whether it gives the opposite.
fn comparison(op: Op) -> Option<(Condition, Type, bool)> {
    use Condition::*;
    Some(match op {
        Op::IEq => (Equal, D, false),
        Op::INe => (NotEqual, D, false),
        Op::SLt => (Less, D, false),
        Op::SLe => (LessOrEqual, D, false),
        Op::SGt => (Greater, D, false),
        Op::SGe => (GreaterOrEqual, D, false),
        Op::ULt => (Less, UD, false),
        Op::ULe => (LessOrEqual, UD, false),
        Op::UGt => (Greater, UD, false),
        Op::UGe => (GreaterOrEqual, UD, false),
        Op::FEq => (Equal, F, false),
        Op::FUNe => (NotEqual, F, false),
        Op::FLt | Op::FUGe => (Less, F, op == Op::FUGe),
        Op::FLe | Op::FUGt => (LessOrEqual, F, op == Op::FUGt),
        Op::FGt | Op::FULe => (Greater, F, op == Op::FULe),
        Op::FGe | Op::FULt => (GreaterOrEqual, F, op == Op::FULt),
        _ => return None,
    })
}

pub fn is_comparison(op: Op) -> bool {
    comparison(op).is_some() || matches!(op, Op::FNe | Op::FUEq)
}

/// The condition that holds exactly where another does not. A NaN leaves no order one.
fn opposite(condition: Condition, ty: Type) -> Option<Condition> {
    use Condition::*;
    let pairs = [(Equal, NotEqual), (Less, GreaterOrEqual), (Greater, LessOrEqual)];
    let mut pairs = pairs[..if ty == F { 1 } else { 3 }].iter();
    pairs.find_map(|&(a, b)| (a == condition).then_some(b).or((b == condition).then_some(a)))
}

/// One instruction that sets a flag.
struct Probe {
    opcode: Opcode,
    condition: Condition,
    ty: Type,
    operands: [Operand; 2],
}

impl Emitter<'_> {
    /// A boolean without the operations that a test sees through, and whether they invert it.
    fn bare(&self, mut value: Value) -> (Value, bool) {
        let mut is_inverted = false;
        while let Some((op @ (Op::Not | Op::Splat | Op::Copy), x)) = self.pure(value) {
            (value, is_inverted) = (x[0], is_inverted != (op == Op::Not));
        }
        (value, is_inverted)
    }

    /// The flag that is least missed, among those that have gone untouched since a site.
    fn free_flag(&self, since: Site) -> Option<Flag> {
        let state = &self.flags;
        let is_wanted =
            |at: usize| state.held[at].is_some_and(|(own, _)| state.tested[own] < self.survey.uses[own]);
        let is_taken = |flag: Flag| state.pinned == Some(flag) || flag == LIVE && self.survey.tracks_pixels;
        let free = (0..4).filter(|&at| !is_taken(Flag(at as u8)) && state.touched[at] <= since);
        free.min_by_key(|&at| is_wanted(at).then_some(state.touched[at])).map(|at| Flag(at as u8))
    }

    /// A flag that the next instruction may overwrite.
    pub fn take_flag(&mut self) -> Flag {
        let flag = self.free_flag(self.site()).expect("at most two are taken");
        self.flags.held[usize::from(flag.0)] = None;
        flag
    }

    /// Makes the last instruction use a flag, and limits it to the channels that pass a test.
    pub fn predicate(&mut self, test: Test) {
        self.touch(test.flag).predicate =
            Some(Predicate { quantifier: Quantifier::Own, inverse: test.inverse });
    }

    /// Makes the last instruction use a flag.
    pub fn touch(&mut self, flag: Flag) -> &mut Instruction {
        self.flags.touched[usize::from(flag.0)] = self.site();
        let instruction = &mut self.machine_at(self.last_site()).instruction;
        instruction.flag = flag;
        instruction
    }

    fn compare(&mut self, condition: Condition, ty: Type, x: &[Value]) -> Probe {
        let ty = if self.is_half(x[0]) { Type::HF } else { ty };
        let mut operands = [x[0], x[1]]
            .map(|side| if ty == Type::HF { self.half(side) } else { self.typed(side, ty, false) });
        self.legalise(Opcode::Cmp, &mut operands, self.lanes(x[0]));
        Probe { opcode: Opcode::Cmp, condition, ty, operands }
    }

    /// The instruction that sets a flag where a boolean is true, or else where it is false.
    fn probe(&mut self, value: Value, inverse: bool) -> Probe {
        let (value, is_inverted) = self.bare(value);
        let inverse = inverse != is_inverted;
        if let Some((op, x)) = self.pure(value).filter(|_| self.places[value].is_none())
            && let Some((condition, ty, is_opposite)) = comparison(op)
            && let Some(condition) =
                if is_opposite == inverse { Some(condition) } else { opposite(condition, ty) }
        {
            return self.compare(condition, ty, x);
        }
        let condition = if inverse { Condition::Equal } else { Condition::NotEqual };
        Probe { opcode: Opcode::Mov, condition, ty: D, operands: [self.operand(value); 2] }
    }

    fn set_flag(&mut self, probe: &Probe, flag: Flag, to: Target) {
        self.emit(probe.opcode, to, &probe.operands[..probe.opcode.sources()]);
        let switches =
            self.generation == Generation::Haswell && probe.opcode == Opcode::Cmp && to.tuple.is_none();
        let instruction = self.touch(flag);
        instruction.condition = Some(probe.condition);
        instruction.options.set(Options::SWITCH, switches);
    }

    /// Sets a flag from a boolean in the channels where the flag `is_set`, and leaves it in the others.
    pub fn refine(&mut self, flag: Flag, is_set: Option<bool>, value: Value, inverse: bool) {
        let outer = self.flags.pinned.replace(flag);
        let probe = self.probe(value, inverse);
        self.set_flag(&probe, flag, Target::null(probe.ty));
        is_set.into_iter().for_each(|is_set| self.predicate(Test { flag, inverse: !is_set }));
        (self.flags.pinned, self.flags.held[usize::from(flag.0)]) = (outer, None);
    }

    /// Sets a flag in every active channel, or else clears it.
    pub fn force(&mut self, flag: Flag, is_set: bool) {
        let condition = if is_set { Condition::Equal } else { Condition::NotEqual };
        let probe = Probe { opcode: Opcode::Mov, condition, ty: D, operands: [Operand::constant(D, 0); 2] };
        self.set_flag(&probe, flag, Target::null(D));
    }

    /// Has the instruction that computes a value compare it with 0 as well. Gives the flag, if it can.
    fn compare_in_producer(
        &mut self,
        value: Value,
        condition: Condition,
        ty: Type,
        readers: u32,
    ) -> Option<Flag> {
        let site = self.producers[value].filter(|site| site.0 == self.site().0)?;
        // The flags of vec4 code follow the channels that are written, so there the result must go.
        let drops_result = self.survey.uses[value] == readers;
        let flag = self.free_flag(site).filter(|_| drops_result || !self.is_vec4())?;
        let is_vec4 = self.is_vec4();
        let producer = &mut self.machine_at(site).instruction;
        let is_equality = matches!(condition, Condition::Equal | Condition::NotEqual);
        let fits = producer.opcode.takes_condition()
            && !matches!(producer.opcode, Opcode::Sel | Opcode::Cmp | Opcode::Mov | Opcode::Pln)
            && !(producer.opcode == Opcode::Mul && ty != F)
            && (producer.dst.ty == ty || is_equality && producer.dst.ty == UD)
            // An instruction of three sources cannot write to `null`.
            && !(is_vec4 && producer.opcode.sources() == 3)
            && producer.condition.is_none()
            && !producer.has(Options::SATURATE);
        if !fits {
            return None;
        }
        (producer.condition, producer.flag) = (Some(condition), flag);
        if is_vec4 {
            producer.dst = Target::null(producer.dst.ty).dst;
            self.code.blocks[site.0 as usize].insts[site.1 as usize].results.clear();
        }
        self.flags.touched[usize::from(flag.0)] = self.site();
        Some(flag)
    }

    /// Whether a boolean takes several instructions to put in a flag.
    fn is_compound(&self, value: Value) -> bool {
        let (value, _) = self.bare(value);
        self.places[value].is_none()
            && matches!(self.pure(value), Some((Op::And | Op::Or | Op::AndNot | Op::OrNot, _)))
    }

    fn held(&self, value: Value) -> Option<Test> {
        let holds = |(held, at): (&Option<(Value, bool)>, u8)| {
            held.filter(|own| own.0 == value).map(|(_, inverse)| Test { flag: Flag(at), inverse })
        };
        self.flags.held.iter().zip(0..).find_map(holds)
    }

    /// Puts a boolean in a flag, unless one has it.
    pub fn test(&mut self, value: Value) -> Test {
        let (value, is_inverted) = self.bare(value);
        self.flags.tested[value] += 1;
        let test = self.held(value).unwrap_or_else(|| crate::deeper(|| self.new_test(value)));
        self.flags.held[usize::from(test.flag.0)] = Some((value, test.inverse));
        test.inverted_if(is_inverted)
    }

    fn new_test(&mut self, value: Value) -> Test {
        let mut inverse = false;
        let folded = match self.pure(value) {
            // An `and` can test its own result.
            _ if self.places[value].is_some() => self.compare_in_producer(value, Condition::NotEqual, D, 0),
            Some((op @ (Op::And | Op::Or | Op::AndNot | Op::OrNot), x)) => {
                let mut sides = [(x[0], false), (x[1], matches!(op, Op::AndNot | Op::OrNot))];
                sides.sort_by_key(|&(side, _)| {
                    (!self.is_compound(side), self.held(self.bare(side).0).is_none())
                });
                let first = self.test(sides[0].0).inverted_if(sides[0].1);
                let is_open_if_set = matches!(op, Op::And | Op::AndNot) != first.inverse;
                self.refine(first.flag, Some(is_open_if_set), sides[1].0, first.inverse != sides[1].1);
                return first;
            }
            Some((op @ (Op::FNe | Op::FUEq), x)) => {
                let (mut probe, flag) = (self.compare(Condition::Less, F, x), self.take_flag());
                self.set_flag(&probe, flag, Target::null(probe.ty));
                probe.condition = Condition::Greater;
                self.set_flag(&probe, flag, Target::null(probe.ty));
                self.predicate(Test { flag, inverse: true });
                return Test { flag, inverse: op == Op::FUEq };
            }
            Some((op, x)) if let Some((condition, ty, is_opposite)) = comparison(op) => {
                inverse = is_opposite;
                let asks =
                    matches!(self.pure(x[1]), Some((Op::FZeroFor | Op::IZeroFor, of)) if of[0] == x[0]);
                let readers = if self.survey.uses[value] == 1 && self.survey.uses[x[1]] == 1 { 2 } else { 0 };
                asks.then(|| self.compare_in_producer(x[0], condition, ty, readers)).flatten()
            }
            _ => None,
        };
        let flag = folded.unwrap_or_else(|| {
            let (probe, flag) = (self.probe(value, inverse), self.take_flag());
            self.set_flag(&probe, flag, Target::null(probe.ty));
            flag
        });
        Test { flag, inverse }
    }

    /// `then` where a test passes, and elsewhere `otherwise`.
    pub fn choose(
        &mut self,
        test: impl FnOnce(&mut Self) -> Test,
        ty: Type,
        count: u8,
        mut arms: [Operand; 2],
    ) -> Operand {
        let is_swapped = arms[0].source.is_immediate() && !arms[1].source.is_immediate();
        if is_swapped {
            arms.reverse();
        }
        self.legalise(Opcode::Sel, &mut arms, count);
        let (test, tuple) = (test(self), self.register(count));
        self.emit(Opcode::Sel, self.write(tuple, ty), &arms);
        self.predicate(test.inverted_if(is_swapped));
        self.read(tuple, ty)
    }

    pub fn select(&mut self, value: Value, x: &[Value]) -> Operand {
        let (ty, count) = (self.type_of(value), self.lanes(value));
        let arms = [x[1], x[2]].map(|arm| self.typed(arm, ty, true));
        // A boolean in a register is a mask already.
        if let Some(mask) = self.places[x[0]].filter(|_| self.held(x[0]).is_none())
            && arms[1].bits() == Some(0)
            && !arms[0].has_modifiers()
            && !arms[0].is_narrow()
            && arms[0].source.ty != Type::VF
        {
            return self.alu(Opcode::And, D, count, &[mask, arms[0].typed(D)]).typed(ty);
        }
        self.choose(|this| this.test(x[0]), ty, count, arms)
    }

    /// A comparison that writes its result to a register as well.
    pub fn comparing(
        &mut self,
        value: Value,
        condition: Condition,
        ty: Type,
        operands: [Operand; 2],
    ) -> Operand {
        let (flag, tuple) = (self.take_flag(), self.register(self.lanes(value)));
        self.set_flag(&Probe { opcode: Opcode::Cmp, condition, ty, operands }, flag, self.write(tuple, ty));
        self.flags.held[usize::from(flag.0)] = (!self.is_vec4()).then_some((value, false));
        self.read(tuple, D)
    }

    /// Computes a boolean into a register.
    pub fn boolean(&mut self, value: Value, op: Op, x: &[Value]) -> Operand {
        let count = self.lanes(value);
        let opcode = match op {
            Op::And => Opcode::And,
            Op::Or => Opcode::Or,
            Op::Xor => Opcode::Xor,
            Op::Not => Opcode::Not,
            Op::AndNot | Op::OrNot | Op::Xnor => return self.with_complement(op, count, x),
            Op::Select => return self.select(value, x),
            _ if let Some((condition, ty, false)) = comparison(op)
                && !self.is_half(x[0]) =>
            {
                let probe = self.compare(condition, ty, x);
                return self.comparing(value, condition, ty, probe.operands);
            }
            _ => {
                return self.choose(
                    |this| this.test(value),
                    D,
                    count,
                    [u32::MAX, 0].map(|bits| Operand::constant(D, bits)),
                );
            }
        };
        let operands: smallvec::SmallVec<[Operand; 2]> =
            x.iter().map(|&own| crate::deeper(|| self.operand(own))).collect();
        self.alu(opcode, D, count, &operands)
    }
}
