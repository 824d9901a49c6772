//! A depth pre-pass and a colour pass must agree on each position to the bit, though neither says `Invariant`.

use crate::support::{inputs, optimise, read, tools};
use shaderegg::interp::{self, Slot, Tolerance};
use shaderegg::ir::spv;
use shaderegg::{Module, Optimizer, Target};

const DECLARATIONS: &str = "entry Vertex
    uniform m: f32x4x4 f32x4x4 f32x4x4
    input v w: f32x4
    input s t: f32
    input n: i32
    output position: f32x4 [BuiltIn Position]
    output a b: f32x4
    output c: f32x4x4";

/// Lines that start with `+` belong to the colour pass alone.
fn positions_agree(body: &str) {
    let lines = || body.lines().map(str::trim_start);
    let depth: Vec<_> = lines().filter(|line| !line.starts_with('+')).collect();
    let colour: Vec<_> = lines().map(|line| line.trim_start_matches('+')).collect();
    let passes = [depth, colour]
        .map(|lines| Module::from_text(&format!("{DECLARATIONS}\n{}", lines.join("\n"))).unwrap());
    let (mut binaries, mut is_rewritten) = (Vec::new(), false);
    for target in Target::ALL {
        let results =
            passes.each_ref().map(|pass| optimise(&Optimizer::new(target), pass).unwrap().to_spirv());
        let [depth, colour] = results.each_ref().map(|binary| read(binary).unwrap());
        for seed in 0..8 {
            let inputs = inputs(&passes[1], 0, Tolerance::VULKAN, seed).unwrap();
            let position = |module| {
                interp::run(module, 0, &inputs)
                    .unwrap()
                    .stage
                    .remove(&Slot::BuiltIn(spv::BuiltIn::Position))
                    .unwrap()
            };
            assert!(position(&depth) == position(&colour), "for {target}:\n{depth}\n{colour}");
            is_rewritten |= position(&depth) != position(&passes[0]);
        }
        binaries.extend(results);
    }
    assert!(is_rewritten, "no rewrite changed a rounding, so agreement shows nothing");
    tools::spirv_val(&binaries).unwrap();
}

#[test]
fn a_matrix_product_that_another_output_needs() {
    positions_agree(
        "%both = matmul *m[0] *m[1]
         +store @c %both
         +store @a (matvec *m[1] *v)
         store @position (matvec (matmul %both *m[2]) *v)",
    );
}

#[test]
fn terms_that_other_outputs_need() {
    positions_agree(
        "%p = fmul *v (splat:f32x4 *s)
         %q = fmul *v (splat:f32x4 *t)
         +store @a %p
         +store @b %q
         store @position (fadd %p %q)",
    );
}

#[test]
fn a_shared_branch() {
    positions_agree(
        "%both = matmul *m[0] *m[1]
         %r = if (ult *n 2) {
           +store @c %both
           yield (fmul (matvec %both *v) 3)
         } else {
           yield (fmul *w 3)
         }
         +store @a %r
         store @position (fmul %r 1.7)",
    );
}

#[test]
fn a_branch_that_only_one_pass_can_flatten() {
    positions_agree(
        "%r = if (ult *n 2) {
           +store @a *w
           yield (fmul *s 3)
         } else {
           yield (fmul *t 3)
         }
         store @position (fmul (fmul (fmul *v (splat:f32x4 (fmul %r 1.7))) 1.3) 1.1)",
    );
}

#[test]
fn a_shared_loop() {
    positions_agree(
        "%r = loop (%i = 0, %p = *v) {
           if (uge %i (iand *n 3)) { break %p }
           %both = matmul *m[0] *m[1]
           +store @c %both
           continue (iadd %i 1) (matvec %both %p)
         }
         store @position %r",
    );
}

#[test]
fn a_loop_that_only_one_pass_can_unroll() {
    positions_agree(
        "+store @a *w
         %r = loop (%i = 0, %x = *s) {
           if (uge %i 4) { break %x }
           +store @a (atan (asinh (atan (tanh (fadd *a (splat:f32x4 %x))))))
           continue (iadd %i 1) (fmul %x 1.7)
         }
         store @position (matvec (matmul *m[0] *m[1]) (fmul *v (splat:f32x4 %r)))",
    );
}

#[test]
fn a_load_that_another_output_makes_first() {
    positions_agree(
        "+store @a (splat:f32x4 *t)
         %scaled = fmul (normalize *w) (splat:f32x4 *t)
         store @position (fmul (fmul (matvec (matmul *m[0] *m[1]) *v) (splat:f32x4 *s)) %scaled)",
    );
}

#[test]
fn a_test_for_nan_in_another_output() {
    positions_agree(
        "%eye = matvec (matmul *m[0] *m[1]) *v
         +store @a (select (isnan (extract %eye 0)) *v *w)
         store @position (matvec *m[2] %eye)",
    );
}
