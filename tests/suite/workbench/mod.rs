//! The rule workbench, through the command line and the library.

mod check;
mod explain;
mod prove;

use crate::support::{agree, optimise};
use quickcheck::Gen;
use shaderegg::interp::Tolerance;
use shaderegg::rules::{BUILT_IN, IN_RUST};
use shaderegg::{Module, Optimizer, Target};
use std::process::Command;

const SKINNING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/skinning.vert.spv");

/// Runs `shaderegg` in a folder that holds these files. Gives the exit status, and both streams together.
fn shaderegg(files: &[(&str, &str)], arguments: &[&str]) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let output =
        Command::new(env!("CARGO_BIN_EXE_shaderegg")).current_dir(&folder).args(arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
}

#[track_caller]
fn assert_has(text: &str, wanted: &[&str]) {
    wanted.iter().for_each(|part| assert!(text.contains(part), "`{part}` is missing from:\n{text}"));
}

/// The path and the text of each file with this extension under a folder of the project.
fn project_files(folder: &str, extension: &str) -> Vec<(String, String)> {
    let paths = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| path.extension().is_some_and(|own| own == extension));
    paths.map(|path| (path.display().to_string(), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn every_rule_file_is_built_in_and_so_is_proved() {
    for (path, text) in project_files("rules", "rules") {
        assert!(BUILT_IN.iter().any(|(_, known)| *known == text), "{path} is missing from `rules::BUILT_IN`");
    }
}

#[test]
fn each_rewrite_in_rust_is_listed_with_a_test_that_exists() {
    let sources = [project_files("src", "rs"), project_files("tests", "rs")].concat();
    let (_, listing) = shaderegg(&[], &["rules", "list"]);
    for [id, _, test] in IN_RUST {
        assert!(sources.iter().any(|(_, text)| text.contains(&format!("fn {test}()"))), "there is no {test}");
        assert_has(&listing, &[&format!("; {id} is written in Rust")]);
    }
}

#[test]
fn choosing_for_undef_keeps_every_defined_result() {
    fn choice(random: &mut Gen, depth: u32, code: &mut String) -> String {
        let leaves = ["undef(i32)", "undef(i32)", "%x", "%y", "i32(7)"];
        if depth == 0 {
            return random.choose(&leaves).unwrap().to_string();
        }
        let [a, b] = [depth - 1, 0].map(|depth| choice(random, depth, code));
        let ([a, b], bit) =
            (if *random.choose(&[true, false]).unwrap() { [a, b] } else { [b, a] }, 1 << depth);
        let (name, condition) = (format!("%v{depth}"), format!("(ieq (iand %x {bit}) 0)"));
        *code += &match random.choose(&[true, false]).unwrap() {
            true => format!("{name} = select {condition} {a} {b}\n"),
            false => format!("{name} = if {condition} {{ yield {a} }} else {{ yield {b} }}\n"),
        };
        name
    }
    let (mut random, mut applied) = (Gen::from_size_and_seed(8, 1), 0);
    for _ in 0..100 {
        let mut code = "input x y: i32\noutput o: i32\n%x = *x\n%y = *y\n".to_owned();
        let value = choice(&mut random, 3, &mut code);
        let module = Module::from_text(&format!("{code}store @o {value}")).unwrap();
        let result = optimise(&Optimizer::new(Target::Spirv), &module).unwrap();
        agree(&module, result.module(), Tolerance::Exact, 0..4)
            .unwrap_or_else(|error| panic!("{code}{error}"));
        applied += result.stats().applied.get("select-undef").unwrap_or(&0);
    }
    assert!(applied >= 50, "select-undef was applied only {applied} times");
}

#[test]
fn the_listing_reads_back_as_the_same_rules() {
    let (_, listing) = shaderegg(&[], &["rules", "list"]);
    let (status, again) = shaderegg(&[("all.rules", &listing)], &["rules", "list", "all.rules"]);
    assert_eq!(status, 0, "{again}");
    assert!(listing.starts_with(&again) && again.lines().count() > 300);
}

#[test]
fn a_file_reads_the_same_however_it_is_saved() {
    let clean =
        "; Café\n(rule añadir (iadd ?a 0)\n  ?a :if (scalar ?a))\n\n(rule two (fmul ?a 2.0) (fadd ?a ?a))\n";
    let list = |text: &str| shaderegg(&[("a.rules", text)], &["rules", "list", "a.rules"]);
    assert_has(&list(clean).1, &["(rule añadir (iadd ?a 0) ?a :if (scalar ?a) :replace)\n(rule two"]);
    let spacings =
        [("\n", "\r\n"), ("\n", "\r"), (" ", "\t"), (" ", "\u{a0}"), ("\n", " \n\n"), ("; C", "\u{feff}; C")];
    spacings.iter().for_each(|(from, to)| assert_eq!(list(&clean.replace(from, to)), list(clean), "{to:?}"));
}

#[test]
fn operations_conditions_and_costs_are_listed() {
    assert_has(&shaderegg(&[], &["rules", "list", "--operations"]).1, &["(f32 f32) -> bool", "smoothstep"]);
    assert_has(&shaderegg(&[], &["rules", "list", "--conditions"]).1, &["(possible-bits a)", "(is TYPE a)"]);
    let table = [("a.costs", "(cost 9 ixor)\n(target hsw bdw)\n(cost 2.5 ixor)")];
    let (_, costs) = shaderegg(&table, &["rules", "list", "--costs", "a.costs"]);
    let row = costs.lines().find(|line| line.starts_with("ixor")).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>(), ["ixor", "9", "9", "2.5", "2.5"]);
}

#[test]
fn the_guide_lists_every_query_and_its_rules_hold() {
    let guide = std::fs::read_to_string("rules/README.md").unwrap();
    shaderegg::rules::Query::ALL
        .iter()
        .for_each(|query| assert_has(&guide, &[&format!("`({} ", query.name())]));
    let blocks: Vec<&str> =
        guide.split("```lisp\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(blocks.len() >= 3);
    for (block, command) in blocks.into_iter().flat_map(|block| [(block, "check"), (block, "prove")]) {
        let (status, output) = shaderegg(&[("a.rules", block)], &["rules", command, "a.rules"]);
        assert_eq!(status, 0, "{output}");
    }
}
