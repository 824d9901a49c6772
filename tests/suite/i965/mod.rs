//! The back end for Haswell and Broadwell.

mod arithmetic;
mod bare;
mod cases;
mod compiled;
mod forms;
mod iga;
mod isa;
mod machine;
mod mesa;
