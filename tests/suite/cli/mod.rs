//! The command, run as a user would run it.

mod files;
mod limits;
mod options;
mod report;
mod specialization;
mod spirv_opt;
mod terminal;

use crate::support;
use shaderegg::Module;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const EXAMPLES: [&str; 3] = ["lighting.frag.spv", "reduce.comp.spv", "skinning.vert.spv"];

fn example(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name)).unwrap()
}

/// What a run printed.
struct Printed {
    out: String,
    errors: String,
}

/// An empty folder to run in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder in which `in.spv` is this IR text.
    fn with_shader(text: &str) -> Self {
        let folder = Self::new();
        folder.write("in.spv", Module::from_text(text).unwrap().to_spirv().unwrap());
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn module(&self, name: &str) -> Module {
        support::read(&self.read(name)).unwrap()
    }

    /// A folder in which `in` holds the examples, and `in.spv` is the first of them.
    fn with_examples() -> Self {
        let folder = Self::new();
        EXAMPLES.iter().for_each(|name| folder.write(&format!("in/{name}"), example(name)));
        folder.write("in.spv", example(EXAMPLES[0]));
        folder
    }

    /// Runs a shell's command line with `shaderegg` on the path. It must end with this status.
    #[track_caller]
    fn shell(&self, line: &str, status: i32) -> Printed {
        let tools = Path::new(env!("CARGO_BIN_EXE_shaderegg")).parent().unwrap();
        let path = format!("{}:{}", tools.display(), std::env::var("PATH").unwrap());
        self.finish(Command::new("bash").args(["-c", line]).env("PATH", path), status)
    }

    /// Runs `shaderegg opt`, which must end with this status.
    #[track_caller]
    fn opt(&self, arguments: &str, status: i32) -> Printed {
        self.finish(
            Command::new(env!("CARGO_BIN_EXE_shaderegg")).arg("opt").args(arguments.split_whitespace()),
            status,
        )
    }

    #[track_caller]
    fn finish(&self, command: &mut Command, status: i32) -> Printed {
        let output = command.current_dir(self.0.path()).output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{:?}: {errors}", command.get_args());
        Printed { out, errors }
    }

    /// The text of `out.spv`, which these options make of `in.spv`.
    #[track_caller]
    fn optimised(&self, options: &str) -> String {
        self.opt(&format!("in.spv -o out.spv {options}"), 0);
        self.module("out.spv").to_string()
    }

    /// The message with which these options are refused, before anything is written.
    #[track_caller]
    fn refusal(&self, options: &str, status: i32) -> String {
        let errors = self.opt(&format!("in.spv -o refused.spv {options}"), status).errors;
        assert!(!self.path("refused.spv").exists());
        errors
    }
}

#[track_caller]
fn assert_contains(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}
