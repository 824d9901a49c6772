//! What is read and written.

use super::{EXAMPLES, Folder, assert_contains, example};
use crate::support::{read, tools};
use serde_json::Value;
use shaderegg::{Target, optimize};

/// What the library makes of an example.
fn expected(name: &str) -> Vec<u8> {
    optimize(read(&example(name)).unwrap(), Target::Spirv).unwrap().to_spirv()
}

#[test]
fn a_folder_is_mirrored_past_a_bad_file() {
    let (folder, places) = (Folder::new(), ["a.spv", "deep/er/b.spv", "é/c.spv"]);
    for (place, name) in places.iter().zip(EXAMPLES) {
        folder.write(&format!("in/{place}"), example(name));
    }
    folder.write("in/deep/bad.spv", &example(EXAMPLES[0])[..100]);
    folder.write("in/notes.txt", "no shader");
    let errors = folder.opt("in -o out --jobs 3", 1).errors;
    assert_contains(&errors, "bad.spv");
    assert_contains(&errors, "1 of 4");
    let written = places.map(|place| folder.read(&format!("out/{place}")));
    assert!(written == EXAMPLES.map(expected));
    tools::spirv_val(&written).unwrap();
    assert!(!folder.path("out/deep/bad.spv").exists() && !folder.path("out/notes.txt").exists());
}

#[test]
fn the_output_may_be_the_input() {
    let folder = Folder::new();
    for (file, arguments) in [("a.spv", "a.spv -o a.spv"), ("all/b.spv", "all -o all")] {
        folder.write(file, example(EXAMPLES[0]));
        folder.opt(arguments, 0);
        assert!(folder.read(file) == expected(EXAMPLES[0]));
    }
}

#[test]
fn bad_input_leaves_the_output_as_it_was() {
    let (folder, whole) = (Folder::new(), example(EXAMPLES[0]));
    folder.write("out.spv", "earlier");
    let truncated = &whole[..whole.len() - 8];
    for (name, contents) in
        [("empty.spv", &b""[..]), ("text.spv", b"void main() {}\n"), ("cut.spv", truncated)]
    {
        folder.write(name, contents);
    }
    for name in ["empty.spv", "text.spv", "cut.spv", "absent.spv"] {
        let errors = folder.opt(&format!("{name} -o out.spv"), 1).errors;
        assert!(errors.starts_with(&format!("error: {name}: ")) && errors.lines().count() == 1, "{errors}");
        assert_eq!(folder.read("out.spv"), b"earlier");
    }
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 4);
}

#[test]
fn a_full_disk_or_a_killed_run_leaves_no_part_of_an_output() {
    let folder = Folder::with_examples();
    folder.write("old.spv", "earlier");
    for output in ["old.spv", "new.spv"] {
        // Past this limit a write fails, as on a full disk, or else its signal kills the process half-way.
        let line = format!("ulimit -c 0 -f 1; shaderegg -O in.spv -o {output}");
        let count = || std::fs::read_dir(folder.path("")).unwrap().count();
        let before = count();
        let errors = folder.shell(&format!("trap '' XFSZ; {line}"), 1).errors;
        assert_contains(&errors, &format!("cannot write {output}"));
        assert!(!errors.contains(".tmp"), "{errors}");
        assert_eq!(count(), before);
        folder.shell(&format!("{line}; kill -l $? | grep XFSZ"), 0);
        assert!(folder.read("old.spv") == b"earlier" && !folder.path("new.spv").exists());
    }
    let errors = folder.opt("in.spv -o absent/out.spv", 1).errors;
    assert!(errors.contains("cannot write absent/out.spv") && !errors.contains(".tmp"), "{errors}");
    assert_contains(&folder.shell("shaderegg -O in.spv -o - >/dev/full", 1).errors, "standard output");
}

#[test]
fn statistics_have_a_line_for_each_module() {
    let folder = Folder::new();
    EXAMPLES.iter().for_each(|name| folder.write(&format!("in/{name}"), example(name)));
    folder.opt("in -o out --target gfx1030 --stats stats.json", 0);
    let text = String::from_utf8(folder.read("stats.json")).unwrap();
    assert_eq!(text.lines().count(), EXAMPLES.len());
    for (line, name) in text.lines().zip(EXAMPLES) {
        let mut record: Value = serde_json::from_str(line).unwrap();
        let file = record.as_object_mut().unwrap().remove("file").unwrap();
        assert!(file.as_str().unwrap().ends_with(name));
        assert!(record["target"] == "gfx1030" && record["unchanged"].is_null(), "{line}");
        assert!(record["applied"]["copy-prop"].as_u64() > Some(0), "{line}");
        let result = optimize(read(&example(name)).unwrap(), Target::Gfx1030).unwrap();
        assert_eq!(record, serde_json::to_value(result.stats()).unwrap());
    }
}

