//! Reading and writing the user's files.

use anyhow::{Context, Result, ensure};
use shaderegg::{MAX_MODULE_BYTES, Module};
use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

/// Whether a path stands for standard input or output.
pub fn is_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn is_folder(path: &Path) -> bool {
    !is_stream(path) && path.is_dir()
}

/// What messages call an input.
pub fn name(path: &Path) -> String {
    if is_stream(path) { "standard input".to_owned() } else { path.display().to_string() }
}

/// A file or standard input, without waiting for the end of one that is too large.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let (mut bytes, limit) = (Vec::new(), MAX_MODULE_BYTES as u64 + 1);
        if is_stream(path) {
            ensure!(!std::io::stdin().is_terminal(), "it is a terminal: name a file, or pipe one in");
            std::io::stdin().take(limit).read_to_end(&mut bytes)?;
        } else {
            let file = std::fs::File::open(path)?;
            bytes.reserve(file.metadata()?.len().min(limit) as usize);
            file.take(limit).read_to_end(&mut bytes)?;
        }
        ensure!(
            bytes.len() <= MAX_MODULE_BYTES,
            "it is larger than the limit of {} MiB",
            MAX_MODULE_BYTES >> 20
        );
        Ok(bytes)
    };
    read().with_context(|| name(path))
}

pub fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(read(path)?).with_context(|| name(path))
}

pub fn read_module(path: &Path) -> Result<Module> {
    Module::from_spirv(&read(path)?).with_context(|| name(path))
}

/// SPIR-V, or IR text if the file is named *.ir.
pub fn read_module_or_text(path: &Path) -> Result<Module> {
    if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("ir")) {
        return read_module(path);
    }
    Module::from_text(&read_text(path)?).with_context(|| name(path))
}

/// Replaces a file in one step, so that a failure leaves it as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    if is_stream(path) {
        let mut out = std::io::stdout();
        return out.write_all(bytes).and_then(|()| out.flush()).context("cannot write to standard output");
    }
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
