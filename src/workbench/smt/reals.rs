//! The float primitives over the real numbers. `rules/README.md` states the axioms that are used here.

use super::script::Writer;
use super::symbolic::Lane;
use crate::ir::{Op, Scalar};
use hashbrown::HashMap;
use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, PI};

/// The largest whole power that is multiplied out.
const MAX_POWER: f64 = 16.0;

/// The points at which a goal uses each transcendental function.
#[derive(Default)]
pub struct Curves {
    /// `x` and `exp2(x)`, and whether those are so: a logarithm may be of a number that has none.
    exponentials: Vec<[String; 3]>,
    /// `x`, `sin(x)` and `cos(x)`.
    angles: Vec<[String; 3]>,
    /// The variable for each use, by function and operand.
    variables: HashMap<(&'static str, String), String>,
}

impl Writer<'_> {
    /// A variable for `function(operand)`. The first use asserts what `law` says of it.
    fn implicit(
        &mut self,
        function: &'static str,
        operand: &str,
        law: impl FnOnce(&mut Self, &str) -> String,
    ) -> String {
        let key = (function, operand.to_owned());
        self.curves.variables.get(&key).cloned().unwrap_or_else(|| {
            let name = self.declare("Real");
            let law = law(self, &name);
            self.assert(&law);
            self.curves.variables.insert(key, name.clone());
            name
        })
    }

    fn irrational(&mut self, name: &'static str, value: f64) -> String {
        self.has_axioms = true;
        self.implicit(name, "", |_, name| format!("(< {:.9} {name} {:.9})", value - 1e-8, value + 1e-8))
    }

    /// A float stands for the simplest number that rounds to it.
    pub(super) fn real_constant(&mut self, scalar: Scalar, bits: u64) -> String {
        let size = scalar.to_float(bits).abs();
        let is = |value: f64| scalar.to_float(scalar.nearest(value)) == size;
        let multiple = |of: f64, factors: [f64; 4]| factors.into_iter().find(|factor| is(of * factor));
        let term = if !size.is_finite() {
            self.unknown(Op::Copy, "infinity", &[], scalar)
        } else if size % 1.0 == 0.0 || bits.trailing_zeros() >= u32::from(scalar.bits) * 3 / 8 {
            format!("{size:.1100}").trim_end_matches('0').to_owned() + "0"
        } else if is(LOG2_E) || is(LN_2) {
            let log2_e = self.irrational("log2(e)", LOG2_E);
            if is(LN_2) { self.reciprocal(&log2_e) } else { log2_e }
        } else if let Some(factor) = multiple(PI / 180.0, [1.0, 90.0, 180.0, 360.0]) {
            format!("(* (/ {factor:.1} 180.0) {})", self.irrational("pi", PI))
        } else if let Some(factor) = multiple(FRAC_1_PI, [0.5, 1.0, 2.0, 180.0]) {
            let pi = self.irrational("pi", PI);
            format!("(* {factor:.1} {})", self.reciprocal(&pi))
        } else if (1.0 / size).round() > 1.0 && is(1.0 / (1.0 / size).round()) {
            format!("(/ 1.0 {:.1})", (1.0 / size).round())
        } else {
            let mut decimals = (0..17).filter_map(|digits| format!("{size:.digits$e}").parse().ok());
            decimals.find(|&decimal| is(decimal)).unwrap_or(size).to_string()
        };
        if scalar.to_float(bits) < 0.0 { format!("(- {term})") } else { term }
    }

    fn reciprocal(&mut self, a: &str) -> String {
        self.implicit("reciprocal", a, |_, inverse| format!("(or (= {a} 0.0) (= (* {a} {inverse}) 1.0))"))
    }

    fn root(&mut self, a: &str) -> String {
        self.implicit("sqrt", a, |_, root| {
            format!("(and (>= {root} 0.0) (or (< {a} 0.0) (= (* {root} {root}) {a})))")
        })
    }

    fn exp2(&mut self, a: &str) -> String {
        self.implicit("exp2", a, |this, power| {
            this.curves.exponentials.push([a.into(), power.into(), "true".into()]);
            format!("(> {power} 0.0)")
        })
    }

    fn exp(&mut self, a: &str) -> String {
        let log2_e = self.irrational("log2(e)", LOG2_E);
        self.exp2(&format!("(* {a} {log2_e})"))
    }

    fn log2(&mut self, a: &str) -> String {
        self.implicit("log2", a, |this, logarithm| {
            this.curves.exponentials.push([logarithm.into(), a.into(), format!("(> {a} 0.0)")]);
            "true".into()
        })
    }

    fn power(&mut self, a: &str, b: &str, exponent: Option<f64>) -> String {
        let Some(exponent) = exponent.filter(|n| n.abs() <= MAX_POWER && n % 0.5 == 0.0) else {
            let logarithm = self.log2(a);
            return format!("(ite (= {a} 0.0) 0.0 {})", self.exp2(&format!("(* {b} {logarithm})")));
        };
        let half = if exponent % 1.0 == 0.0 { "1.0".to_owned() } else { self.root(a) };
        let product = format!("(* 1.0 {half}{})", format!(" {a}").repeat(exponent.abs() as usize));
        if exponent < 0.0 { self.reciprocal(&product) } else { product }
    }

