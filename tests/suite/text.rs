//! The IR's text form.

use shaderegg::ir::Module;

/// Prints what `text` reads as, having checked that the printed form reads back as itself.
fn printed(text: &str) -> String {
    let once = Module::from_text(text).unwrap_or_else(|error| panic!("{error} in\n{text}")).to_string();
    let twice = Module::from_text(&once).unwrap_or_else(|error| panic!("{error} in\n{once}")).to_string();
    assert_eq!(once, twice);
    once
}

/// A text of format version 1 that uses every construct. It must stay readable, so never edit it.
const STORED: &str = include_str!("../data/version-1.ir");

#[test]
fn the_stored_format_reads_and_prints_as_itself() {
    assert_eq!(printed(STORED), STORED);
}

#[test]
fn the_manuals_examples_are_valid() {
    let examples: Vec<&str> = include_str!("../../docs/ir.md").split("```ir").skip(1).collect();
    assert_eq!(examples.len(), 3);
    for example in examples {
        printed(example.split("```").next().unwrap());
    }
}

#[test]
fn line_endings_tabs_and_a_byte_order_mark_change_nothing() {
    let messy = format!("\u{feff}; café\n{STORED}").replace("  ", "\t").replace('\n', " \r\n\r\n");
    assert_eq!(printed(&messy), STORED);
}

#[test]
fn bare_numbers_take_the_type_that_is_needed() {
    let text = printed(
        "input v: f32x2\ninput n: i64x2\noutput o: f16
         %a = fmul 2 *v
         %b = shl *n 3
         %c = select true -1 *n
         store @o 0.1",
    );
    for wanted in ["fmul f32x2(2.0) %0", "shl %2 i32x2(3)", "true i64x2(-1) %4", "@o f16(0.099975586)"] {
        assert!(text.contains(wanted), "{wanted} is not in\n{text}");
    }
}

#[test]
fn buffers_get_the_standard_layouts() {
    let text =
        printed("uniform u: f32 f32x3 array(f32 2) f32x2x2\nbuffer b: f32 array(f32x2 3) f32x2x2\nreturn");
    for wanted in [
        "0: Offset 0, 1: Offset 16, 2: Offset 32, 3: Offset 64, 3: ColMajor, 3: MatrixStride 16",
        "0: Offset 0, 1: Offset 8, 2: Offset 32, 2: ColMajor, 2: MatrixStride 8",
        "array(f32 2) [ArrayStride 16]",
        "[Name \"b\", DescriptorSet 0, Binding 1]",
    ] {
        assert!(text.contains(wanted), "{wanted} is not in\n{text}");
    }
}

#[test]
fn errors_give_the_place_and_the_cause() {
    for (text, wanted) in [
        ("ir 2", "1:4: expected a format version up to 1, found `2`"),
        ("", "1:1: expected the code of `main`, found the end of the text"),
        ("output é: f32\nstore @é %x", "2:10: `%x` is not defined here"),
        ("if true { %x = iadd 1 2 }\n%y = ineg %x", "2:11: `%x` is not defined here"),
        ("%x = frobnicate 1", "1:6: expected an operation, found `frobnicate`"),
        ("%x = iadd 1 2.0", "1:6: the operands (f32, f32) do not fit, or leave the type open"),
        ("%x = ineg 0x100000000", "1:11: `0x100000000` is not of type i32"),
        ("@s = OpString \"open\nreturn", "1:15: this string is not closed"),
        ("input a a: f32", "1:9: this name is defined twice"),
        ("fn main() {\n  return", "1:1: this function is not closed"),
        ("%x = if true { yield 1 2 }", "1:22: this exit gives 2 values, not 1"),
        ("\n%x: f32 = iadd i32(1) i32(2)", "2:11: function \"main\": %2 (iadd): it gives i32, not f32"),
    ] {
        assert_eq!(Module::from_text(text).unwrap_err().to_string(), wanted, "for {text:?}");
    }
}

#[test]
fn deep_nesting_is_refused() {
    for opening in ["if true { ", "(ineg "] {
        let error = Module::from_text(&format!("%x = {}", opening.repeat(100_000))).unwrap_err();
        assert_eq!(error.message, "the text nests too deeply");
    }
}

#[test]
fn a_text_with_a_piece_missing_never_panics() {
    let starts: Vec<usize> = STORED.match_indices([' ', '\n', '(', ')']).map(|(at, _)| at).collect();
    let mut refused = 0;
    for pair in starts.windows(2) {
        for damaged in [&STORED[..pair[0]], &[&STORED[..pair[0]], &STORED[pair[1]..]].concat()] {
            match Module::from_text(damaged) {
                Ok(_) => drop(printed(damaged)),
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > starts.len());
}
