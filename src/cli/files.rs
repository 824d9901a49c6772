//! Reading and writing the user's files.

use anyhow::{Context, Result, ensure};
use shaderegg::{MAX_MODULE_BYTES, Module};
use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

/// Whether a path stands for standard input or output.
pub fn is_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether an output is standard output, which may be a file that must not be replaced.
pub fn is_standard_output(path: &Path) -> bool {
    is_stream(path) || ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].map(Path::new).contains(&path)
}

/// Whether an output names a file that the caller has opened for us.
fn is_descriptor(path: &Path) -> bool {
    ["/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|start| path.starts_with(start))
}

/// The one name of a file that may not exist yet.
fn resolved(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.ancestors().find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)))
}

/// Refuses an `option` whose `output` would replace one of the `others`, each of which is `what`.
pub fn keep_apart(option: &str, output: &Path, what: &str, others: &[impl AsRef<Path>]) -> Result<()> {
    let is_device = output.metadata().is_ok_and(|metadata| !metadata.is_file());
    if is_standard_output(output) || is_descriptor(output) || is_device {
        return Ok(());
    }
    let Some(own) = resolved(output) else { return Ok(()) };
    let mut files = others.iter().map(AsRef::as_ref).filter(|other| !is_stream(other)).filter_map(resolved);
    ensure!(
        files.all(|file| file != own),
        "{}: {option} would replace {what}: name another file",
        output.display()
    );
    Ok(())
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
    if is_standard_output(path) {
        let mut out = std::io::stdout();
        return out.write_all(bytes).and_then(|()| out.flush()).context("cannot write to standard output");
    }
    let replace = || -> std::io::Result<()> {
        let existing = std::fs::metadata(path).ok();
        if is_descriptor(path) || existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            // A device, a pipe or an open file cannot be replaced.
            return std::fs::File::options().append(true).open(path)?.write_all(bytes);
        }
        let path = if existing.is_some() { path.canonicalize()? } else { path.to_owned() };
        let folder = path.parent().unwrap_or(Path::new(""));
        let create = |name: &Path| std::fs::File::create_new(name);
        let mut file = tempfile::Builder::new().make_in(folder, create)?;
        file.as_file_mut().write_all(bytes)?; // Its own errors would name the temporary file.
        if let Some(metadata) = existing {
            file.as_file().set_permissions(metadata.permissions())?;
        }
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// The regular files with this extension anywhere under a folder, in order of name.
///
/// An entry that cannot be followed is among them if it has the extension, so that reading it reports why.
pub fn under(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        match entry {
            Ok(entry) => files.extend(entry.file_type().is_file().then(|| entry.into_path())),
            Err(error) if error.depth() == 0 => return Err(error).context(name(folder)),
            Err(error) => files.extend(error.path().map(Path::to_owned)),
        }
    }
    files.retain(|path| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension)));
    Ok(files)
}