#[test]
fn each_example_costs_less_on_each_target() {
    let folder = Folder::new();
    for name in EXAMPLES {
        folder.write("in.spv", example(name));
        let table = folder.opt("in.spv -o out.spv --costs", 0).out;
        assert_eq!(table.lines().count(), 1 + Target::ALL.len());
        for (row, target) in table.lines().skip(1).zip(Target::ALL) {
            let numbers = row.strip_prefix(&target.to_string()).unwrap().split_whitespace();
            let numbers: Vec<f64> = numbers.map(|number| number.parse().unwrap()).collect();
            let [before, after, ratio] = numbers[..] else { panic!("{table}") };
            assert!(after < before && (ratio - after / before).abs() < 0.02, "{name}:\n{table}");
        }
    }
}

#[test]
fn broken_links_and_pipes_do_not_stop_a_folder() {
    let folder = Folder::with_examples();
    folder.shell("cd in && ln -s absent notes.txt && ln -s . again && ln -s own own && mkfifo p.spv", 0);
    assert_contains(&folder.shell("timeout 60 shaderegg -O in -o out", 0).errors, "optimised 3 modules");
    folder.shell("cd in && ln -s absent gone.spv && ln -s own.spv own.spv && ln -s ../in.spv linked.spv", 0);
    let errors = folder.shell("timeout 60 shaderegg -O in -o more", 1).errors;
    for wanted in ["error: in/gone.spv: ", "error: in/own.spv: ", "2 of 6"] {
        assert_contains(&errors, wanted);
    }
    assert!(folder.read("more/linked.spv") == expected(EXAMPLES[0]));
}

#[test]
fn no_output_replaces_an_input_of_another_kind_or_another_output() {
    let folder = Folder::with_examples();
    folder.shell("ln -s in.spv link", 0);
    for line in [
        "report in.spv -o in.spv",
        "report in.spv -o link",
        "report in -o in/../in/reduce.comp.spv",
        "report in.spv -o x --stats x",
        "-O in.spv -o x --stats ./x",
        "-O in.spv -o x --stats in.spv",
        "-O in -o x --stats x/reduce.comp.spv",
        "compile in.spv -o x.bin --stats x.json --target gfx1030",
        "compile in.spv -o in.spv --target gfx1030",
        "explain in.spv --dot in.spv",
    ] {
        assert_contains(&folder.shell(&format!("shaderegg {line}"), 1).errors, "would replace");
    }
    assert!(
        folder.read("in.spv") == example(EXAMPLES[0])
            && folder.read("in/reduce.comp.spv") == example(EXAMPLES[1])
    );
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 3);
    folder.opt("in.spv -o /dev/null --stats /dev/null", 0);
}

#[test]
fn a_log_that_is_already_open_is_added_to() {
    let folder = Folder::with_examples();
    for end in ["/dev/stdout >>log", "/dev/stderr 2>>log", "/dev/fd/3 3>>log"] {
        folder.write("log", "earlier\n");
        folder.shell(&format!("shaderegg -O in.spv -o out.spv --stats {end}"), 0);
        assert!(folder.read("log").starts_with(b"earlier\n{\"file\":"), "{end}");
    }
    assert_contains(&folder.opt("in.spv -o - --stats /dev/stdout", 1).errors, "share standard output");
}

#[test]
fn an_unchanged_module_does_not_hide_that_options_had_no_effect() {
    let folder = Folder::new();
    let library = "OpCapability Shader\nOpCapability Linkage\nOpMemoryModel Logical GLSL450";
    folder.write("in.spv", tools::assemble("1.3", library).unwrap());
    assert_contains(
        &folder.refusal("--spec-const 0=1", 1),
        "in.spv: its specialisation constants cannot be frozen",
    );
    assert_contains(
        &folder.opt("in.spv -o out.spv --strip-debug", 0).errors,
        "Debug information was not removed",
    );
    assert!(!folder.opt("in.spv -o out.spv", 0).errors.contains("not removed"));
}

#[test]
fn the_readmes_commands_need_only_the_examples() {
    let folder = Folder::new();
    EXAMPLES.iter().for_each(|name| folder.write(&format!("examples/{name}"), example(name)));
    let readme = include_str!("../../../README.md").replace("cargo run --release --", "shaderegg");
    let lines: Vec<&str> = readme.lines().filter(|line| line.starts_with("    shaderegg ")).collect();
    assert!(lines.len() >= 3);
    lines.iter().for_each(|line| _ = folder.shell(line, 0));
}
