//! Reading and writing the user's files.

use anyhow::{Context, Result};
use shaderegg::Module;
use std::io::Write;
use std::path::Path;

pub fn read_module(path: &Path) -> Result<Module> {
    let read = || Ok::<_, anyhow::Error>(Module::from_spirv(&std::fs::read(path)?)?);
    read().with_context(|| path.display().to_string())
}

/// Replaces a file in one step, so that a failure leaves it as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let replace = || -> std::io::Result<()> {
        let existing = std::fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return std::fs::write(path, bytes); // A device or a pipe cannot be replaced.
        }
        let path = if existing.is_some() { path.canonicalize()? } else { path.to_owned() };
        let folder = path.parent().unwrap_or(Path::new(""));
        let create = |name: &Path| std::fs::File::create_new(name);
        let mut file = tempfile::Builder::new().make_in(folder, create)?;
        file.write_all(bytes)?;
        if let Some(metadata) = existing {
            file.as_file().set_permissions(metadata.permissions())?;
        }
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
