//! Makes a shader of one side of a case, and runs it in the interpreter.

use super::case::{Case, Term, TermId};
use super::typing::lanes_of;
use crate::interp::{self, Inputs};
use crate::ir::{Class, Module, Number, Op, Type};

const DECLARATIONS: &str = "capability Shader Int8 Int16 Int64 Float16 Float64
entry GLCompute
buffer result: array(i64 16)
$array2 = array(i32 2)
$array3 = array(i32 3)
$array4 = array(i32 4)
";

fn type_name(ty: Type) -> String {
    ty.shape().map_or(format!("$array{}", lanes_of(ty).rows), |shape| shape.to_string())
}

fn constant(ty: Type, number: &Number) -> String {
    let scalar = number.shape.scalar;
    let lane = |&lane: &u64| match (scalar.class, scalar.to_float(lane)) {
        (Class::Bool, _) => format!("{} ", lane != 0),
        (Class::Float, value) if value.is_nan() => format!("nan.{lane:#x} "),
        (Class::Float, value) => format!("{value:?} "),
        _ => format!("{lane:#x} "),
    };
    format!("{}({})", type_name(ty), number.lanes.iter().map(lane).collect::<String>())
}

/// What a shader from [`Case::shader`] computes.
pub fn result(shader: &Module, ty: Type) -> Option<Number> {
    let outputs = interp::run(shader, 0, &Inputs::tame(shader, 0, 0).ok()?).ok()?;
    let (words, _) = outputs.buffers.values().next()?.first()?.bytes.as_chunks();
    Some(Number::from_fn(lanes_of(ty), |lane| u64::from_le_bytes(words[lane])))
}

impl Case {
    fn expression(&self, inputs: &[Number], term: TermId) -> Option<String> {
        let (ref term, ty) = self.terms[term];
        Some(match term {
            Term::Input(input) => constant(ty, &inputs[*input]),
            Term::Number(number) => constant(ty, number),
            // A case has read the operands in the source lane already.
            Term::Op(op, operands) if op.crosses_lanes() => {
                let [value, exec] = [0, 2].map(|at| self.expression(inputs, operands[at]));
                format!("(select {} {} {})", exec?, value?, constant(ty, &Number::splat(lanes_of(ty), 0)))
            }
            Term::Op(op, operands) => {
                let operand = |(at, &term): (usize, &TermId)| {
                    let is_index =
                        matches!(op, Op::Extract | Op::Swizzle | Op::Insert) && at + 1 == operands.len();
                    match is_index {
                        true => Some(constant(self.terms[term].1, &self.replay(inputs, term)?)),
                        false => self.expression(inputs, term),
                    }
                };
                let operands: Vec<String> =
                    operands.iter().enumerate().map(operand).collect::<Option<_>>()?;
                let name = if op.is_phi() { Op::Select.name() } else { op.name() };
                format!("({name}:{} {})", type_name(ty), operands.join(" "))
            }
        })
    }

    /// A compute shader that stores each lane of a term as a 64-bit word.
    pub fn shader(&self, inputs: &[Number], term: TermId) -> Option<Module> {
        let shape = lanes_of(self.terms[term].1);
        let mut text = format!("{DECLARATIONS}%value = copy {}\n", self.expression(inputs, term)?);
        for at in 0..shape.lanes() {
            let rows = usize::from(shape.rows);
            let lane = match (shape.is_scalar(), shape.is_matrix()) {
                (true, _) => "%value".to_owned(),
                (_, true) => format!("(extract (extract %value {}) {})", at / rows, at % rows),
                _ => format!("(extract %value {at})"),
            };
            let word = match (shape.scalar.class, shape.scalar.bits) {
                (Class::Bool, _) => format!("(select {lane} i64(1) i64(0))"),
                (_, 64) => format!("(bitcast:i64 {lane})"),
                (_, bits) => format!("(uconvert:i64 (bitcast:i{bits} {lane}))"),
            };
            text += &format!("store @result[0 {at}] {word}\n");
        }
        Module::from_text(&text).ok()
    }

    /// The value of a term, as the interpreter gives it.
    pub fn replay(&self, inputs: &[Number], term: TermId) -> Option<Number> {
        result(&self.shader(inputs, term)?, self.terms[term].1)
    }
}
