//! The rule files and cost tables that a command is given.

use super::files;
use anyhow::{Result, ensure};
use shaderegg::rules::{self, Definition, RuleError, RuleSet};
use std::path::{Path, PathBuf};

pub struct RuleFile {
    pub name: String,
    pub text: String,
    pub is_cost_table: bool,
}

impl RuleFile {
    fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let is_cost_table = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("costs"));
        let text = files::read_text(path)?;
        if text.trim().is_empty() {
            eprintln!("warning: {name} is empty");
        }
        Ok(Self { name, text, is_cost_table })
    }

    /// Each file, and the .rules and .costs files under each folder.
    pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for path in paths {
            let inside = match path.is_dir() {
                true => [files::under(path, "rules")?, files::under(path, "costs")?].concat(),
                false => vec![path.clone()],
            };
            ensure!(
                !inside.is_empty(),
                "{}: there is no .rules or .costs file in this folder",
                path.display()
            );
            found.extend(inside);
        }
        found.iter().map(|path| Self::read(path)).collect()
    }

    /// [`RuleFile::read_all`], or the built-in files if there is no path.
    pub fn given_or_built_in(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let built_in = |&(name, text): &(&str, &str)| Self {
            name: name.into(),
            text: text.into(),
            is_cost_table: false,
        };
        if paths.is_empty() {
            Ok(rules::BUILT_IN.iter().map(built_in).collect())
        } else {
            Self::read_all(paths)
        }
    }

    pub fn definitions(&self) -> impl Iterator<Item = Result<Definition<'_>, RuleError>> {
        rules::definitions(&self.name, if self.is_cost_table { "" } else { &self.text })
    }

    pub fn add_to(&self, rules: &mut RuleSet) -> Result<(), RuleError> {
        if self.is_cost_table {
            rules.add_costs(&self.name, &self.text)
        } else {
            rules.add(&self.name, &self.text)
        }
    }
}
