//! What a person at a terminal sees: progress, a summary, help and completions.

use super::{Folder, assert_contains};

#[test]
fn a_progress_bar_shows_only_at_a_terminal() {
    let folder = Folder::with_examples();
    let at_terminal = |line: &str| folder.shell(&format!("TERM=xterm script -qec '{line}' /dev/null"), 0).out;
    let shown = at_terminal("shaderegg -O in -o out");
    assert_contains(&shown, "/3 modules");
    assert_contains(shown.lines().last().unwrap(), "optimised 3 modules in ");
    assert_contains(&at_terminal("shaderegg -O in.spv -o out.spv"), "optimised 1 module in ");
    assert_eq!(at_terminal("shaderegg -O in -o out --quiet"), "");

    let size = |side: &str| {
        std::fs::read_dir(folder.path(side)).unwrap().map(|it| it.unwrap().metadata().unwrap().len())
    };
    let [before, after] = ["in", "out"].map(|side| size(side).sum::<u64>() as f64 / 1e3);
    let logged = folder.opt("in -o out", 0).errors;
    assert!(logged.starts_with("optimised 3 modules in ") && logged.lines().count() == 1, "{logged}");
    assert_contains(&logged, &format!(" s: {before:.2} kB in, {after:.2} kB out"));
}

#[test]
fn each_command_has_examples_and_they_work() {
    let folder = Folder::with_examples();
    folder.write("shaders/a.spv", folder.read("in.spv"));
    folder.write("mine.rules", "(rule and-plus-or (iadd (iand ?a ?b) (ior ?a ?b)) (iadd ?a ?b))");
    for command in ["", "opt", "report", "compile", "run", "explain", "rules", "completions"] {
        let help = folder.shell(&format!("shaderegg {command} --help"), 0).out;
        let (_, examples) = help.split_once("Examples:\n").expect(&help);
        for line in examples.lines() {
            // Each is run without its comment, and without the compiler or the file at the end of a pipe.
            let line = line.trim().split("  ").next().unwrap().split(" > ").next().unwrap();
            folder.shell(&format!("<in.spv {}", line.rsplit(" | ").next().unwrap()), 0);
        }
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let folder = Folder::new();
    let completed = |words: &str| {
        let start = "source <(shaderegg completions bash); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))";
        let finish =
            r#"_shaderegg shaderegg "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        folder.shell(&format!("COMP_WORDS=(shaderegg {words}); {start}; {finish}"), 0).out
    };
    assert_eq!(completed("rep"), "report\n");
    assert_eq!(completed("opt --stri"), "--strip-debug\n");
    assert_eq!(completed("opt --float e"), "exact\n");
    assert_eq!(completed("-O --str"), "--strip-debug\n");
    for start in ["opt", "-O", "report", "explain"] {
        assert_eq!(completed(&format!("{start} --target ''")), "spirv gfx1030 hsw bdw\n");
    }
    assert_eq!(completed("compile --target ''"), "gfx1030 hsw bdw\n");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert_contains(&folder.shell(&format!("shaderegg completions {shell}"), 0).out, "strip-debug");
    }
}

#[test]
fn a_binary_is_not_printed_at_a_terminal() {
    let shown = Folder::with_examples().shell("script -qec 'shaderegg -O in.spv -o -' /dev/null", 1).out;
    assert!(shown.starts_with("error: standard output is a terminal"), "{shown}");
}

#[test]
fn a_misspelt_command_gets_a_suggestion() {
    assert_contains(&Folder::new().shell("shaderegg reprot in.spv -o out.html", 2).errors, "'report'");
}
