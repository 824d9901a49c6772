//! The gfx1030 back end.

mod arithmetic;
mod bare;
mod cases;
mod compiled;
mod estimate;
mod foreign;
mod isa;
mod llvm;
mod machine;
mod peephole;
