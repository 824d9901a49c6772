//! Every integration test, in one binary to keep link time down. `scripts/test` runs them.

mod text;
mod validate;
