//! The gfx1030 back end.

mod isa;
mod llvm;
