//! `shaderegg opt`, run as a user would run it.

mod files;
mod options;
mod specialization;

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

    /// Runs `shaderegg opt`, which must end with this status.
    #[track_caller]
    fn opt(&self, arguments: &str, status: i32) -> Printed {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shaderegg"));
        command.current_dir(self.0.path()).arg("opt").args(arguments.split_whitespace());
        let output = command.output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "opt {arguments}: {errors}");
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
