//! Every integration test, in one binary to keep link time down. `scripts/test` runs them.

mod amd;
mod cases;
mod cli;
mod generator;
mod i965;
mod interp;
mod position;
mod regroup;
mod spirv;
mod support;
mod text;
mod traps;
mod validate;
mod workbench;