    /// The sine and the cosine.
    fn angle(&mut self, a: &str) -> [String; 2] {
        let sine = self.implicit("sin", a, |_, _| "true".into());
        let cosine = self.implicit("cos", a, |this, cosine| {
            this.curves.angles.push([a.into(), sine.clone(), cosine.into()]);
            format!("(= (+ (* {sine} {sine}) (* {cosine} {cosine})) 1.0)")
        });
        [sine, cosine]
    }

    /// Asserts the laws of each function between all the points at which it is used.
    pub(super) fn relate_curves(&mut self) {
        let Curves { exponentials, angles, .. } = std::mem::take(&mut self.curves);
        self.has_axioms |= !exponentials.is_empty() || !angles.is_empty();
        let mut laws = Vec::new();
        for (i, [x, y, holds]) in exponentials.iter().enumerate() {
            let anchors =
                [["0.0", "1.0", "true"], ["1.0", "2.0", "true"]].map(|point| point.map(String::from));
            for [u, v, also] in exponentials[..i].iter().chain(&anchors) {
                laws.push(format!(
                    "(=> (and {holds} {also}) (and (= (< {x} {u}) (< {y} {v})) (= (= {x} {u}) (= {y} {v}))))"
                ));
            }
            for [u, v, also] in &exponentials[..=i] {
                for [sum, product, too] in exponentials.iter().chain(&anchors[..1]) {
                    laws.push(format!(
                        "(=> (and {holds} {also} {too}) (= (= {sum} (+ {x} {u})) (= {product} (* {y} {v}))))"
                    ));
                }
            }
        }
        for (i, [x, sin, cos]) in angles.iter().enumerate() {
            laws.push(format!("(=> (= {x} 0.0) (= {cos} 1.0))"));
            for [u, s, c] in &angles[..=i] {
                laws.push(format!("(=> (= {x} {u}) (and (= {sin} {s}) (= {cos} {c})))"));
                laws.push(format!("(=> (= {x} (- {u})) (and (= {sin} (- {s})) (= {cos} {c})))"));
                for [sum, sine, cosine] in &angles {
                    let parts = format!(
                        "(= {sine} (+ (* {sin} {c}) (* {cos} {s}))) (= {cosine} (- (* {cos} {c}) (* {sin} {s})))"
                    );
                    laws.push(format!("(=> (= {sum} (+ {x} {u})) (and {parts}))"));
                }
            }
        }
        laws.iter().for_each(|law| self.assert(law));
    }

    pub(super) fn real(&mut self, op: Op, operands: &[Lane], x: &[String]) -> Option<String> {
        use Op::*;
        let (a, b) = (&x[0], &x[x.len().min(2) - 1]);
        let call = |function: &str| format!("({function} {})", x.join(" "));
        let floor = format!("(to_real (to_int {a}))");
        let ceiling = format!("(- (to_real (to_int (- {a}))))");
        Some(match op {
            FAdd => call("+"),
            FSub | FNeg => call("-"),
            FMul => call("*"),
            Fma => format!("(+ (* {a} {b}) {})", x[2]),
            FDiv => format!("(* {a} {})", self.reciprocal(b)),
            FAbs => format!("(ite (< {a} 0.0) (- {a}) {a})"),
            FMin | NMin => format!("(ite (< {a} {b}) {a} {b})"),
            FMax | NMax => format!("(ite (< {a} {b}) {b} {a})"),
            FConvert => a.clone(),
            Floor => floor,
            Ceil => ceiling,
            Trunc => format!("(ite (< {a} 0.0) {ceiling} {floor})"),

            FEq | FUEq => call("="),
            FNe | FUNe => call("distinct"),
            FLt | FULt => call("<"),
            FLe | FULe => call("<="),
            IsNan | IsInf => "false".into(),
            Sqrt => self.root(a),
            RSqrt => {
                let root = self.root(a);
                self.reciprocal(&root)
            }
            Exp2 => self.exp2(a),
            Exp => self.exp(a),
            Log2 => self.log2(a),
            Log => {
                let log2_e = self.irrational("log2(e)", LOG2_E);
                format!("(* {} {})", self.log2(a), self.reciprocal(&log2_e))
            }
            Pow => {
                let exponent =
                    self.terms.value(operands[1]).map(|bits| self.terms.nodes[operands[1]].1.to_float(bits));
                self.power(a, b, exponent)
            }
            Sin | Cos | Tan => match (op, self.angle(a)) {
                (Sin, [sine, _]) => sine,
                (Cos, [_, cosine]) => cosine,
                (_, [sine, cosine]) => format!("(* {sine} {})", self.reciprocal(&cosine)),
            },
            Asin | Acos => {
                let angle = self.implicit(op.name(), a, |_, _| "true".into());
                let [sine, cosine] = self.angle(&angle);
                let (given, other) = if op == Asin { (sine, cosine) } else { (cosine, sine) };
                self.assert(&format!("(=> (<= (- 1.0) {a} 1.0) (and (= {given} {a}) (>= {other} 0.0)))"));
                angle
            }
            Sinh | Cosh | Tanh => {
                let rising = self.exp(a);
                let falling = self.reciprocal(&rising);
                let [sinh, cosh] = ["-", "+"].map(|sign| format!("(* 0.5 ({sign} {rising} {falling}))"));
                match op {
                    Sinh => sinh,
                    Cosh => cosh,
                    _ => format!("(* {sinh} {})", self.reciprocal(&cosh)),
                }
            }
            _ => return None,
        })
    }
}
