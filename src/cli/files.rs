//! Reading and writing the user's files.

use anyhow::{Context, Result};
use shaderegg::Module;
use std::io::Write;
use std::path::{Path, PathBuf};

pub fn read_module(path: &Path) -> Result<Module> {
    let read = || Ok::<_, anyhow::Error>(Module::from_spirv(&std::fs::read(path)?)?);
    read().with_context(|| path.display().to_string())
}

/// SPIR-V, or IR text if the file is named *.ir.
pub fn read_module_or_text(path: &Path) -> Result<Module> {
    if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("ir")) {
        return read_module(path);
    }
    let read = || Ok::<_, anyhow::Error>(Module::from_text(&std::fs::read_to_string(path)?)?);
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

/// The files with this extension anywhere under a folder, in order of name.
pub fn under(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let entries: Vec<_> = entries.collect::<Result<_, _>>().with_context(|| folder.display().to_string())?;
    let files =
        entries.into_iter().filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path);
    Ok(files.filter(|path| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))).collect())
}
