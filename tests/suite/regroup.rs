//! Regrouping, on random polynomials, quotients and matrix products.

#[path = "../../bench/accuracy/errors.rs"]
mod errors;

use crate::support::{agree, optimise, read, setting, tools};
use quickcheck::Gen;
use shaderegg::interp::{self, Data, Inputs, Tolerance};
use shaderegg::{Effort, Module, Optimizer, Target};

/// Writes a shader whose values are mostly read once, and sometimes again.
struct Writer {
    random: Gen,
    text: String,
    /// Scalars, then vectors.
    values: [Vec<String>; 2],
    names: usize,
    has_quotients: bool,
}

impl Writer {
    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        self.random.choose(options).unwrap().clone()
    }

    fn value(&mut self, is_vector: bool, depth: u32) -> String {
        if depth == 0 || self.pick(&[true, false, false, false, false]) {
            return self.pick(&self.values[usize::from(is_vector)].clone());
        }
        // S, V and T stand for a scalar, a vector and a value of the result's type, and K for a constant.
        let mut forms = vec![
            "fadd T T",
            "fadd T T",
            "fsub T T",
            "fmul T T",
            "fmul T T",
            "fmul T K",
            "fadd T K",
            "fneg T",
            "mix T T T",
        ];
        forms.extend(match is_vector {
            true => &[
                "fmul V (splat:f32x3 S)",
                "matvec M V",
                "matvec (matmul M M) V",
                "vecmat V M",
                "cross V V",
                "construct:f32x3 S S S",
            ][..],
            false => &["dot V V", "extract V 1", "fsub (fabs S) S", "fmax S S"][..],
        });
        if self.has_quotients {
            forms.extend([
                "fdiv T (fadd (fabs T) 1.0)",
                "fmul T (sqrt (fadd (fabs T) 0.5))",
                "fmul T (exp (fmin T 1.0))",
            ]);
            forms.extend(if is_vector {
                ["normalize V", "fdiv V (splat:f32x3 (length V))"]
            } else {
                ["length V", "fdiv S (length V)"]
            });
        }
        let mut line = String::new();
        for letter in self.pick(&forms).chars() {
            line += &match letter {
                'S' | 'V' | 'T' => self.value(letter == 'V' || letter == 'T' && is_vector, depth - 1),
                'K' => self.pick(&["2.0", "3.0", "-1.0", "0.5", "-4.0"]).to_owned(),
                'M' => self.pick(&["*m[0]", "*m[1]"]).to_owned(),
                _ => letter.to_string(),
            };
        }
        self.names += 1;
        let name = format!("%v{}", self.names);
        self.text += &format!("{name} = {line}\n");
        if self.pick(&[true, false, false]) {
            self.values[usize::from(is_vector)].push(name.clone());
        }
        name
    }

    fn shader(seed: u64, has_quotients: bool) -> Module {
        let stage = if seed.is_multiple_of(2) {
            "entry Vertex\noutput p: f32x4 [BuiltIn Position]"
        } else {
            "output p: f32x4"
        };
        let mut writer = Self {
            random: Gen::from_size_and_seed(8, seed),
            text: format!(
                "{stage}\nuniform m: f32x3x3 f32x3x3\ninput s t r: f32\ninput u v w: f32x3\noutput a b: f32x3\n"
            ),
            values: [["*s", "*t", "*r"], ["*u", "*v", "*w"]].map(|names| names.map(String::from).to_vec()),
            names: 0,
            has_quotients,
        };
        let (first, known) = (writer.value(true, 3), writer.values.clone());
        writer.text += &format!(
            "store @p (construct:f32x4 (extract {first} 0) (extract {first} 1) (extract {first} 2) 1.0)\n"
        );
        writer.text += "%either = if (flt *s *t) {\n";
        for ending in ["} else {", "}"] {
            let value = writer.value(true, 2);
            writer.text += &format!("yield {value}\n{ending}\n");
            writer.values = known.clone();
        }
        writer.text += "%sum = loop (%i = 0, %total = %either) {\nif (uge %i 40) { break %total }\n%n = utof:f32 (iand %i 1)\n";
        writer.values[0].push("%n".into());
        let term = writer.value(true, 2);
        writer.text += &format!("continue (iadd %i 20) (fadd %total {term})\n}}\nstore @a %sum\n");
        writer.values = known;
        let last = writer.value(true, 3);
        Module::from_text(&format!("{}store @b {last}", writer.text))
            .unwrap_or_else(|error| panic!("{error}\n{}", writer.text))
    }
}

