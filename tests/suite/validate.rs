//! The IR's validator.

use shaderegg::ir::{Block, Branch, Exit, ExitKind, Function, MAX_NESTING, Module, Stmt};

#[test]
fn each_broken_rule_is_named() {
    for (text, wanted) in [
        ("output o: f32\nstore @o i32(1)", "(store): %1 is i32, not f32"),
        ("output o: f32\n%x: i32 = load @o", "(load): it gives f32, not i32"),
        ("%x: f32 = load 1.0", "its first operand is not a pointer"),
        ("buffer b: array(f32)\n%x = *b", "(load): no value has this type"),
        ("input i: i32\nbuffer b: f32\n%p: ptr(StorageBuffer f32) = access @b *i", "a member's index varies"),
        ("buffer b: f32\n%p: ptr(StorageBuffer f32) = access @b 1", "no such member"),
        ("buffer b: f32\n%p: ptr(StorageBuffer f32) = access @b 0 0", "too many indices"),
        ("buffer b: f32\n%p: ptr(Private f32) = access @b 0", "does not point to that part"),
        ("%v: f32x2 = insert f32x2(0) 1.0 0", "(insert): it cannot make f32x2"),
        ("%x: f32 = extract f32x2(0) 2", "(extract): it cannot make f32"),
        ("input x: f32\n%d = OpDPdx *x:i32", "(OpDPdx): %1 is f32, not i32"),
        ("texture s t\n%u = select true *s *t", "cannot be chosen or stored"),
        ("texture s t\n%u = if true { yield *s } else { yield *t }", "cannot be chosen or stored"),
        ("buffer b: f32 f32\n%p = select true @b[0] @b[1]", "needs variable pointers"),
        ("%x = if true { yield 1 }", "yield: too few operands"),
        ("%x = if true { yield 1 } else { yield f32(1) }", "is f32, not i32"),
        ("%v: void = OpBitcast 1\nOpBitcast %v", "an operand has no value"),
        ("break", "outside any loop"),
        ("loop { yield }", "ends in a yield"),
        ("return 1", "return: too many operands"),
        ("switch 0 { case 1 {} case 2 1 {} }", "the same case twice"),
        ("fn f(%x: f32) {}\nfn main() { call f }", "(call): too few operands"),
        ("fn f() { call main }\nfn main() { call f }", "a function calls itself"),
        ("fn main(%x: f32) {}", "an entry point has parameters"),
        ("$s = struct($s)\nreturn", "it holds itself"),
        ("$a = array(f32 0)\nreturn", "length is zero"),
        ("#c = array(f32 2)(1)\nreturn", "the number of members"),
        ("#c = struct(f32)(i32(1))\nreturn", "a member has the wrong type"),
        ("@v: ptr(Private f32) = OpVariable Private i32(1)\nreturn", "the initialiser does not fit"),
        ("@v: ptr(Private f32) = OpVariable Input\nreturn", "the wrong storage class"),
    ] {
        let error = Module::from_text(text).expect_err(text).message;
        assert!(error.contains(wanted), "{text:?} gives {error:?}");
    }
}

#[test]
fn odd_but_legal_code_is_accepted() {
    for text in [
        "private a: array(f32 2)\nstore @a[5] 1",
        "output o: f32\n%x: f32 = if true { kill } else { return }\nstore @o %x",
        "capability Shader VariablePointers\nbuffer b: f32 f32\nstore (select true @b[0] @b[1]) 1",
        "$p = ptr(Private s32)\nprivate a: array(s32 2)\nfn f(%p: $p) {}\nfn main() { call f @a[0] }",
    ] {
        Module::from_text(text).unwrap_or_else(|error| panic!("{text:?} gives {error}"));
    }
}

/// The validator's verdict once `damage` is done to a small function.
fn after(damage: impl FnOnce(&mut Function)) -> Result<(), String> {
    let mut module = Module::from_text("%a = ieq 1 2\n%b = not %a").unwrap();
    damage(module.functions.values_mut().next().unwrap());
    module.validate().map_err(|invalid| invalid.fault)
}

#[test]
fn faults_that_no_text_can_hold_are_found() {
    assert_eq!(
        after(|f| f.body.stmts.reverse()).unwrap_err(),
        "%3 (not): %2 is used where it is not in scope"
    );
    assert_eq!(after(|f| f.body.stmts.push(f.body.stmts[0].clone())).unwrap_err(), "%2 is defined twice");
    assert_eq!(after(|f| f.values.clear()).unwrap_err(), "%2 does not exist");
    let leave = after(|f| f.body.exit = Exit::new(ExitKind::Leave(0), &[]));
    assert_eq!(leave.unwrap_err(), "a jump out of a region was not removed");
}

#[test]
fn nesting_stops_at_the_limit() {
    let nest = |depth| {
        after(|function| {
            let condition = function.body.stmts[0].results()[0];
            let wrap = |inner, _| {
                let stmts = vec![Stmt::from(Branch::new_if(condition, inner, Block::default()))];
                Block { stmts, ..Block::default() }
            };
            function.body.stmts.extend((0..depth).fold(Block::default(), wrap).stmts);
        })
    };
    assert_eq!(nest(MAX_NESTING), Ok(()));
    assert_eq!(nest(MAX_NESTING + 1).unwrap_err(), "branches and loops nest more than 1023 deep");
}
