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
        assert_eq!(count(), before);
        folder.shell(&format!("{line}; kill -l $? | grep XFSZ"), 0);
        assert!(folder.read("old.spv") == b"earlier" && !folder.path("new.spv").exists());
    }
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
