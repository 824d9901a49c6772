//! Standard error: messages, and the progress bar that they must not tear.

use indicatif::{ProgressBar, ProgressStyle};
use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;
use std::time::Duration;

static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// Shows a bar of `count` steps, if standard error is a terminal.
pub fn start(count: usize) {
    let style = ProgressStyle::with_template("[{wide_bar}] {pos}/{len} modules, {elapsed}");
    let style = style.expect("a valid template").progress_chars("=> ");
    let bar = BAR.get_or_init(|| ProgressBar::new(count as u64).with_style(style));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
}

pub fn step() {
    BAR.get().inspect(|bar| bar.inc(1));
}

pub fn finish() {
    BAR.get().inspect(|bar| bar.finish_and_clear());
}

/// Prints a line. Nothing can be done if that fails.
pub fn say(line: impl Display) {
    let write = || _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
    match BAR.get().filter(|bar| !bar.is_finished()) {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

pub fn report(error: &anyhow::Error) {
    say(format_args!("error: {error:#}"));
}