fn seeds() -> std::ops::Range<u64> {
    let first = setting("SHADEREGG_SEED", 0);
    first..first + setting("SHADEREGG_PROGRAMS", 60)
}

/// The result as a driver would get it, and how often it was regrouped.
fn regrouped(module: &Module, seed: u64) -> (Vec<u8>, u32) {
    let effort = if seed.is_multiple_of(13) { Effort::Max } else { Effort::Default };
    let result =
        optimise(&Optimizer::new(Target::ALL[seed as usize / 2 % 4]).effort(effort), module).unwrap();
    (result.to_spirv(), result.stats().applied.get("regroup").copied().unwrap_or(0))
}

/// On small whole numbers no grouping rounds, so any difference is a fault.
#[test]
fn regrouping_keeps_every_value() {
    let (mut binaries, mut changes, mut compared) = (Vec::new(), 0, 0);
    for seed in seeds() {
        let before = Writer::shader(seed, false);
        let (binary, count) = regrouped(&before, seed);
        let (after, mut inputs) = (read(&binary).unwrap(), Inputs::tame(&before, 0, seed).unwrap());
        let mut random = Gen::from_size_and_seed(8, seed);
        for data in inputs.stage.values_mut().chain(inputs.buffers.values_mut().flatten()) {
            let floats: Vec<f32> =
                data.floats().iter().map(|_| *random.choose(&[-1.0, 0.0, 1.0, 1.0, 2.0]).unwrap()).collect();
            data.bytes = Data::from_floats(&floats).bytes;
        }
        let [expected, found] =
            [&before, &after].map(|module| interp::run(module, 0, &inputs).unwrap().stage);
        for (expected, found) in expected.values().map(Data::floats).zip(found.values().map(Data::floats)) {
            if expected.iter().all(|value| value.abs() < 4096.0 && value % 0.125 == 0.0) {
                assert_eq!(expected, found, "seed {seed}:\n{before}\n{after}");
                compared += 1;
            }
        }
        binaries.push(binary);
        changes += count;
    }
    assert!(
        2 * changes as usize > binaries.len() && compared > binaries.len(),
        "{changes} changes, {compared} outputs"
    );
    tools::spirv_val(&binaries).unwrap();
}

#[test]
fn regrouping_quotients_and_roots_changes_only_roundings() {
    for seed in seeds() {
        let before = Writer::shader(seed, true);
        let after = read(&regrouped(&before, seed).0).unwrap();
        agree(&before, &after, Tolerance::Relative(1e-2), 0..1)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}\n{before}\n{after}"));
    }
}

#[test]
fn rounding_error_does_not_grow_overall() {
    let logarithms = seeds().filter_map(|seed| {
        let before = Writer::shader(seed, true);
        let [old, new] = errors::of(&before, &read(&regrouped(&before, seed).0).unwrap(), 0..2).unwrap();
        Some((new / old).ln()).filter(|logarithm| logarithm.is_finite())
    });
    let logarithms: Vec<f64> = logarithms.collect();
    let ratio = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
    assert!(ratio < 1.05, "the error is {ratio} of the original's");
}

/// Doing without the product pays only if both its readers change at once.
#[test]
fn only_kept_alternatives_drop_a_shared_product() {
    let module = Module::from_text(
        "uniform m: f32x4x4 f32x4x4\ninput u v: f32x4\noutput a b: f32x4
         %both = matmul *m[0] *m[1]
         store @a (matvec %both *u)
         store @b (matvec %both *v)",
    )
    .unwrap();
    let keeps_product = |effort: Effort| {
        let optimizer = Optimizer::new(Target::Gfx1030).effort(effort).disable("regroup").unwrap();
        optimise(&optimizer, &module).unwrap().module().to_string().contains("matmul")
    };
    assert_eq!([Effort::Greedy, Effort::Default, Effort::Max].map(keeps_product), [true, false, false]);
}

#[test]
fn the_exact_extractor_never_costs_more() {
    for seed in (1..24).step_by(2) {
        let module = Writer::shader(seed, true);
        let [default, max] = [Effort::Default, Effort::Max].map(|effort| {
            let optimizer = Optimizer::new(Target::Gfx1030).effort(effort).disable("regroup").unwrap();
            optimise(&optimizer, &module).unwrap().stats().costs[&Target::Gfx1030].after
        });
        assert!(max <= default, "seed {seed}: {max} against {default}");
    }
}
