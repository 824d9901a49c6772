//! The gfx1030 back end.

mod arithmetic;
mod bare;
mod compiled;
mod cases;
mod foreign;
mod isa;
mod llvm;
mod machine;
mod peephole;
